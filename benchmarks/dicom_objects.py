"""The time that a SEG and an SR add to a process, by highdicom and by mamip's own use of pydicom.

Each figure is from a new process, as a user meets it: highdicom reads 22 MB of the standard's tables on its first use.
"""

import gc
import io
import subprocess
import sys
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import pydicom

import mamip
from benchmarks.common import report, scratch
from mamip.io.dicom_results.context import Context
from mamip.io.dicom_results.seg import segmentation
from mamip.io.dicom_results.sr import measurement_report
from mamip.simulate import Settings, simulate
from tests.support import dicom, scans

MAKER = {"manufacturer": "m", "manufacturer_model_name": "m", "software_versions": "1", "device_serial_number": "1"}
BLANK = dict.fromkeys(("PatientBirthDate", "AccessionNumber", "StudyID"), "")


def new_series():
    uids = {name: pydicom.uid.generate_uid() for name in ("series_instance_uid", "sop_instance_uid")}
    return uids | {"series_number": 1, "instance_number": 1}


def highdicom_seg(reading, slices):
    import highdicom as hd
    from pydicom.sr.codedict import codes

    method = hd.AlgorithmIdentificationSequence("mamip", codes.DCM.ArtificialIntelligence, "1")
    kind = codes.SCT.MorphologicallyAbnormalStructure, codes.SCT.Lesion, "AUTOMATIC", method
    segments = [hd.seg.SegmentDescription(lesion.id, f"Lesion {lesion.id}", *kind) for lesion in reading.lesions]
    hd.seg.Segmentation(slices, reading.mask().T, "BINARY", segments, **new_series(), **MAKER).save_as(io.BytesIO())


def highdicom_sr(reading, slices, seg):
    import highdicom as hd
    from pydicom.sr.codedict import codes

    unit = hd.sr.CodedConcept("g/ml{SUVbw}", "UCUM", "SUVbw")
    series = hd.sr.SourceSeriesForSegmentation(slices[0].SeriesInstanceUID)
    groups = [
        hd.sr.VolumetricROIMeasurementsAndQualitativeEvaluations(
            hd.sr.TrackingIdentifier(hd.UID(), f"Lesion {lesion.id}"),
            referenced_segment=hd.sr.ReferencedSegment(
                seg.SOPClassUID, seg.SOPInstanceUID, lesion.id, source_series=series
            ),
            measurements=[
                hd.sr.Measurement(codes.DCM.Suvbw, value, unit, derivation=codes.SCT.Mean)
                for value in (lesion.volume_ml, lesion.suv_max, lesion.suv_mean, lesion.suv_peak, lesion.tla)
            ],
        )
        for lesion in reading.lesions
    ]
    device = hd.sr.ObserverContext(codes.DCM.Device, hd.sr.DeviceObserverIdentifyingAttributes(hd.UID()))
    content = hd.sr.MeasurementReport(
        hd.sr.ObservationContext(observer_device_context=device), codes.LN.PETUnspecifiedBodyRegion, groups
    )
    hd.sr.ComprehensiveSR([*slices, seg], content[0], **new_series(), manufacturer="m").save_as(io.BytesIO())


def seconds(job):
    start = time.perf_counter()
    result = job()
    return time.perf_counter() - start, result


def one_process(folder, kind):
    """Prints our seconds, then highdicom's."""
    gc.set_threshold(200_000)  # as `mamip detect` has it, which favours highdicom
    reading = scans.reading_with(mamip.read_scan(folder / "pet"), np.load(folder / "labels.npy"))
    slices, context = dicom.load(folder / "pet"), Context(reading)
    reading.table()
    ours, (seg,) = seconds(lambda: context.encode(segmentation(context)))
    if kind == "SEG":
        print(ours, seconds(lambda: highdicom_seg(reading, slices))[0])
    else:
        cited = pydicom.dcmread(io.BytesIO(seg.content))
        ours, _ = seconds(lambda: context.encode(measurement_report(context, seg)))
        print(ours, seconds(lambda: highdicom_sr(reading, slices, cited))[0])


def main():
    usual = Settings(shape=(192, 192, 300), voxels_mm=((3.64, 3.27),), partial_coverage=0, burdens=("high",))
    for settings in (usual, replace(usual, shape=(440, 440, 330), voxels_mm=((1.65, 3.0),))):
        case, folder = simulate(1, settings, lesions=80), scratch()
        dicom.save(dicom.of_scan(case.study, **BLANK), folder / "pet")
        assert case.labels.values.max() >= 50
        for count in (3, 50):
            np.save(folder / "labels.npy", np.where(case.labels.values <= count, case.labels.values, 0))
            for kind in ("SEG", "SR"):
                command = [sys.executable, "-W", "ignore", "-m", "benchmarks.dicom_objects", folder, kind]
                ours, theirs = np.array([subprocess.check_output(command).split() for _ in range(2)], float).min(0)
                what = f"{kind}, {count} lesions, {settings.shape[0]} columns"
                report(what, f"ours {ours:.2f} s, highdicom {theirs:.2f} s")


if __name__ == "__main__":
    one_process(Path(sys.argv[1]), sys.argv[2]) if sys.argv[1:] else main()
