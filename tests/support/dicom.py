"""Builds DICOM series for tests, with pydicom alone."""

import copy

import numpy as np
import pydicom
from pydicom import Dataset
from pydicom.uid import generate_uid

HALF_LIFE = 6586.2
BQ_ML_PER_SUV = 350e6 * 2 ** (-3600 / HALF_LIFE) / 70_000
"""For the default header: 70 kg, 350 MBq at 10:00, scanned at 11:00."""
_INJECTION = ("Radiopharmaceutical", "Radionuclide")


def item(**attributes):
    dataset = Dataset()
    dataset.update(attributes)
    return dataset


def edit(datasets, **changes):
    """Set attributes; None removes one, and a function gives a value for each slice."""
    for index, dataset in enumerate(datasets):
        for keyword, value in changes.items():
            nested = keyword.startswith(_INJECTION) and not keyword.endswith("InformationSequence")
            target = dataset.RadiopharmaceuticalInformationSequence[0] if nested else dataset
            value = value(index) if callable(value) else value
            if value is None:
                target.pop(keyword, None)
            else:
                setattr(target, keyword, value)
    return datasets


def series(values, spacing=(4.0, 4.0, 3.0), origin=(0, 0, 0), axes=None, **changes):
    """Classic PET slices of (columns, rows, slices) values, each with a slope of its own."""
    axes = np.eye(3) if axes is None else np.asarray(axes, float)
    uids = {name: generate_uid() for name in ("StudyInstanceUID", "SeriesInstanceUID", "FrameOfReferenceUID")}
    datasets = []
    for index, plane in enumerate(np.asarray(values, float).T):
        slope = float(f"{max(plane.max(), 1e-30) / 30000:.8g}")
        dataset = item(
            SpecificCharacterSet="ISO_IR 100",
            SOPClassUID=pydicom.uid.PositronEmissionTomographyImageStorage,
            SOPInstanceUID=generate_uid(),
            Modality="PT",
            Manufacturer="SIEMENS",
            ImageType=["ORIGINAL", "PRIMARY"],
            SeriesType=["WHOLE BODY", "IMAGE"],
            PatientName="Phantom^Test",
            PatientID="P1",
            PatientSex="M",
            PatientWeight=70,
            PatientSize=1.75,
            StudyDate="20250131",
            StudyTime="105000",
            SeriesDate="20250131",
            SeriesTime="110000",
            SeriesNumber=1,
            InstanceNumber=index + 1,
            AcquisitionDate="20250131",
            AcquisitionTime="110000",
            ActualFrameDuration=180000,
            Units="BQML",
            DecayCorrection="START",
            CorrectedImage=["DECY", "ATTN", "SCAT"],
            NumberOfSlices=values.shape[2],
            ImagePositionPatient=[f"{x:.5f}" for x in origin + axes[2] * spacing[2] * index],
            ImageOrientationPatient=[f"{x:.8f}" for x in axes[:2].ravel()],
            PixelSpacing=[spacing[1], spacing[0]],
            SliceThickness=spacing[2],
            Rows=plane.shape[0],
            Columns=plane.shape[1],
            SamplesPerPixel=1,
            PhotometricInterpretation="MONOCHROME2",
            BitsAllocated=16,
            BitsStored=16,
            HighBit=15,
            PixelRepresentation=0,
            RescaleSlope=f"{slope:.8g}",
            RescaleIntercept=0,
            PixelData=np.rint(plane / slope).astype("<u2").tobytes(),
            RadiopharmaceuticalInformationSequence=[
                item(
                    Radiopharmaceutical="F-18 PSMA",
                    RadiopharmaceuticalStartTime="100000",
                    RadionuclideTotalDose=350e6,
                    RadionuclideHalfLife=HALF_LIFE,
                )
            ],
            **uids,
        )
        dataset.file_meta = pydicom.dataset.FileMetaDataset()
        dataset.file_meta.TransferSyntaxUID = pydicom.uid.ExplicitVRLittleEndian
        datasets.append(dataset)
    return edit(datasets, **changes)


def of_scan(scan, **changes):
    """A scan on an aligned grid, in Bq/mL."""
    return series(scan.suv * BQ_ML_PER_SUV, tuple(scan.grid.spacing_mm.round(6)), scan.grid.affine[:3, 3], **changes)


def on_day(date):
    return dict.fromkeys(("StudyDate", "SeriesDate", "AcquisitionDate"), date)


def ct_beside(pet, hounsfield, spacing, origin):
    same = {name: pet[0].get(name) for name in ("StudyInstanceUID", "FrameOfReferenceUID", "PatientID")}
    removed = dict.fromkeys(("Units", "NumberOfSlices", "CorrectedImage", "SeriesType", "DecayCorrection"))
    kind = {"SOPClassUID": pydicom.uid.CTImageStorage, "Modality": "CT", "RescaleIntercept": -1024, "SeriesNumber": 2}
    return series(hounsfield + 1024, spacing, origin, **same, **removed, **kind)


