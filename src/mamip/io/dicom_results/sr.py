"""Writes the structured reports.

A scan's is a TID 1500 measurement report, with a group for each segment, in order, and then the totals and the
reference organs. A response's holds its sentences.
"""

from collections.abc import Iterable
from functools import cache
from itertools import chain
from typing import Any

from pydicom import Dataset
from pydicom.uid import ComprehensiveSRStorage, SegmentationStorage

from mamip.domain.lesion import Lesion
from mamip.domain.study import SliceId
from mamip.io.dicom_results.codes import anatomy_code, place_code, side_code
from mamip.io.dicom_results.context import Context, Encoded, Predecessor, instances, uid_of
from mamip.io.dicom_results.document import IMAGING_REPORT
from mamip.io.dicom_results.items import Item, attach, code, decimals, item, reference
from mamip.io.dicom_results.seg import LESION
from mamip.io.dicom_results.verification import attach_verification, person_name

Code = list[Item]
_CONTAINS, _MODIFIER, _CONTEXT = "CONTAINS", "HAS CONCEPT MOD", "HAS OBS CONTEXT"
_SUV_UNIT = code("g/ml{SUVbw}", "UCUM", "Standardized Uptake Value body weight")
_VOLUME, _ML = code("118565006", "SCT", "Volume"), code("cm3", "UCUM", "cubic centimeter")
_TLA, _GRAM = code("126033", "DCM", "Total Lesion Glycolysis"), code("g", "UCUM", "gram")
"""DICOM has no code for total lesion activity. This is the same product of volume and mean, as viewers know it."""
_LONG_AXIS, _SHORT_AXIS = code("103339001", "SCT", "Long axis"), code("103340004", "SCT", "Short axis")
_TOTAL = code("255619001", "SCT", "Total")
_DEVIATION = code("386136009", "SCT", "Standard Deviation")
_REFERENCE_REGION = code("C94970", "NCIt", "Reference Region")
_GROUP, _SUV = code("125007", "DCM", "Measurement Group"), code("126401", "DCM", "SUVbw")
_MM = code("mm", "UCUM", "millimeter")
_DERIVATIONS = {
    "suv_max": code("56851009", "SCT", "Maximum"),
    "suv_mean": code("373098007", "SCT", "Mean"),
    "suv_peak": code("126031", "DCM", "Peak Value Within ROI"),
}


@cache
def _dcm(value: int, meaning: str) -> Code:
    return code(str(value), "DCM", meaning)


def _node(relationship: str, kind: str, name: Code | None, **value: Any) -> Item:
    return item(RelationshipType=relationship, ValueType=kind, ConceptNameCodeSequence=name, **value)


def _coded(relationship: str, name: Code, value: Code) -> Item:
    return _node(relationship, "CODE", name, ConceptCodeSequence=value)


def _container(name: Code, children: list[Item], **more: Any) -> Item:
    return _node(_CONTAINS, "CONTAINER", name, ContinuityOfContent="SEPARATE", ContentSequence=children, **more)


def _template(number: int) -> list[Item]:
    return [item(MappingResource="DCMR", TemplateIdentifier=str(number))]


def _comment(text: str) -> Item:
    return _node(
        _CONTAINS, "TEXT", _dcm(121106, "Comment"), TextValue="".join(c if c.isprintable() else " " for c in text)
    )


def _measurement(name: Code, value: float, unit: Code, derivation: Code | None = None) -> Item:
    measured = [item(NumericValue=decimals([value])[0], MeasurementUnitsCodeSequence=unit)]
    modifiers = derivation and [_coded(_MODIFIER, _dcm(121401, "Derivation"), derivation)]
    return _node(_CONTAINS, "NUM", name, MeasuredValueSequence=measured, ContentSequence=modifiers)


