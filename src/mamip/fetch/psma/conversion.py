"""This module turns one downloaded study into SUV, a mask and a CT, all on one evenly spaced grid."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from pydicom import Dataset
from scipy.interpolate import make_interp_spline

from mamip.domain.study import Study
from mamip.fetch.psma.catalogue import ListedStudy
from mamip.imaging.grid import Grid
from mamip.imaging.image import Image
from mamip.io.dicom.facts import SuvFacts
from mamip.io.dicom.frames import frames_of, read_dataset, tolerant
from mamip.io.dicom.stack import decode_all, read_frames
from mamip.io.discovery import find_inputs
from mamip.io.inputs import Input
from mamip.io.overrides import Overrides
from mamip.io.tree import File
from mamip.plumbing.errors import Refusal

_EVEN_WITHIN = 0.15
"""Slices that lie within this share of a step from even planes are left as they are."""
_WIDEST_GAP_MM = 12.5


@dataclass(frozen=True, eq=False)
class Converted:
    """This is a converted study, with notes on what was unusual about it."""

    study: Study
    mask: Image
    ct: Image | None
    notes: list[str]


def convert(listed: ListedStudy, folder: Path, ct: bool, owners_uptake_s: float | None) -> Converted:
    """Convert the series in a study's download folder. Whatever is wrong with them is a refusal."""
    with tolerant("it"):
        return _converted(listed, folder, ct, owners_uptake_s)


def _converted(listed: ListedStudy, folder: Path, ct: bool, owners_uptake_s: float | None) -> Converted:
    study, notes = _read_pet(listed, [folder / "pet", folder / "ct"] if ct else [folder / "pet"], owners_uptake_s)
    assert study.dicom
    if abs(study.dicom.normal[2]) < 0.999:
        raise Refusal("its PET's slices are not axial.")
    slices_mm = np.sort(np.array(study.dicom.heights_mm) / study.dicom.normal[2])
    slice_uids = {one.sop_instance for one in study.dicom.slices}
    pet = _evenly_spaced(study.pet, slices_mm)
    if pet is not study.pet:
        # A header that counts more slices has counted those in the gaps.
        study = replace(study, notices=tuple(notice for notice in study.notices if notice.code != "series_cropped"))
        steps = np.diff(slices_mm)
        notes.append(f"Its PET's slices lie {steps.min():.2f} to {steps.max():.2f} mm apart, and were resampled.")
    seg = File(next((folder / "seg").iterdir()))
    with tolerant("its SEG"):
        dataset = read_dataset(seg)
        if dataset.SeriesInstanceUID != listed.seg.uid:
            raise Refusal("its SEG is not the one that the catalogue lists.")
        mask, mask_notes = _mask(seg, dataset, pet.grid, slices_mm)
        if unknown := _cited_slices(dataset) - slice_uids:
            notes.append(f"Its SEG cites slices that the PET lacks ({len(unknown)}), so positions alone placed it.")
    hounsfield = _ct_on(study, pet.grid) if ct else None
    return Converted(replace(study, pet=pet), mask, hounsfield, [*study.warnings, *notes, *mask_notes])


def _read_pet(listed: ListedStudy, folders: list[Path], owners_uptake_s: float | None) -> tuple[Study, list[str]]:
    """Go by the headers' times, and by the owners' only where the headers' cannot be used."""
    inputs = find_inputs(folders).inputs
    item = next((one for one in inputs if one.series and one.series.uid == listed.pet.uid), None)
    if item is None:
        raise Refusal(next((one.refusal for one in inputs if one.refusal), "its PET is not the one that is listed."))
    if item.series and len(item.series.files) != listed.pet.file_count:
        raise Refusal(f"only {len(item.series.files)} of its PET's {listed.pet.file_count} files can be read.")
    try:
        # The catalogue vouches for the number of slices, whatever the header counts.
        return item.load(Overrides(cropped=True), uneven=True), []
    except Refusal as error:
        if not {"injection_time", "suv_factor"} & set(error.fields) or not owners_uptake_s:
            raise
        if not (factor := _suv_factor(item, owners_uptake_s)):
            raise
    study = item.load(Overrides(cropped=True, suv_factor=factor), uneven=True)
    return study, ["Its headers' times cannot be used, so the SUV goes by the owners' uptake time."]


