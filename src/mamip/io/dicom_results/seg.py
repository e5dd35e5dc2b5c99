"""The binary segmentation, on the PET's own rows, columns and orientation."""

import numpy as np
from PIL import Image
from pydicom import Dataset
from pydicom.tag import Tag
from pydicom.uid import SegmentationStorage

from mamip.io.dicom_results.context import Context, colour, lesion_name, plain
from mamip.io.dicom_results.items import attach, code, decimals, item, reference
from mamip.store.findings import Lesion
from mamip.version import __version__

LESION = code("52988006", "SCT", "Lesion")


def segmentation(context: Context) -> Dataset:
    """Segments follow the order of the lesions. Without a lesion, there is one empty segment."""
    grid, source = context.result.scan.stored_grid, context.sources[0]
    frames = _frames(context)
    ranks = {index: rank for rank, index in enumerate(sorted({index for _, index in frames}), 1)}
    cosines = (grid.affine[:3, :2] / grid.spacing_mm[:2]).T
    (step,) = decimals([abs(np.cross(*cosines) @ grid.affine[:3, 2])])
    measures = item(PixelSpacing=decimals(grid.spacing_mm[1::-1]), SliceThickness=step, SpacingBetweenSlices=step)
    organisation = context.uid("dimensions")
    dataset = context.new_object(SegmentationStorage, "SEG", 901)
    attach(
        dataset,
        ImageType=("DERIVED", "PRIMARY"),
        FrameOfReferenceUID=source.FrameOfReferenceUID,
        PositionReferenceIndicator="",
        ContentLabel="LESIONS",
        ContentDescription=plain(f"Research use. Trained on {context.findings.model.trained_on}", 64),
        ContentCreatorName="",
        SegmentationType="BINARY",
        SegmentsOverlap="NO",
        LossyImageCompression="01" if source.get("LossyImageCompression") == "01" else "00",
        SegmentSequence=[_segment(context, number, lesion) for number, lesion in enumerate(context.lesions, 1)],
        ReferencedSeriesSequence=[
            item(
                SeriesInstanceUID=source.SeriesInstanceUID,
                ReferencedInstanceSequence=list(map(reference, context.sources)),
            )
        ],
        DimensionOrganizationSequence=[item(DimensionOrganizationUID=organisation)],
        DimensionIndexSequence=[
            item(
                DimensionOrganizationUID=organisation,
                DimensionIndexPointer=Tag(index),
                FunctionalGroupPointer=Tag(group),
            )
            for index, group in (
                ("ReferencedSegmentNumber", "SegmentIdentificationSequence"),
                ("ImagePositionPatient", "PlanePositionSequence"),
            )
        ],
        SharedFunctionalGroupsSequence=[
            item(
                PixelMeasuresSequence=[measures],
                PlaneOrientationSequence=[item(ImageOrientationPatient=decimals(cosines.ravel()))],
            )
        ],
        PerFrameFunctionalGroupsSequence=[_groups(context, number, index, ranks[index]) for number, index in frames],
        NumberOfFrames=len(frames),
        Columns=grid.shape[0],
        Rows=grid.shape[1],
        SamplesPerPixel=1,
        PhotometricInterpretation="MONOCHROME2",
        PixelRepresentation=0,
        BitsAllocated=1,
        BitsStored=1,
        HighBit=0,
    )
    dataset.add_new("PixelData", "OB", _bits(context, frames))
    return dataset


def _frames(context: Context) -> list[tuple[int, int]]:
    """Each frame's segment number and slice."""
    frames = {
        (number, index)
        for number, lesion in enumerate(context.result.lesions, 1)
        for index in range(context.windows[lesion.id - 1][2].start, context.windows[lesion.id - 1][2].stop)
    }
    # dcmqi takes the slice spacing from the two closest frames, so two are always neighbours, even if one is empty.
    number, index = min(frames, default=(1, 0))
    if not any((n, i + 1) in frames for n, i in frames):
        frames |= {(number, index), (number, index - 1 if index else 1)}
    return sorted(frames)


def _bits(context: Context, frames: list[tuple[int, int]]) -> bytes:
    """Frames follow each other without padding, so eight of them always fill whole bytes."""
    ids = [lesion.id for lesion in context.result.lesions] or [1]
    chunks = (
        [ids[number - 1] == context.mask[..., index].T for number, index in frames[start : start + 8]]
        for start in range(0, len(frames), 8)
    )
    packed = b"".join(np.packbits(chunk, bitorder="little").tobytes() for chunk in chunks)
    return packed + bytes(len(packed) % 2)


def _groups(context: Context, number: int, index: int, rank: int) -> bytes:
    header, frame = context.slices[index]
    purpose = code("121322", "DCM", "Source image for image processing operation")
    source = reference(
        header, ReferencedFrameNumber=frame, PurposeOfReferenceCodeSequence=purpose, SpatialLocationsPreserved="YES"
    )
    corner = context.grid.to_world((0, 0, index))
    return item(
        DerivationImageSequence=[
            item(SourceImageSequence=[source], DerivationCodeSequence=code("113076", "DCM", "Segmentation"))
        ],
        FrameContentSequence=[item(DimensionIndexValues=(number, rank))],
        PlanePositionSequence=[item(ImagePositionPatient=decimals(corner))],
        SegmentIdentificationSequence=[item(ReferencedSegmentNumber=number)],
    )


def _cielab(rgb: tuple[int, ...]) -> tuple[int, ...]:
    """Pillow scales L*, a* and b* to 8 bits as DICOM does to 16."""
    return tuple(257 * band.tobytes()[0] for band in Image.new("RGB", (1, 1), rgb).convert("LAB").split())


def _segment(context: Context, number: int, lesion: Lesion | None) -> bytes:
    figures = [f"{lesion.volume_ml:.2f} mL, SUVmax {lesion.suv_max:.1f}."] if lesion else []
    return item(
        SegmentNumber=number,
        SegmentLabel=lesion_name(lesion),
        SegmentDescription=plain(" ".join(figures + context.remarks()), 1024),
        SegmentedPropertyCategoryCodeSequence=code("49755003", "SCT", "Morphologically abnormal structure"),
        SegmentedPropertyTypeCodeSequence=LESION,
        SegmentAlgorithmType="SEMIAUTOMATIC" if lesion and lesion.origin != "model" else "AUTOMATIC",
        SegmentAlgorithmName=plain(f"mamip {__version__} {context.findings.model.name}", 64),
        TrackingID=lesion_name(lesion),
        TrackingUID=context.tracking_uid(lesion),
        RecommendedDisplayCIELabValue=_cielab(colour(lesion.id if lesion else 1)),
    )