def measurement_report(context: Context, seg: Encoded) -> Dataset:
    by_series = {uid: list(map(reference, objects)) for uid, objects in instances(context.pet).items()}
    images, frame = [*chain(*by_series.values())], context.attributes["FrameOfReferenceUID"]
    library = [
        _coded("HAS ACQ CONTEXT", _dcm(121139, "Modality"), code("PT", "DCM", "Positron emission tomography")),
        _node("HAS ACQ CONTEXT", "UIDREF", _dcm(112227, "Frame of Reference UID"), UID=frame),
        *(_node(_CONTAINS, "IMAGE", None, ReferencedSOPSequence=[image]) for image in images),
    ]
    groups = [_group(context, seg, number, lesion) for number, lesion in enumerate(context.lesions, 1)]
    evidence = [
        *(item(SeriesInstanceUID=uid, ReferencedSOPSequence=objects) for uid, objects in by_series.items()),
        item(
            SeriesInstanceUID=seg.series_uid, ReferencedSOPSequence=[reference(SliceId(SegmentationStorage, seg.uid))]
        ),
    ]
    reading = context.reading
    uncounted = (*map(_equivocal, reading.equivocal), *map(_benign, reading.benign))
    texts = (*context.remarks, reading.mitnm, *uncounted, reading.letter.conclusion.strip())
    evaluations = _with_sign_off(context, texts)
    content = [
        _coded(_MODIFIER, _dcm(121058, "Procedure reported"), code("44139-4", "LN", "PET whole body")),
        _container(_dcm(111028, "Image Library"), [_container(_dcm(126200, "Image Library Group"), library)]),
        _container(_dcm(126010, "Imaging Measurements"), [*groups, *_totals(context), *_references(context)]),
        _container(code("C0034375", "UMLS", "Qualitative Evaluations"), list(map(_comment, evaluations))),
    ]
    dataset = context.new_object(ComprehensiveSRStorage, "SR", 902)
    _attach_content(dataset, context, content, [*evaluations, *(lesion.comment for lesion in reading.lesions)])
    attach(
        dataset,
        CurrentRequestedProcedureEvidenceSequence=[
            item(StudyInstanceUID=context.attributes["StudyInstanceUID"], ReferencedSeriesSequence=evidence)
        ],
        ConceptNameCodeSequence=_dcm(126000, "Imaging Measurement Report"),
        ContentTemplateSequence=_template(1500),
    )
    return dataset


def text_report(context: Context, texts: Iterable[str], series_number: int, kind: str) -> Dataset:
    findings = _with_sign_off(context, texts)
    dataset = context.new_object(ComprehensiveSRStorage, "SR", series_number, kind=kind)
    content = [_container(code("59776-5", "LN", "Findings"), list(map(_comment, findings)))]
    _attach_content(dataset, context, content, findings)
    attach(dataset, ConceptNameCodeSequence=IMAGING_REPORT)
    return dataset


def _attach_content(dataset: Dataset, context: Context, content: list[Item], texts: Iterable[str]) -> None:
    """Give a report its observers, its signature, its predecessors and its content, which holds these texts."""
    if not all(text.isascii() for text in texts):
        dataset.SpecificCharacterSet = "ISO_IR 192"
    attach_verification(dataset, context)
    language = _dcm(121049, "Language of Content Item and Descendants")
    device_uid = uid_of("mamip", context.reading.model.digest)
    attach(
        dataset,
        ReferencedPerformedProcedureStepSequence=[],
        PerformedProcedureCodeSequence=[],
        PredecessorDocumentsSequence=list(map(_earlier_report, context.predecessors)) or None,
        ValueType="CONTAINER",
        ContinuityOfContent="SEPARATE",
        ContentSequence=[
            _coded(_MODIFIER, language, code("en-US", "RFC5646", "English (United States)")),
            *_signer(context),
            _coded(_CONTEXT, _dcm(121005, "Observer Type"), _dcm(121007, "Device")),
            _node(_CONTEXT, "UIDREF", _dcm(121012, "Device Observer UID"), UID=device_uid),
            _node(_CONTEXT, "TEXT", _dcm(121013, "Device Observer Name"), TextValue="mamip"),
            *content,
        ],
    )


def _with_sign_off(context: Context, texts: Iterable[str]) -> list[str]:
    """Put what an amendment says of itself before some texts, and the signature after them."""
    sign_off = context.sign_off
    return list(filter(None, dict.fromkeys((sign_off.amendment_in_words(), *texts, sign_off.signature_in_words()))))


def _signer(context: Context) -> list[Item]:
    if not (signature := context.sign_off.signature):
        return []
    return [
        _coded(_CONTEXT, _dcm(121005, "Observer Type"), _dcm(121006, "Person")),
        _node(_CONTEXT, "PNAME", _dcm(121008, "Person Observer Name"), PersonName=person_name(signature)),
    ]


def _equivocal(focus: Lesion) -> str:
    words = f"Focus {focus.id} is equivocal, with SUVmax {focus.suv_max:.1f}. It is not counted"
    return ". ".join(filter(None, (words, focus.place.describe())))


def _benign(finding: Lesion) -> str:
    rating = f"Finding {finding.id} is benign (PSMA-RADS {finding.remarks.certainty}), and is not counted"
    return ". ".join(filter(None, (rating, finding.place.describe(), finding.comment.strip())))