def _suv_factor(item: Input, uptake_s: float) -> float | None:
    """Give the SUV for each Bq/mL, or None unless the series is in Bq/mL at the scan's start."""
    assert item.series
    with tolerant("its PET's header"):
        facts = SuvFacts(read_frames(item.series.files[:1], pixels=False), Overrides())
        if (facts.same("Units"), facts.same("DecayCorrection")) != ("BQML", "START"):
            return None
        return 1000 * facts.weight_kg() / (facts.dose_bq() * 2 ** (-uptake_s / facts.half_life_s()))


def _evenly_spaced(pet: Image, slices_mm: np.ndarray) -> Image:
    """Interpolate between uneven slices, at the finest step among them so that no outline is skipped."""
    steps = np.diff(slices_mm)
    usual = np.median(steps)
    if np.abs(slices_mm - np.linspace(slices_mm[0], slices_mm[-1], len(slices_mm))).max() <= _EVEN_WITHIN * usual:
        return pet
    if steps.max() > _WIDEST_GAP_MM:
        raise Refusal(f"its PET has a gap of {steps.max():.0f} mm between two slices.")
    count = round(np.ptp(slices_mm) / max(steps.min(), usual / 2)) + 1
    planes_mm = np.linspace(slices_mm[0], slices_mm[-1], count)
    suv = make_interp_spline(slices_mm, pet.values, k=1, axis=2)(planes_mm)
    grid = pet.grid.part(suv.shape, (1, 1, (len(slices_mm) - 1) / (count - 1)))
    return Image(np.ascontiguousarray(np.maximum(suv, 0), np.float32), grid)


def _mask(file: File, seg: Dataset, grid: Grid, slices_mm: np.ndarray) -> tuple[Image, list[str]]:
    """Place each frame by its position alone, since the SEG's thickness need not be the PET's spacing."""
    if seg.SegmentationType != "BINARY" or len(seg.SegmentSequence) != 1:
        raise Refusal("its SEG is not one binary segment.")
    frames, pixels = frames_of(file, seg), decode_all(seg)
    positions = np.array([frame.vector("ImagePositionPatient", 3) for frame in frames])
    half_step = np.median(np.diff(slices_mm)) / 2
    frames_mm = positions[:, 2]
    beyond = (frames_mm < slices_mm[0] - half_step) | (frames_mm > slices_mm[-1] + half_step)
    in_gap = ~beyond & (np.abs(frames_mm[:, None] - slices_mm).min(1) > half_step)
    known_mm = np.r_[slices_mm, frames_mm[in_gap]]
    planes_mm = grid.affine[2, 3] + grid.affine[2, 2] * np.arange(grid.shape[2])
    known_of_plane = _nearest(planes_mm, known_mm)
    drawn = np.zeros((seg.Columns, seg.Rows, len(planes_mm)), np.uint8)
    for frame in np.flatnonzero(~beyond):
        planes = known_of_plane == _nearest(frames_mm[[frame]], known_mm)
        planes[_nearest(frames_mm[[frame]], planes_mm)] = True
        drawn[..., planes] |= pixels[frame].T[..., None]
    affine = grid.affine.copy()
    axes = frames[0].vector("ImageOrientationPatient", 6).reshape(2, 3)
    affine[:3, :2] = axes.T * frames[0].vector("PixelSpacing", 2)[::-1]
    affine[:2, 3] = positions[0, :2]
    mask = Image(drawn, Grid(drawn.shape, affine)).resample(grid, "nearest")
    if pixels.any() and not mask.values.any():
        raise Refusal("its SEG lies outside its PET.")
    lost = np.count_nonzero(pixels[beyond].any((1, 2)))
    return mask, [f"{lost} frames of its SEG lie beyond the PET, and were left out."] if lost else []


def _nearest(heights_mm: np.ndarray, among_mm: np.ndarray) -> np.ndarray:
    return np.abs(heights_mm[:, None] - among_mm).argmin(1)


def _cited_slices(seg: Dataset) -> set[str]:
    return {
        str(source.ReferencedSOPInstanceUID)
        for frame in seg.PerFrameFunctionalGroupsSequence
        for derivation in frame.get("DerivationImageSequence") or ()
        for source in derivation.get("SourceImageSequence") or ()
    }


def _ct_on(study: Study, grid: Grid) -> Image:
    if not study.ct:
        raise Refusal(" ".join(("its CT cannot be used.", *map(str, study.ct_notices))))
    return Image(np.rint(study.ct.on(grid).values).astype(np.int16), grid)
