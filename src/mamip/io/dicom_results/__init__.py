"""The result as DICOM: a segmentation, a structured report, a structure set and pictures."""

import warnings
from pathlib import Path

from mamip.domain.reading import Result
from mamip.io.dicom.ct import Ct
from mamip.io.dicom_results.context import Context
from mamip.io.dicom_results.pictures import pictures
from mamip.io.dicom_results.rtstruct import structure_set
from mamip.io.dicom_results.seg import segmentation
from mamip.io.dicom_results.sr import measurement_report


def write_dicom(result: Result, folder: Path, ct: Ct | None = None) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # they are about the source's values, and quote the patient's name
        context = Context(result)
        seg = segmentation(context)
        objects = {"seg": seg, "sr": measurement_report(context, seg), "rtstruct": structure_set(context, ct)}
        objects |= {f"picture-{number:02d}": image for number, image in enumerate(pictures(context), 1)}
        for name, dataset in objects.items():
            context.finish(dataset)
            dataset.save_as(folder / f"{name}.dcm", enforce_file_format=True)