def enhanced(classic, unit="Bq/ml", **changes):
    """The slices as one Enhanced PET object, in reverse order, whose scaling is in its real-world value mappings."""
    dataset = copy.deepcopy(classic[0])
    gone = ("Units", "DecayCorrection", "CorrectedImage", "SeriesType", "NumberOfSlices", "AcquisitionTime")
    gone += ("ImagePositionPatient", "ImageOrientationPatient", "PixelSpacing", "SliceThickness", "RescaleSlope")
    edit(
        [dataset],
        **dict.fromkeys((*gone, "RescaleIntercept", "ActualFrameDuration", "RadiopharmaceuticalStartTime")),
        SOPClassUID=pydicom.uid.EnhancedPETImageStorage,
        NumberOfFrames=len(classic),
        PixelData=b"".join(one.PixelData for one in reversed(classic)),
        AttenuationCorrected="YES",
        DecayCorrected="YES",
        DecayCorrectionDateTime="20250131110000",
        RadiopharmaceuticalStartDateTime="20250131100000",
        RadionuclideTotalDose=350,
        SharedFunctionalGroupsSequence=[
            item(
                PlaneOrientationSequence=[item(ImageOrientationPatient=classic[0].ImageOrientationPatient)],
                PixelMeasuresSequence=[item(PixelSpacing=classic[0].PixelSpacing, SliceThickness=3)],
            )
        ],
        PerFrameFunctionalGroupsSequence=[
            item(
                PlanePositionSequence=[item(ImagePositionPatient=one.ImagePositionPatient)],
                FrameContentSequence=[
                    item(
                        FrameAcquisitionDateTime=one.AcquisitionDate + one.AcquisitionTime,
                        FrameAcquisitionDuration=float(one.ActualFrameDuration),
                    )
                ],
                PixelValueTransformationSequence=[item(RescaleSlope=7, RescaleIntercept=0, RescaleType="US")],
                RealWorldValueMappingSequence=[
                    item(
                        RealWorldValueSlope=float(one.RescaleSlope),
                        RealWorldValueIntercept=0.0,
                        MeasurementUnitsCodeSequence=[item(CodeValue=unit, CodingSchemeDesignator="UCUM")],
                    )
                ],
            )
            for one in reversed(classic)
        ],
    )
    return edit([dataset], **changes)


def save(datasets, folder, implicit=False):
    folder.mkdir(parents=True, exist_ok=True)
    for index, dataset in enumerate(datasets):
        if implicit:
            dataset.file_meta.TransferSyntaxUID = pydicom.uid.ImplicitVRLittleEndian
        dataset.save_as(folder / f"{index:04d}.dcm", enforce_file_format=True)
    return folder


def load(folder):
    return [pydicom.dcmread(path) for path in sorted(folder.iterdir())]


def renewed(datasets, **changes):
    """A copy as another series."""
    return edit(
        copy.deepcopy(datasets), SeriesInstanceUID=generate_uid(), SOPInstanceUID=lambda _: generate_uid(), **changes
    )


def circles(center, radius, heights):
    turn = np.linspace(0, 2 * np.pi, 48, endpoint=False)
    return [np.c_[center + radius * np.c_[np.cos(turn), np.sin(turn)], np.full(48, height)] for height in heights]


def structure_set(pet, structures, types=None):
    """From each structure's name to its contours, and to its type."""
    numbered, frame = list(enumerate(structures.items(), 1)), pet[0].FrameOfReferenceUID
    dataset = item(
        SOPClassUID=pydicom.uid.RTStructureSetStorage,
        SOPInstanceUID=generate_uid(),
        SeriesInstanceUID=generate_uid(),
        Modality="RTSTRUCT",
        PatientID=pet[0].PatientID,
        StudyInstanceUID=pet[0].StudyInstanceUID,
        StructureSetROISequence=[
            item(ROINumber=n, ROIName=name, ReferencedFrameOfReferenceUID=frame) for n, (name, _) in numbered
        ],
        RTROIObservationsSequence=[
            item(ReferencedROINumber=n, RTROIInterpretedType=(types or {}).get(name, "")) for n, (name, _) in numbered
        ],
        ROIContourSequence=[
            item(
                ReferencedROINumber=n,
                ContourSequence=[
                    item(ContourGeometricType="CLOSED_PLANAR", ContourData=contour.round(4).ravel().tolist())
                    for contour in contours
                ],
            )
            for n, (_, contours) in numbered
        ],
    )
    dataset.file_meta = copy.deepcopy(pet[0].file_meta)
    del dataset.file_meta[0x00020002:0x00020004]
    return [dataset]
