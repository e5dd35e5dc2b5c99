"""This module writes the loss curves as a table and a picture."""

from pathlib import Path

from matplotlib.figure import Figure

from mamip.io.csv_files import write_csv

History = list[dict[str, float]]
_FIGURES = {"detector": "box mAP", "rechecker": "log-likelihood"}


def write_curves(histories: dict[str, History], folder: Path) -> None:
    rows = [{"network": name, **epoch} for name, history in histories.items() for epoch in history]
    write_csv(folder / "history.csv", ["network", "epoch", "loss", "validation", "validated"], rows)
    figure = Figure(figsize=(9, 3 * len(histories)), layout="constrained")
    for row, (name, history) in zip(figure.subplots(len(histories), 2, squeeze=False), histories.items()):
        for axes, key, label in zip(
            row, ("loss", "validation"), ("training loss", "validation " + _FIGURES.get(name, "Dice"))
        ):
            axes.plot([epoch["epoch"] for epoch in history], [epoch[key] for epoch in history], "o-")
            axes.set(title=f"{name}: {label}", xlabel="epoch")
    figure.savefig(folder / "curves.png", dpi=80)
