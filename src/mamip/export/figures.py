"""This module draws the figures of a study's page. Each is one column or one page of a journal wide."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection, PolyCollection
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from mamip.domain.response import LIMITS
from mamip.export.agreement import paired
from mamip.export.rows import Row

_COLOURS = {"CR": "#0072B2", "PR": "#009E73", "SD": "#E69F00", "PD": "#D55E00", None: "#999999"}
"""The colours come from Okabe and Ito's palette, which colour-blind readers can tell apart."""
_HIGHEST_PERCENT = 200
_WIDTH_INCHES = 7.0
_DAYS_A_MONTH = 365.25 / 12
_BLAND_ALTMAN = {"volume_ml": "Tumour volume, mL", "tla": "TLA, SUV × mL", "lesion_volume_ml": "Lesion volume, mL"}


def waterfall(responses: Sequence[Row]) -> Figure:
    """Draw a bar for each response's change of volume since the baseline."""
    ordered = sorted(responses, key=lambda row: -row["volume_change_percent_baseline"])
    changes = np.array([row["volume_change_percent_baseline"] for row in ordered])
    figure, (axes,) = _figure(3.0, [0.095, 0.1, 0.89, 0.8])
    heights = np.minimum(changes, _HIGHEST_PERCENT)
    bars = [[(x - 0.42, 0), (x - 0.42, y), (x + 0.42, y), (x + 0.42, 0)] for x, y in enumerate(heights)]
    axes.add_collection(PolyCollection(bars, facecolors=[_COLOURS[row["recip_baseline"]] for row in ordered]))
    cut = np.flatnonzero(changes > _HIGHEST_PERCENT)
    axes.plot(cut, np.full(len(cut), _HIGHEST_PERCENT + 8), "k^", markersize=2.5)
    axes.axhline(0, color="black", linewidth=0.6)
    for limit in ("fall", "rise"):
        axes.axhline(100 * (LIMITS[limit] - 1), color="grey", linewidth=0.6, linestyle="--")
    axes.set(xlim=(-1, len(ordered)), ylim=(-105, max(heights.max(), 40) + 15), xticks=[])
    axes.set(xlabel=f"Patients (n = {len(ordered)})", ylabel="Change in tumour volume, %")
    _legend(figure, {row["recip_baseline"] for row in ordered})
    return figure


def courses(responses: Sequence[Row]) -> Figure:
    """Draw each patient's volume over time, and beside it each patient's scans with their responses."""
    by_patient = defaultdict(list)
    for row in responses:
        by_patient[row["patient"]].append(row)
    patients = sorted(by_patient.values(), key=lambda rows: rows[-1]["days_between_baseline"])
    figure, (volumes, lanes) = _figure(3.8, [0.095, 0.125, 0.42, 0.79], [0.6, 0.125, 0.385, 0.79])
    lines = [
        [(0, rows[0]["volume_before_ml_baseline"]), *((_months(x), x["volume_after_ml_baseline"]) for x in rows)]
        for rows in patients
    ]
    last = [_COLOURS[rows[-1]["recip_baseline"]] for rows in patients]
    volumes.set_yscale("symlog", linthresh=1, linscale=0.4)
    volumes.add_collection(
        LineCollection(lines, colors=last, linewidths=float(np.clip(60 / len(lines), 0.4, 0.9)), alpha=0.8)
    )
    points, months = np.concatenate(lines), 1.04 * max(line[-1][0] for line in lines)
    volumes.set(xlim=(0, months), ylim=(-0.1, max(1.5 * points[:, 1].max(), 1)), ylabel="Tumour volume, mL")
    volumes.yaxis.set_major_formatter("{x:g}")
    lanes.hlines(range(len(lines)), 0, [line[-1][0] for line in lines], color="#cccccc", linewidth=0.6, zorder=1)
    scans = [
        (_months(row), lane, _COLOURS[row["recip_baseline"]]) for lane, rows in enumerate(patients) for row in rows
    ]
    x, y, colours = zip(*scans)
    lanes.scatter(x, y, float(np.clip(900 / len(lines), 4, 24)), colours, linewidths=0)
    lanes.set(xlim=(0, months), ylim=(-1, len(lines)), yticks=[], ylabel=f"Patients (n = {len(lines)})")
    for axes in (volumes, lanes):
        axes.set_xlabel("Months since the baseline")
    _legend(figure, {row["recip_baseline"] for row in responses})
    return figure


def bland_altman(scans: Sequence[Row], lesions: Sequence[Row], statistics: Sequence[Row]) -> Figure:
    """Draw the differences between two reads against their means, for three measures."""
    figure, panels = _figure(2.7, *([0.095 + 0.325 * column, 0.17, 0.24, 0.66] for column in range(3)))
    by_measure = {row["measure"]: row for row in statistics}
    for axes, (measure, title) in zip(panels, _BLAND_ALTMAN.items()):
        pairs, _ = paired(lesions, "volume_ml") if measure == "lesion_volume_ml" else paired(scans, measure)
        first, second = np.reshape(pairs, (-1, 2)).T
        axes.plot((first + second) / 2, second - first, "o", color=_COLOURS["CR"], markersize=2.5, alpha=0.6)
        row = by_measure[measure]
        for name, style in (("bias", "-"), ("lower_limit", "--"), ("upper_limit", "--")):
            if row.get(name) is not None:
                axes.axhline(row[name], color="black", linewidth=0.6, linestyle=style)
        axes.set_title(title if row.get("value") is None else f"{title}\nICC {row['value']:.3f}", fontsize=9)
        axes.set_xlabel("Mean of the reads")
    panels[0].set_ylabel("Second read − first")
    return figure


def _months(response: Row) -> float:
    return response["days_between_baseline"] / _DAYS_A_MONTH


def _figure(height_inches: float, *boxes: list[float]) -> tuple[Figure, list[Axes]]:
    """Make a figure with panels in fixed boxes, since laying them out would take longer than drawing them."""
    figure = Figure(figsize=(_WIDTH_INCHES, height_inches))
    panels = [figure.add_axes((left, bottom, width, height)) for left, bottom, width, height in boxes]
    for axes in panels:
        axes.spines[["top", "right"]].set_visible(False)
        axes.tick_params(labelsize=8)
        for axis in (axes.xaxis, axes.yaxis):
            axis.label.set_fontsize(9)
    return figure, panels


def _legend(figure: Figure, shown: set[str | None]) -> None:
    patches = [Patch(color=colour, label=name or "No disease") for name, colour in _COLOURS.items() if name in shown]
    figure.legend(handles=patches, loc="upper center", ncols=len(patches), frameon=False, fontsize=8)
