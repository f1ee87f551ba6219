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


if __name__ == "__main__":
    draw_recall()
    draw_storages()
