"""report.html: the scan and its findings in one file, for a reader to check and correct."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

import numpy as np

from mamip.domain.place import BODY_REGIONS
from mamip.domain.reading import Reading
from mamip.imaging.grid import Window
from mamip.imaging.image import Image
from mamip.plumbing.files import digest
from mamip.report.page_pixels import Facts, Packed, ct_pixels, grid_facts, mip_pixels, suv_pixels
from mamip.report.pages import render_page
from mamip.report.referral import SITE_WORDS, Referral
from mamip.report.scan_view import scan_view
from mamip.version import __version__

Applied = Sequence[tuple[str, datetime]]
"""This names each draft that has been applied, and when it was saved, so that a browser can drop it."""
_MARGIN_MM = 8
_CERTAINTIES = {
    "1": "benign",
    "2": "likely benign",
    "3A": "equivocal, soft tissue",
    "3B": "equivocal, bone",
    "3C": "perhaps another cancer",
    "3D": "suspicious on CT, no uptake",
    "4": "highly likely",
    "5": "almost certain",
}
_T_CATEGORIES = {
    "2u": "one focus in the prostate",
    "2m": "several foci",
    "3a": "beyond the capsule",
    "3b": "into the seminal vesicles",
    "4": "into other adjacent structures",
    "r": "recurrence after prostatectomy",
}


@dataclass(frozen=True)
class ScanPixels:
    """A scan's images as its page carries them. No edit changes them, so they serve every revision of a review."""

    facts: Facts
    """These say how the page unpacks and places the images."""
    packed: Packed


def scan_pixels(reading: Reading) -> ScanPixels:
    """Pack the PET, its MIPs and the CT, as far as they show the body."""
    study, window = reading.study, _body_window(reading)
    pet = Image(study.pet.values[window], study.grid.cropped(window))  # a view, since it is only read once
    (suv, packed_suv), (views, packed_mips) = suv_pixels(pet), mip_pixels(reading.views, pet.grid)
    ct, packed_ct = ct_pixels(study.ct.preview, pet.grid) if study.ct else (None, {})
    in_scan = {"whole": study.grid.shape, "first": [side.start for side in window]}
    facts = grid_facts(pet.grid) | in_scan | {"suv": suv, "views": views, "ct": ct}
    return ScanPixels(facts, packed_suv | packed_mips | packed_ct)


def scan_page(referral: Referral, title: str, applied: Applied = (), pixels: ScanPixels | None = None) -> str:
    """Make the page. `pixels` saves packing the images again, where the caller has kept those of this scan."""
    reading, study = referral.reading, referral.reading.study
    pixels = pixels or scan_pixels(reading)
    data = pixels.facts | {
        "scan": study.pet.digest,
        "patient": digest(study.patient_id, study.patient_name, study.birth_date),
        "title": title,
        "model": reading.model.name,
        "firstRead": reading.has_first_read,
        "sites": SITE_WORDS,
        "regions": {name: {"site": region.site, "words": region.words} for name, region in BODY_REGIONS.items()},
        "applied": [{"id": draft, "saved": saved.isoformat()} for draft, saved in applied],
    }
    return render_page(
        "report.html",
        title=title,
        patient=referral.patient,
        reading=reading,
        data=data,
        saved=scan_view(referral),
        pixels=pixels.packed,
        certainties=_CERTAINTIES,
        t_categories=_T_CATEGORIES,
        version=__version__,
    )


def _body_window(reading: Reading) -> Window:
    """Give the box round the body and every finding, with a margin."""
    grid = reading.study.grid
    corners = grid.nearest_voxels(reading.study.pet.body_view.grid.corners_mm())
    voxels = np.concatenate([corners, *(lesion.region.voxels for lesion in reading.everything)])
    margin = np.ceil(_MARGIN_MM / grid.spacing_mm).astype(int)
    return tuple(map(slice, np.maximum(voxels.min(0) - margin, 0).tolist(), (voxels.max(0) + margin + 1).tolist()))