def _finding_site(site: Code | None, side: Code | None = None) -> list[Item]:
    laterality = side and [_coded(_MODIFIER, code("272741003", "SCT", "Laterality"), side)]
    name = code("363698007", "SCT", "Finding Site")
    return [_node(_MODIFIER, "CODE", name, ConceptCodeSequence=site, ContentSequence=laterality)] if site else []


def _identity(name: str, uid: str, finding: Code | None) -> list[Item]:
    """Begin a measurement group with what it is of."""
    return [
        _node(_CONTEXT, "TEXT", _dcm(112039, "Tracking Identifier"), TextValue=name),
        _node(_CONTEXT, "UIDREF", _dcm(112040, "Tracking Unique Identifier"), UID=uid),
        *([_coded(_CONTAINS, _dcm(121071, "Finding"), finding)] if finding else []),
    ]


def _plain_group(context: Context, name: str, finding: Code | None, site: str, figures: list[Item]) -> Item:
    """Make a group that has no segment of its own."""
    uid = uid_of(context.tracking_uid(None), name)
    children = [*_identity(name, uid, finding), *_finding_site(anatomy_code(site)), *figures]
    return _container(_GROUP, children, ContentTemplateSequence=_template(1501))


def _totals(context: Context) -> list[Item]:
    """Give a group for all lesions together, and one for those of each site. Without a lesion there is none."""
    reading, groups = context.reading, []
    for site, totals in (("whole", reading.totals), *reading.totals_by_site.items()):
        if totals.suv_mean is not None:
            figures = [
                _measurement(_VOLUME, totals.volume_ml, _ML, _TOTAL),
                _measurement(_TLA, totals.tla, _GRAM, _TOTAL),
                _measurement(_SUV, totals.suv_mean, _SUV_UNIT, _DERIVATIONS["suv_mean"]),
            ]
            name = "All lesions" if site == "whole" else f"All {site.replace('_', ' ')} lesions"
            groups.append(_plain_group(context, name, LESION, site, figures))
    return groups


def _references(context: Context) -> list[Item]:
    groups = []
    for organ, (mean, deviation) in context.reading.reference_suv.items():
        figures = [
            _measurement(_SUV, mean, _SUV_UNIT, _DERIVATIONS["suv_mean"]),
            _measurement(_SUV, deviation, _SUV_UNIT, _DEVIATION),
        ]
        name = f"Reference region: {organ.replace('_', ' ')}"
        groups.append(_plain_group(context, name, _REFERENCE_REGION, organ, figures))
    return groups


def _earlier_report(earlier: Predecessor) -> Item:
    report = reference(SliceId(ComprehensiveSRStorage, earlier.report_uid))
    series = item(SeriesInstanceUID=earlier.report_series_uid, ReferencedSOPSequence=[report])
    return item(StudyInstanceUID=earlier.study_uid, ReferencedSeriesSequence=[series])


def _group(context: Context, seg: Encoded, number: int, lesion: Lesion | None) -> Item:
    segment = [reference(SliceId(SegmentationStorage, seg.uid), ReferencedSegmentNumber=number)]
    children = [
        *_identity(context.lesion_name(lesion), context.tracking_uid(lesion), LESION if lesion else None),
        _node(_CONTAINS, "IMAGE", _dcm(121191, "Referenced Segment"), ReferencedSOPSequence=segment),
        _node(_CONTAINS, "UIDREF", _dcm(121232, "Source series for segmentation"), UID=context.pet.uid),
        *(_finding_site(place_code(lesion.place), side_code(lesion.place)) if lesion else []),
        _measurement(_VOLUME, lesion.volume_ml if lesion else 0, _ML),
    ]
    if lesion:
        for name, derivation in _DERIVATIONS.items():
            children.append(_measurement(_SUV, getattr(lesion, name), _SUV_UNIT, derivation))
        children.append(_measurement(_TLA, lesion.tla, _GRAM))
        for axis, size in ((_LONG_AXIS, lesion.diameters.long_axis_mm), (_SHORT_AXIS, lesion.diameters.short_axis_mm)):
            children.append(_measurement(axis, size, _MM))
        score, certainty = context.reading.expression_score(lesion), lesion.remarks.certainty
        scores = "" if score is None else f"Expression score {score}", f"PSMA-RADS {certainty}" if certainty else ""
        site = (lesion.site or "").replace("_", " ")
        if remark := ". ".join(filter(None, (site, lesion.place.describe(), *scores, lesion.comment.strip()))):
            children.append(_comment(remark))
    return _container(_GROUP, children, ContentTemplateSequence=_template(1411))
