"""Draws docs/recall.png from the points that `test_recall_against_speed` saved."""

import json
from pathlib import Path

ROOT = Path(__file__).parent.parent
CURVES = ROOT / "build" / "curves"


def draw() -> None:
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


if __name__ == "__main__":
    draw()
