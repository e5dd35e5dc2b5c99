"""Writes the structure set, which has each lesion's contours on the planes of the series that it refers to."""

import re
from weakref import WeakKeyDictionary

import numpy as np
from pydicom import Dataset
from pydicom.uid import RTStructureSetStorage

from mamip.domain.lesion import Lesion
from mamip.domain.place import BODY_REGIONS
from mamip.domain.study import DicomSeries, SliceId
from mamip.imaging.contours import contours_on
from mamip.imaging.image import Image
from mamip.imaging.region import Region
from mamip.io.dicom_results.context import Context, algorithm_type, colour, instances, plain
from mamip.io.dicom_results.items import Item, attach, decimals, item, reference

_KINDS: dict[str | None, str] = {"local": "p", "regional_node": "n", "distant_node": "n"}
_TRACED = WeakKeyDictionary[Image, dict[tuple[int, bytes], list[Item]]]()
"""For as long as a PET is in memory, this keeps the contours of its outlines on each series."""
_STUDY_CLASS = "1.2.840.10008.3.1.2.3.1"


def structure_set(context: Context) -> Dataset:
    """It refers to the study's CT where one is in the PET's frame, since planning systems load structures onto a CT."""
    ct, frame = context.reading.study.ct, context.attributes["FrameOfReferenceUID"]
    series = ct.series if ct and ct.series and ct.series.attributes.get("FrameOfReferenceUID") == frame else context.pet
    images = [
        item(SeriesInstanceUID=uid, ContourImageSequence=list(map(reference, objects)))
        for uid, objects in instances(series).items()
    ]
    study = item(
        ReferencedSOPClassUID=_STUDY_CLASS,
        ReferencedSOPInstanceUID=series.attributes.get("StudyInstanceUID", context.attributes["StudyInstanceUID"]),
        RTReferencedSeriesSequence=images,
    )
    lesions = {lesion.id if lesion else 1: lesion for lesion in context.lesions}
    dataset = context.new_object(RTStructureSetStorage, "RTSTRUCT", 903)
    attach(
        dataset,
        OperatorsName="",
        FrameOfReferenceUID=frame,
        PositionReferenceIndicator="",
        StructureSetLabel="mamip",
        StructureSetDescription=plain(" ".join(context.remarks), 1024),
        StructureSetDate=dataset.pop("ContentDate").value,
        StructureSetTime=dataset.pop("ContentTime").value,
        ReferencedFrameOfReferenceSequence=[item(FrameOfReferenceUID=frame, RTReferencedStudySequence=[study])],
        StructureSetROISequence=[
            item(
                ROINumber=number,
                ReferencedFrameOfReferenceUID=frame,
                ROIName=_structure_name(lesion) if lesion else context.lesion_name(None),
                ROIDescription=plain(
                    f"{context.lesion_name(lesion)}. {lesion.place.describe() if lesion else ''}", 1024
                ),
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
            item(
                ObservationNumber=number,
                ReferencedROINumber=number,
                RTROIInterpretedType="GTV" if lesion else "",
                ROIInterpreter="",
            )
            for number, lesion in lesions.items()
        ],
        ApprovalStatus="UNAPPROVED",
    )
    if context.predecessors:
        earlier = SliceId(RTStructureSetStorage, context.predecessors[-1].structure_set_uid)
        attach(dataset, PredecessorStructureSetSequence=[reference(earlier)])
    return dataset


def _structure_name(lesion: Lesion) -> str:
    """Name a target as AAPM TG-263 does in its section 8.2, in at most 16 characters, as in GTVn2^OB_R.

    The classifier is p for a primary and n for a node, and the report has none for other metastases. The place is no
    name from its list of structures, so it stands after a caret, as a custom qualifier.
    """
    place = lesion.place
    target = f"GTV{_KINDS.get(place.site, '')}{lesion.id}"
    name = re.sub("[^A-Za-z0-9]", "", place.structure or (BODY_REGIONS[place.region].code if place.region else ""))
    side = f"_{place.shown_side[0].upper()}" if place.shown_side else ""
    name = "" if place.uncertain else (name[:1].upper() + name[1:])[: 15 - len(target) - len(side)]
    return f"{target}^{(name + side).lstrip('_')}".rstrip("^")


def _contours(lesion: Lesion, series: DicomSeries) -> list[Item]:
    """Tracing is the slowest part of a Save, and most outlines are the same from one to the next."""
    traced, key = (
        _TRACED.setdefault(lesion.pet, {}),
        (hash((series.slices, series.heights_mm)), lesion.region.flat.tobytes()),
    )
    if key not in traced:
        traced[key] = _traced(lesion.region, series)
    return traced[key]


def _traced(region: Region, series: DicomSeries) -> list[Item]:
    return [
        item(
            ContourGeometricType="CLOSED_PLANAR",
            NumberOfContourPoints=len(points_mm),
            ContourData=decimals(points_mm.round(4).ravel().tolist()),
            ContourImageSequence=[reference(series.slices[index])] if 0 <= index < len(series.slices) else None,
        )
        for index, points_mm in contours_on(region, np.array(series.normal), np.array(series.heights_mm))
    ]
