"""Times the search of large folder trees, and the refusal of inputs that are past the limits."""

import io
import zipfile

import numpy as np

import mamip
from benchmarks.common import best_of, report, run_mamip, scratch
from mamip.io.discovery import find_inputs
from tests.support import dicom, scans


def main():
    slices = []
    for dataset in dicom.series(np.ones((4, 4, 100)), PatientID="PATIENT0", SeriesInstanceUID="1.2.3.1000"):
        dataset.save_as(content := io.BytesIO(), enforce_file_format=True)
        slices.append(content.getvalue())
    tree = scratch()
    for number in range(200):
        (tree / str(number)).mkdir()
        for index, content in enumerate(slices):
            other = content.replace(b"PATIENT0", b"P%07d" % number).replace(b"1.2.3.1000", b"1.2.3.1%03d" % number)
            (tree / str(number) / str(index)).write_bytes(other)
        if number + 1 in (50, 100, 200):
            report(f"scanning {100 * (number + 1):,} files", f"{best_of(1, lambda: find_inputs([tree])):.2f} s")

    header = scans.nifti(np.ones((2, 2, 2), np.float32), mamip.Grid.aligned((2, 2, 2), 1)).header
    header.set_data_shape((2000, 2000, 2000))
    (huge := scratch("huge.nii")).write_bytes(header.binaryblock + bytes(4))
    with zipfile.ZipFile(bomb := scratch("bomb.zip"), "w") as archive:
        archive.writestr("slice.dcm", b"x")
        archive.filelist[0].file_size = 65 * 2**30
    wide = dicom.save(dicom.series(np.ones((4, 4, 9)), Rows=20000, Columns=20000), scratch())
    for what, path in (("a NIfTI header", huge), ("a DICOM header", wide), ("a zip", bomb)):
        report(f"refusing {what} past the limit", run_mamip("detect", path, "-o", scratch(), status=1))


if __name__ == "__main__":
    main()
