"""The structure set: each lesion's contours on the PET's slices."""

import numpy as np
from pydicom import Dataset
from pydicom.uid import RTStructureSetStorage

from mamip.imaging.contours import trace
from mamip.imaging.grid import Grid
from mamip.io.dicom.ct import Ct
from mamip.io.dicom_results.context import Context, Slices, colour, instances, lesion_name, plain, slices_of
from mamip.io.dicom_results.items import attach, decimals, item, reference
from mamip.store.findings import Lesion

_STUDY_CLASS = "1.2.840.10008.3.1.2.3.1"


def structure_set(context: Context, ct: Ct | None) -> Dataset:
    """It refers to the study's CT where there is one, since planning systems load structures onto a CT."""
    pet = context.sources[0]
    slices, grid = (slices_of(ct.slices.frames), ct.slices.grid) if ct else (context.slices, context.grid)
    images = [reference(header) for header in instances(slices)]
    series = item(SeriesInstanceUID=slices[0][0].SeriesInstanceUID, ContourImageSequence=images)
    study = item(
        ReferencedSOPClassUID=_STUDY_CLASS,
        ReferencedSOPInstanceUID=pet.StudyInstanceUID,
        RTReferencedSeriesSequence=[series],
    )
    frame = pet.FrameOfReferenceUID
    lesions = {lesion.id if lesion else 1: lesion for lesion in context.lesions}
    dataset = context.new_object(RTStructureSetStorage, "RTSTRUCT", 903)
    attach(
        dataset,
        OperatorsName="",
        FrameOfReferenceUID=frame,
        PositionReferenceIndicator="",
        StructureSetLabel="mamip",
        StructureSetDescription=plain(" ".join(context.remarks()), 1024),
        StructureSetDate=dataset.pop("ContentDate").value,
        StructureSetTime=dataset.pop("ContentTime").value,
        ReferencedFrameOfReferenceSequence=[item(FrameOfReferenceUID=frame, RTReferencedStudySequence=[study])],
        StructureSetROISequence=[
            item(
                ROINumber=number,
                ReferencedFrameOfReferenceUID=frame,
                ROIName=lesion_name(lesion),
                ROIGenerationAlgorithm="SEMIAUTOMATIC" if lesion and lesion.origin != "model" else "AUTOMATIC",
            )
            for number, lesion in lesions.items()
        ],
        ROIContourSequence=[
            item(
                ReferencedROINumber=number,
                ROIDisplayColor=colour(number),
                ContourSequence=lesion and [_contour(points, slices, grid) for points in _polygons_mm(context, lesion)],
            )
            for number, lesion in lesions.items()
        ],
        RTROIObservationsSequence=[
            item(ObservationNumber=number, ReferencedROINumber=number, RTROIInterpretedType="", ROIInterpreter="")
            for number in lesions
        ],
        ApprovalStatus="UNAPPROVED",
    )
    return dataset


def _polygons_mm(context: Context, lesion: Lesion) -> list[np.ndarray]:
    window = context.windows[lesion.id - 1]
    inside = context.mask[window] == lesion.id
    return [
        context.grid.to_world(np.c_[polygon, np.full(len(polygon), index)] + [part.start for part in window])
        for index in range(inside.shape[2])
        for polygon in trace(inside[..., index])
    ]


def _contour(points_mm: np.ndarray, slices: Slices, grid: Grid) -> bytes:
    index = round(grid.to_index(points_mm[0])[2])
    images = [
        reference(header, ReferencedFrameNumber=frame) for header, frame in slices[index : index + 1] if index >= 0
    ]
    return item(
        ContourGeometricType="CLOSED_PLANAR",
        NumberOfContourPoints=len(points_mm),
        ContourData=decimals(points_mm.round(4).ravel()),
        ContourImageSequence=images or None,
    )
