"""This module exports a study's PETs and masks as a cohort that `mamip train` takes."""

from pathlib import Path

from mamip.datasets.cohort import is_simulated
from mamip.domain.reading import Reading
from mamip.export.rows import Row
from mamip.io.nifti import write_nifti
from mamip.plumbing.files import version_of

FOLDERS = {"image": "images", "mask": "masks"}
COHORT, COHORT_COLUMNS = "cohort.csv", ("image", "mask", "patient", "tracer", "sites")
FACES = "A PET still shows a face, and may be matched with the hospital's copy. Share the images as patients' data."


def write_images(reading: Reading, study_folder: Path, patient: str, scan: str) -> Row:
    """Write the voxels and their grid, but nothing of the input's header. Return the scan's row of cohort.csv."""
    study = reading.study
    files = {column: f"{folder}/{scan}.nii.gz" for column, folder in FOLDERS.items()}
    write_nifti(study.pet, study_folder / files["image"], "body-weight SUV")
    write_nifti(reading.labels(), study_folder / files["mask"], "lesions by number")
    return files | {
        "patient": patient,
        "tracer": None if study.radiotracer.family == "unknown" else study.radiotracer.family,
        "sites": "; ".join(f"{lesion.id}:{lesion.site}" for lesion in reading.lesions if lesion.site),
        "is_simulated": bool(study.origin.path) and is_simulated(Path(study.origin.path).parent),
        "versions": {file: version_of(study_folder / file) for file in files.values()},
    }
