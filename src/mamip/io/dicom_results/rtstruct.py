"""The structure set: each lesion's contours, on the planes of the series that it refers to."""

import numpy as np
from pydicom import Dataset
from pydicom.uid import RTStructureSetStorage

from mamip.domain.lesion import Lesion
from mamip.domain.study import DicomSeries, SliceId
from mamip.imaging.contours import contours_on
from mamip.io.dicom_results.context import Context, algorithm_type, colour, instances, lesion_name, plain
from mamip.io.dicom_results.items import attach, decimals, item, reference

_STUDY_CLASS = "1.2.840.10008.3.1.2.3.1"


def structure_set(context: Context) -> Dataset:
    """It refers to the study's CT where there is one, since planning systems load structures onto a CT."""
    ct = context.reading.study.ct
    series = (ct and ct.series) or context.pet
    images = item(SeriesInstanceUID=series.uid, ContourImageSequence=list(map(reference, instances(series))))
    study = item(
        ReferencedSOPClassUID=_STUDY_CLASS,
        ReferencedSOPInstanceUID=context.attributes["StudyInstanceUID"],
        RTReferencedSeriesSequence=[images],
    )
    frame = context.attributes["FrameOfReferenceUID"]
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
                ROIGenerationAlgorithm=algorithm_type(lesion),
            )
            for number, lesion in lesions.items()
        ],
        ROIContourSequence=[
            item(
                ReferencedROINumber=number,
                ROIDisplayColor=list(colour(number)),
                ContourSequence=lesion and _contours(lesion, series),
            )
            for number, lesion in lesions.items()
        ],
        RTROIObservationsSequence=[
            item(ObservationNumber=number, ReferencedROINumber=number, RTROIInterpretedType="", ROIInterpreter="")
            for number in lesions
        ],
        ApprovalStatus="UNAPPROVED",
    )
    if context.predecessors:
        earlier = SliceId(RTStructureSetStorage, context.predecessors[-1].structure_set_uid)
        attach(dataset, PredecessorStructureSetSequence=[reference(earlier)])
    return dataset


def _contours(lesion: Lesion, series: DicomSeries) -> list[Dataset]:
    return [
        item(
            ContourGeometricType="CLOSED_PLANAR",
            NumberOfContourPoints=len(points_mm),
            ContourData=decimals(points_mm.round(4).ravel()),
            ContourImageSequence=[reference(series.slices[index])] if 0 <= index < len(series.slices) else None,
        )
        for index, points_mm in contours_on(lesion.region, np.array(series.normal), np.array(series.heights_mm))
    ]
