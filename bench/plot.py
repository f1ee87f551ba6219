"""Draws the charts in docs/ from the points that the benchmarks saved."""

import json
from pathlib import Path

ROOT = Path(__file__).parent.parent
CURVES = ROOT / "build" / "curves"
STORAGES = ROOT / "build" / "storages.json"


def draw_recall() -> None:
    from matplotlib.figure import Figure

    runs = {path.stem: json.loads(path.read_text()) for path in sorted(CURVES.glob("*.json"))}
    figure = Figure((3.6 * len(runs), 3.4), layout="constrained")
    panels = figure.subplots(1, len(runs), sharey=True, squeeze=False)[0]
    for panel, (name, run) in zip(panels, runs.items(), strict=True):
        for (side, points), marker in zip(run["curves"].items(), "os", strict=True):
            where = f"{run['cores']} cores" if side == "Faiss" else run["device"]
            panel.semilogy(*zip(*points, strict=True), marker=marker, label=f"{side}, {where}")
        panel.set(title=name.replace(" x ", " \N{MULTIPLICATION SIGN} "), xlabel="recall@10")
        panel.grid(alpha=0.3)
    panels[0].set_ylabel("queries a second, NumPy to NumPy")
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside lower center", ncols=2, frameon=False)
    figure.savefig(ROOT / "docs" / "recall.png", dpi=100)


def draw_storages() -> None:
    from matplotlib.figure import Figure

    run, figure = json.loads(STORAGES.read_text()), Figure((7.2, 3.8), layout="constrained")
    panel = figure.subplots()
    for (storage, curve), marker in zip(run["curves"].items(), "osD^v", strict=True):
        refined = f", refined from {curve['refine']}" if curve["refine"] else ""
        label = f"{storage}{refined}: {curve['bytes'] / 1e9:.2f} GB"
        panel.semilogy(*zip(*curve["points"], strict=True), marker=marker, label=label)
    panel.set(
        title=f"HNSW, 1M embeddings of 384, {run['device']}", xlabel="recall@10", ylabel="queries a second"
    )
    panel.grid(alpha=0.3, which="both")
    figure.legend(loc="outside lower center", ncols=3, frameon=False, fontsize="small")
    figure.savefig(ROOT / "docs" / "storages.png", dpi=100)


def draw_clusterings() -> None:
    import numpy as np
    from matplotlib import colormaps
    from matplotlib.figure import Figure
    from sklearn.datasets import make_blobs, make_moons

    import wgpukernels as wk

    noise = np.random.default_rng(0).uniform(-6, 6, (120, 2))
    uneven = {"centers": [[-3.4, 3], [-2.3, 3], [2, -1.5]], "cluster_std": [0.17, 0.17, 1.3]}
    sets = {
        "Round": (
            make_blobs(1500, centers=[[-1.9, -1], [1.9, -1], [0, 2.3]], cluster_std=1.1, random_state=0)[0],
            3,
        ),
        "Curved, with noise": (
            np.vstack([make_moons(1500, noise=0.06, random_state=0)[0] * 3.4 - [1.7, 0.8], noise]),
            2,
        ),
        "Unequal densities": (make_blobs(1500, random_state=0, **uneven)[0], 3),
    }
    figure, colours = (
        Figure((7.2, 6.6), layout="constrained"),
        np.array([*colormaps["tab10"].colors, (0.8,) * 3]),
    )
    for panels, (name, (x, k)) in zip(figure.subplots(3, 3), sets.items(), strict=True):
        fits = {
            "kmeans": wk.kmeans(x, k, n_init=5),
            "dbscan": wk.dbscan(x, 0.4, 8),
            "hdbscan": wk.hdbscan(x, 40, 10),
        }
        for panel, (method, fit) in zip(panels, fits.items(), strict=True):
            panel.scatter(*x.T, 4, colours[np.where(fit.labels < 0, -1, fit.labels % 10)], linewidths=0)
            panel.set(xticks=[], yticks=[], title=method if name == "Round" else None)
        panels[0].set_ylabel(name)
    figure.supxlabel("Grey rows are noise.", fontsize="small")
    figure.savefig(ROOT / "docs" / "clusterings.png", dpi=100)


def draw_map() -> None:
    from matplotlib import colormaps
    from matplotlib.figure import Figure

    import wgpukernels as wk
    from bench.fashion_mnist import CLASSES, images, labels

    places, classes = wk.umap(images("train")), labels("train")
    figure, colours = Figure((7.2, 4.6), layout="constrained"), colormaps["tab10"]
    panel = figure.subplots()
    panel.scatter(*places.T, 0.5, colours(classes), linewidths=0)
    panel.set_axis_off()
    for number, name in enumerate(CLASSES):
        panel.scatter([], [], 25, [colours(number)], label=name)
    figure.legend(loc="outside right center", frameon=False, fontsize="small")
    figure.savefig(ROOT / "docs" / "fashion.jpg", dpi=110, pil_kwargs={"quality": 85})


if __name__ == "__main__":
    draw_recall()
    draw_storages()
    draw_clusterings()
    draw_map()
