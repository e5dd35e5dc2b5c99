"""This module draws the evaluation's plots as pictures that a page can embed."""

import io

import numpy as np
from matplotlib.figure import Figure

from mamip.evaluate.scoring import Row
from mamip.evaluate.summary import AGREEMENT, FROC_RATES, paired
from mamip.report.thumbnails import embedded


def _embedded(figure: Figure) -> str:
    figure.savefig(png := io.BytesIO(), format="png", dpi=90)
    return embedded(png)


def literal(text: str) -> str:
    """Escape text so that Matplotlib neither reads it as mathematics nor leaves it out of a legend."""
    return text.replace("$", r"\$").lstrip("_")


def error_plot(methods: dict[str, list[Row]]) -> str:
    """Plot each scan's error in the four biomarkers for each method, as in the paper's Figure 3."""
    figure = Figure(figsize=(13, 1.4 + 0.3 * len(methods)), layout="constrained")
    for axes, (name, title) in zip(figure.subplots(1, 4, sharey=True), AGREEMENT.items()):
        errors = [np.diff(paired(scans, name)).ravel() for scans in methods.values()]
        axes.boxplot(errors, orientation="horizontal", widths=0.6, flierprops={"markersize": 3})
        axes.axvline(0, color="grey", linewidth=0.8)
        axes.set(title=title, xlabel="predicted − reference", ylim=(len(methods) + 0.5, 0.5))
        axes.set_yticks(range(1, len(methods) + 1), map(literal, methods))
    return _embedded(figure)


def agreement_plot(scans: list[Row]) -> str:
    """Draw correlation plots above Bland-Altman plots, as in the paper's Figures 4 and 5."""
    figure = Figure(figsize=(13, 6), layout="constrained")
    for (above, below), (name, title) in zip(figure.subplots(2, 4).T, AGREEMENT.items()):
        reference, predicted = paired(scans, name).T
        difference = predicted - reference
        above.axline((0, 0), slope=1, color="grey", linewidth=0.8)
        above.plot(reference, predicted, "o", markersize=4, alpha=0.7)
        below.plot((reference + predicted) / 2, difference, "o", markersize=4, alpha=0.7)
        if len(difference) > 1:
            for sigmas, style in ((0, "-"), (-1.96, "--"), (1.96, "--")):
                below.axhline(
                    difference.mean() + sigmas * difference.std(ddof=1),
                    color="firebrick",
                    linestyle=style,
                    linewidth=0.9,
                )
            if reference.std() > 0 and predicted.std() > 0:
                title += f" (r = {np.corrcoef(reference, predicted)[0, 1]:.2f})"
        above.set(title=title, xlabel="reference", ylabel="predicted")
        below.set(xlabel="mean of the two", ylabel="predicted − reference")
    return _embedded(figure)


def froc_plot(curves: dict[str, Row]) -> str:
    figure = Figure(figsize=(9, 5) if len(curves) > 1 else (6, 3.6), layout="constrained")
    axes = figure.subplots()
    for n, (name, curve) in enumerate(curves.items()):
        rate, found = (
            np.maximum([*curve["false_per_scan"], 1e3], 1e-3),
            [*curve["sensitivity"], curve["sensitivity"][-1]],
        )
        axes.step(rate, found, where="post", label=literal(name), linestyle=("-", "--", ":", "-.")[n // 10 % 4])
    axes.set(xscale="log", xlim=(1 / 16, 8), ylim=(0, 1.01), xlabel="false findings a scan", ylabel="sensitivity")
    axes.set_xticks(FROC_RATES, [f"{rate:g}" for rate in FROC_RATES])
    axes.minorticks_off()
    axes.grid(alpha=0.3)
    if len(curves) > 1:
        figure.legend(loc="outside right upper", fontsize=7)
    return _embedded(figure)


def cost_plot(rows: list[Row]) -> str:
    """Plot F1 against time. The methods are numbered from the best F1 down, since their names would overlap."""
    figure = Figure(figsize=(10, 6), layout="constrained")
    axes = figure.subplots()
    for rank, row in enumerate(sorted(rows, key=lambda row: -(row["f1"] or 0)), 1):
        point = row["seconds_per_scan"], row["f1"] or 0
        colour = "orange" if row["family"].startswith("3D") else "lightskyblue"
        axes.plot(*point, "o", color=colour, markersize=12, alpha=0.8, label=f"{rank}  {literal(row['method'])}")
        axes.annotate(str(rank), point, ha="center", va="center", fontsize=7)
    axes.set(xscale="log", xlabel="seconds a scan (2D methods in blue, 3D in orange)", ylabel="lesion F1")
    axes.xaxis.set_major_formatter("{x:g}")
    axes.grid(alpha=0.3, which="both")
    if rows:
        figure.legend(loc="outside right upper", fontsize=8, markerscale=0.6)
    return _embedded(figure)
