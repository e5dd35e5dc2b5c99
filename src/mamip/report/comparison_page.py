"""A comparison's report.html, which shows the scans side by side."""

from collections.abc import Sequence

import numpy as np

from mamip.domain.comparison import Comparison
from mamip.domain.reading import Reading
from mamip.imaging.warp import Warp
from mamip.report.comparison_view import comparison_view, readings_of
from mamip.report.page_pixels import Facts, Packed, grid_facts, mip_pixels, packed, suv_bytes
from mamip.report.pages import render_page
from mamip.report.scan_view import lesion_view

_SLICE_MM = 3.0


def comparison_page(comparisons: Sequence[Comparison], keys: Sequence[str], patient: str) -> str:
    """Make the page. `keys` tie the reader's links to each pair of readings."""
    readings = readings_of(comparisons)
    scans, pixels = [], Packed()
    for number, reading in enumerate(readings):
        facts, images = _scan(reading)
        scans.append(facts)
        pixels |= {f"{name}{number}": text for name, text in images.items()}
    data = {"scans": scans, "warps": [list(map(_warp, comparison.warps)) for comparison in comparisons]}
    saved = comparison_view(comparisons)
    saved["pairs"] = [pair | {"key": key} for pair, key in zip(saved["pairs"], keys)]
    return render_page("comparison.html", data=data, saved=saved, pixels=pixels, patient=patient, reading=readings[-1])


def _scan(reading: Reading) -> tuple[Facts, Packed]:
    """Pack a coarse PET, which keeps the page small. A served page fetches the scan's full images itself."""
    grid, pet = reading.study.grid, reading.study.pet.body_view.thinned(_SLICE_MM)
    scale, levels = suv_bytes(pet.values, float(pet.values.max()))
    views, mips = mip_pixels(reading.views, pet.grid)
    facts = grid_facts(pet.grid) | {
        "date": reading.study.date,
        "whole": grid.shape,
        "first": np.rint(grid.to_index(pet.grid.affine[:3, 3])).tolist(),
        "thinning": np.rint(pet.grid.spacing_mm / grid.spacing_mm).tolist(),
        "suv": scale,
        "ct": None,
        "views": views,
        "lesions": [lesion_view(lesion, reading) for lesion in (*reading.lesions, *reading.equivocal)],
    }
    return facts, mips | {"suv": packed(levels)}


def _warp(warp: Warp) -> Facts:
    axes = [np.rint(axis).astype(int).ravel().tolist() for axis in warp.shift_mm]
    grid = warp.grid
    return {"origin": grid.affine[:3, 3].tolist(), "step": grid.spacing_mm.tolist(), "shape": grid.shape, "axes": axes}
