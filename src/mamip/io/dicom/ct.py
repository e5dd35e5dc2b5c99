"""The CT that was taken with a PET."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from mamip.io.dicom.frames import frames_of, read_dataset, tolerant
from mamip.io.dicom.series import Series
from mamip.io.dicom.stack import Stack, decode, read_frames, stack


@dataclass(frozen=True, eq=False)
class Ct:
    """Its headers. Pixels are read a slice at a time."""

    slices: Stack

    def hounsfield(self, index: int) -> np.ndarray:
        """One slice, as (rows, columns)."""
        frame = self.slices.frames[index]
        with tolerant(f"the CT slice {frame.file.name}"):
            if "PixelData" not in frame.dataset:
                frame = frames_of(frame.file, read_dataset(frame.file))[frame.index]
            slope, intercept = frame.number("RescaleSlope") or 1, frame.number("RescaleIntercept") or 0
            return decode(frame) * np.float32(slope) + np.float32(intercept)


def find_ct(pet: Series, study: Iterable[Series]) -> Ct | None:
    """The axial CT in the PET's frame of reference that covers the most. Refuses if that one is damaged."""
    with tolerant("the CT"):
        frame_of_reference = pet.first.text("FrameOfReferenceUID")
        usable = [
            series
            for series in study
            if series.kind == "ct"
            and frame_of_reference
            and series.first.text("FrameOfReferenceUID") == frame_of_reference
            and (len(series.files) > 2 or series.first.enhanced)
            and "LOCALIZER" not in series.first.text("ImageType")
            and abs((series.first.get("ImageOrientationPatient") or [1] * 6)[5]) < 0.1
        ]
        if not usable:
            return None
        best = max(usable, key=lambda series: (round(series.coverage_mm / 20), -len(series.files)))
        return Ct(stack(read_frames(best.files, pixels=best.first.enhanced)))
