"""Writes the binary segmentation, with the PET's rows, columns and orientation."""

import numpy as np
from PIL import Image
from pydicom import Dataset
from pydicom.tag import Tag
from pydicom.uid import SegmentationStorage

from mamip.domain.lesion import Lesion
from mamip.imaging.grid import Grid
from mamip.io.dicom_results.codes import place_code, side_code
from mamip.io.dicom_results.context import DIMENSIONS, Context, algorithm_type, colour, instances, plain
from mamip.io.dicom_results.items import Item, attach, code, decimals, item, reference
from mamip.version import __version__

LESION = code("52988006", "SCT", "Lesion")
_SOURCE = code("121322", "DCM", "Source image for image processing operation")
_SEGMENTATION = code("113076", "DCM", "Segmentation")


def segmentation(context: Context) -> Dataset:
    """Segments follow the order of the lesions. Without a lesion, there is one empty segment."""
    study = context.reading.study
    grid = study.stored_grid
    voxels = [grid.nearest_voxels(study.grid.to_world(lesion.region.voxels)) for lesion in context.reading.lesions]
    frames = _frames(voxels)
    ranks = {index: rank for rank, index in enumerate(sorted({index for _, index in frames}), 1)}
    cosines = (grid.affine[:3, :2] / grid.spacing_mm[:2]).T
    (step,) = decimals([abs(np.cross(*cosines) @ grid.affine[:3, 2])])
    measures = item(PixelSpacing=decimals(grid.spacing_mm[1::-1]), SliceThickness=step, SpacingBetweenSlices=step)
    colours = [colour(lesion.id if lesion else 1) for lesion in context.lesions]
    dataset = context.new_object(SegmentationStorage, "SEG", 901)
    attach(
        dataset,
        ImageType=["DERIVED", "PRIMARY"],
        FrameOfReferenceUID=context.attributes["FrameOfReferenceUID"],
        PositionReferenceIndicator="",
        ContentLabel="LESIONS",
        ContentDescription=plain(f"Research use. Trained on {context.reading.model.trained_on or 'nothing'}", 64),
        ImageComments=plain(". ".join(filter(None, (context.reading.mitnm, context.reading.summary()))) + ".", 10240),
        ContentCreatorName="",
        SegmentationType="BINARY",
        SegmentsOverlap="NO",
        LossyImageCompression="01" if context.attributes.get("LossyImageCompression") == "01" else "00",
        SegmentSequence=[
            _segment(context, number, *coloured)
            for number, coloured in enumerate(zip(context.lesions, _cielab(colours)), 1)
        ],
        ReferencedSeriesSequence=[
            item(SeriesInstanceUID=uid, ReferencedInstanceSequence=list(map(reference, images)))
            for uid, images in instances(context.pet).items()
        ],
        DimensionOrganizationSequence=[item(DimensionOrganizationUID=DIMENSIONS)],
        DimensionIndexSequence=[
            item(
                DimensionOrganizationUID=DIMENSIONS,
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
        PerFrameFunctionalGroupsSequence=[
            _groups(context, grid, number, index, ranks[index]) for number, index in frames
        ],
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
    dataset.add_new("PixelData", "OB", _bits(grid, voxels, frames))
    return dataset


def _frames(voxels: list[np.ndarray]) -> list[tuple[int, int]]:
    """Give each frame's segment number and slice."""
    frames = {
        (number, index) for number, indices in enumerate(voxels, 1) for index in np.unique(indices[:, 2]).tolist()
    }
    # dcmqi takes the slice spacing from the two closest frames, so two are always neighbours, even if one is empty.
    number, index = min(frames, default=(1, 0))
    if not any((n, i + 1) in frames for n, i in frames):
        frames |= {(number, index), (number, index - 1 if index else 1)}
    return sorted(frames)


def _bits(grid: Grid, voxels: list[np.ndarray], frames: list[tuple[int, int]]) -> bytes:
    """Frames follow each other without padding, the first pixel in the lowest bit."""
    columns, rows, _ = grid.shape
    packed = np.zeros(-(-len(frames) * rows * columns // 16) * 2, np.uint8)
    places = {frame: place for place, frame in enumerate(frames)}
    for number, indices in enumerate(voxels, 1):
        slices, which = np.unique(indices[:, 2], return_inverse=True)
        frame = np.array([places[number, index] for index in slices.tolist()])[which]
        bit = (frame * rows + indices[:, 1]) * columns + indices[:, 0]
        np.bitwise_or.at(packed, bit // 8, (1 << bit % 8).astype(np.uint8))
    return packed.tobytes()


def _groups(context: Context, grid: Grid, number: int, index: int, rank: int) -> Item:
    source = reference(
        context.pet.slices[index], PurposeOfReferenceCodeSequence=_SOURCE, SpatialLocationsPreserved="YES"
    )
    corner = grid.to_world((0, 0, index))
    return item(
        DerivationImageSequence=[item(SourceImageSequence=[source], DerivationCodeSequence=_SEGMENTATION)],
        FrameContentSequence=[item(DimensionIndexValues=[number, rank])],
        PlanePositionSequence=[item(ImagePositionPatient=decimals(corner))],
        SegmentIdentificationSequence=[item(ReferencedSegmentNumber=number)],
    )


def _cielab(colours: list[tuple[int, ...]]) -> list[list[int]]:
    """Pillow scales L*, a* and b* to 8 bits as DICOM does to 16."""
    bands = Image.fromarray(np.array([colours], np.uint8)).convert("LAB").split()
    return (257 * np.array([list(band.tobytes()) for band in bands]).T).tolist()


def _segment(context: Context, number: int, lesion: Lesion | None, cielab: list[int]) -> Item:
    figures = [f"{lesion.volume_ml:.2f} mL, SUVmax {lesion.suv_max:.1f}. {lesion.place.describe()}."] if lesion else []
    region = lesion and place_code(lesion.place, AnatomicRegionModifierSequence=side_code(lesion.place))
    return item(
        SegmentNumber=number,
        SegmentLabel=context.lesion_name(lesion),
        SegmentDescription=plain(" ".join(figures + context.remarks), 1024),
        SegmentedPropertyCategoryCodeSequence=code("49755003", "SCT", "Morphologically abnormal structure"),
        SegmentedPropertyTypeCodeSequence=LESION,
        AnatomicRegionSequence=region,
        SegmentAlgorithmType=algorithm_type(lesion),
        SegmentAlgorithmName=plain(f"mamip {__version__} {context.reading.model.name}", 64),
        TrackingID=context.lesion_name(lesion),
        TrackingUID=context.tracking_uid(lesion),
        RecommendedDisplayCIELabValue=cielab,
    )
