"""Finds and measures lesions."""

import io
from collections.abc import Callable, Iterable
from dataclasses import fields
from pathlib import Path
from typing import TYPE_CHECKING, Self, Unpack

import numpy as np

from mamip.apps.api.images import ImageLike, read_scan, volume_in_memory
from mamip.apps.batch import Batch
from mamip.detection import pipeline
from mamip.detection.given import reading_of
from mamip.domain import reading as domain
from mamip.domain.recipe import Effort, Lift, Recipe, RecipeName
from mamip.domain.study import Study
from mamip.imaging.image import Image
from mamip.io.ct import with_ct
from mamip.io.masks import Mask, mask_of_volume, read_mask
from mamip.io.overrides import Overrides, SuvOptions
from mamip.io.tree import File
from mamip.io.volume import Volume, header_file, stem
from mamip.models.card import BUNDLED, Model
from mamip.models.registry import architecture, open_model
from mamip.plumbing.errors import Misuse
from mamip.plumbing.files import digest
from mamip.plumbing.workers import Workers
from mamip.store.job import Outcome, save_reading
from mamip.store.output import OutputFolder

if TYPE_CHECKING:
    import PIL.Image


class Reading(domain.Reading):
    """A reading holds a study's lesions. In a notebook, it shows as a picture."""

    @classmethod
    def _of(cls, reading: domain.Reading) -> Self:
        return cls(**{field.name: getattr(reading, field.name) for field in fields(reading)})

    def save(self, out: str | Path, name: str | None = None, *, dicom: bool = True) -> Path:
        """Write every output of `mamip detect`, and return the scan's folder.

        Args:
            out: The output folder. The scan gets a folder in it, and a row in its summary.
            name: Of the scan's folder. By default it follows the input, and is "scan" for an image from memory.
            dicom: For DICOM input, whether to write SEG, SR, RTSTRUCT and pictures.
        """
        origin, output = self.study.origin, OutputFolder(Path(out))
        usual = digest(origin.series_uid)[:12] if origin.series_uid else stem(Path(origin.member or origin.path).name)
        folder = save_reading(output, self, name or usual, dicom)
        output.write_summary()
        return folder.path

    def picture(self) -> "PIL.Image.Image":
        """Draw the MIPs from the front and from the left, with the lesions marked."""
        from mamip.report.picture import overview

        return overview(self)

    def _repr_png_(self) -> bytes:
        self.picture().save(png := io.BytesIO(), "PNG")
        return png.getvalue()


class Pipeline(pipeline.Pipeline):
    """Keeps a model loaded. Call it with a study, a path or an image.

    Args:
        model: As for `detect`.
        recipe: How to read. By default, as the model was tuned.
    """

    def __call__(self, study: "Study | ImageLike", anatomy: str | Path | None = None) -> Reading:
        return Reading._of(super().__call__(read_scan(study), _path(anatomy)))


def _path(path: str | Path | None) -> Path | None:
    return Path(path) if path else None


def _given_ct(study: Study, ct: "ImageLike | None") -> Study:
    if ct is None:
        return study
    volume = volume_in_memory(ct, None)
    return with_ct(study, volume.image if volume else Path(ct))  # type: ignore[arg-type]


def _given_mask(study: Study, mask: ImageLike, structures: str | None) -> Mask:
    if isinstance(mask, np.ndarray) and mask.shape != study.stored_grid.shape:
        raise Misuse(f"the mask has the shape {mask.shape}, and the PET {study.stored_grid.shape}.")
    volume = Volume(Image(mask, study.stored_grid)) if isinstance(mask, np.ndarray) else volume_in_memory(mask, None)
    if volume:
        return mask_of_volume(volume, study.grid, structures)
    return read_mask(Path(mask), study, structures=structures)  # type: ignore[arg-type]


def detect(
    image: "ImageLike | Study",
    model: str | Path | Model | None = None,
    *,
    effort: Effort | None = None,
    min_score: float | None = None,
    recipe: RecipeName | Recipe = "fast",
    views: int | None = None,
    lift: Lift | None = None,
    iterations: int | None = None,
    subsets: int | None = None,
    outline: str | None = None,
    medsam: str | None = None,
    outline_fraction: float | None = None,
    volume_rule: str | None = None,
    proposals: "ImageLike | None" = None,
    proposals_by: str | None = None,
    structures: str | None = None,
    ct: "ImageLike | None" = None,
    anatomy: str | Path | None = None,
    series: str | None = None,
    ras_affine: np.ndarray | None = None,
    **suv: Unpack[SuvOptions],
) -> Reading:
    """Find, outline and measure the lesions in one scan. Nothing is written.

    Args:
        image: What `read_scan` takes or gives.
        model: A model's folder or zip, or the name of a fetched model or of a plug-in. By default, the bundled model.
        effort: Of an nnU-Net model: "full" as its owners run it, "medium" without mirroring, "low" with one fold too.
        min_score: The score from which a candidate is a lesion. By default, the model's own.
        recipe: "fast", "paper" (36 views, OSEM and MedSAM), or a `Recipe`. The settings below replace its own.
        views: The number of MIPs.
        lift: From boxes to 3D: "depth", "backproject" or "osem".
        iterations: Of OSEM.
        subsets: Of OSEM.
        outline: "threshold", "medsam", or a plug-in's outliner.
        medsam: MedSAM's weights: a hub name, a folder, a checkpoint or a fine-tuned model.
        outline_fraction: The outline's share of a lesion's height above its background.
        volume_rule: A published outline rule in place of the default: "suv3", "suv4", "40%", "41%", "50%" or "liver".
        proposals: Another program's mask, as for `measure`. Its lesions are the findings, which nobody has reviewed.
            The bundled model is the second reader, and what it alone finds are candidates.
        proposals_by: That program's name, for the outputs.
        structures: A pattern for the names of the proposals' structures or segments.
        ct: The CT to use, in HU: a volume file, a DICOM folder or zip, or a nibabel or SimpleITK image.
        anatomy: TotalSegmentator's labels of the CT, as its folder or its one file.
        series: As for `read_scan`.
        ras_affine: As for `read_scan`.
        suv: See `SuvOptions`.
    """
    opened = _finding_model(model, proposals is not None, proposals_by)
    chosen = recipe_for(
        opened,
        recipe,
        effort=effort,
        min_score=min_score,
        views=views,
        lift=lift,
        iterations=iterations,
        subsets=subsets,
        outline=outline,
        medsam=medsam,
        outline_fraction=outline_fraction,
        volume_rule=volume_rule,
    )
    study = _given_ct(read_scan(image, series, ras_affine=ras_affine, **suv), ct)
    if proposals is None:
        return Pipeline(opened, chosen)(study, anatomy)
    from mamip.detection.second_reading import SecondReading, second_reading
    from mamip.io.proposals import UNNAMED, MaskFile

    second, program = Pipeline(opened, chosen), proposals_by or UNNAMED
    if isinstance(proposals, str | Path):
        file = MaskFile(header_file(File(Path(proposals))), structures)
        return Reading._of(SecondReading(second, file, program)(study, _path(anatomy)))
    mask = _given_mask(study, proposals, structures)
    return Reading._of(second_reading(second, study, mask, program, _path(anatomy)))


def _finding_model(model: str | Path | Model | None, has_proposals: bool, proposals_by: str | None) -> Model:
    opened = open_model(model)
    if has_proposals and opened.folder != BUNDLED:
        raise Misuse("the second reader of `proposals=` is the bundled model, so leave out `model=`.")
    if proposals_by and not has_proposals:
        raise Misuse("`proposals_by=` names the program that drew the masks of `proposals=`. Give those too.")
    return opened


def recipe_for(model: Model, recipe: RecipeName | Recipe, **choices: object) -> Recipe:
    if recipe == "paper" and not model.card.preprocessing.cubic:
        raise Misuse(
            "`recipe=paper` needs a `model=` that was trained by that recipe. "
            "With other models, choose `lift=osem` and `outline=medsam`."
        )
    if choices.get("effort") and not architecture(model.card.architecture).takes_effort:
        raise Misuse("`effort=` belongs to an nnU-Net model, such as `model=lion`.")
    if isinstance(recipe, Recipe):
        return Recipe.named("fast", **(recipe.model_dump() | {k: v for k, v in choices.items() if v is not None}))
    return Recipe.named(recipe, **choices)


def detect_all(
    inputs: str | Path | Iterable[str | Path],
    out: str | Path,
    *,
    model: str | Path | Model | None = None,
    effort: Effort | None = None,
    recipe: RecipeName | Recipe = "fast",
    min_score: float | None = None,
    volume_rule: str | None = None,
    ct: str | Path | None = None,
    anatomy: str | Path | None = None,
    patients: str | Path | None = None,
    series: str | None = None,
    proposals: str | Path | None = None,
    proposals_by: str | None = None,
    first_read: str | Path | None = None,
    structures: str | None = None,
    dicom: bool = True,
    force: bool = False,
    workers: int = 1,
    scheduler: str | None = None,
    on_outcome: Callable[[Outcome, int], None] | None = None,
    **suv: Unpack[SuvOptions],
) -> list[Outcome]:
    """Read every scan in the inputs into a folder of its own, and return how each went. One that fails stops no other.

    Args:
        inputs: Volume files, DICOM folders or zips, or folders of many scans.
        out: The output folder.
        model: As for `detect`.
        effort: As for `detect`.
        recipe: As for `detect`.
        min_score: As for `detect`.
        volume_rule: As for `detect`.
        ct: The CT of the one scan: a volume file, or a DICOM folder or zip.
        anatomy: As for `detect`, of the one scan.
        patients: A CSV or .xlsx table of the SUV's figures, by patient and date.
        series: As for `read_scan`.
        proposals: As for `detect`: the one scan's mask, or a folder or zip of masks that are named like the scans.
            A SEG or an RTSTRUCT may have any name.
        proposals_by: As for `detect`. By default, the name that a SEG gives, or that of a folder of several masks.
        first_read: A physician's own mask of the one scan, to compare with.
        structures: A pattern for the names of the proposals' or the first read's structures or segments.
        dicom: For DICOM input, whether to write SEG, SR, RTSTRUCT and pictures.
        force: Redo unchanged scans too. A reader's work is never redone.
        workers: Processes on this machine.
        scheduler: The address of a Dask scheduler whose workers share this storage.
        on_outcome: Called with each outcome and the number of scans, as they finish.
        suv: See `SuvOptions`.
    """
    opened = _finding_model(model, bool(proposals), proposals_by)
    batch = Batch(
        [Path(inputs)] if isinstance(inputs, str | Path) else list(map(Path, inputs)),
        Path(out),
        opened,
        recipe_for(opened, recipe, effort=effort, min_score=min_score, volume_rule=volume_rule),
        Overrides(**suv),
        _path(patients),
        series,
        _path(first_read),
        structures,
        dicom,
        force,
        _path(ct),
        _path(anatomy),
        _path(proposals),
        proposals_by,
    )
    return batch.run(Workers(workers, scheduler), on_outcome)


def measure(
    image: "ImageLike | Study",
    mask: ImageLike,
    *,
    structures: str | None = None,
    volume_rule: str | None = None,
    ct: "ImageLike | None" = None,
    anatomy: str | Path | None = None,
    series: str | None = None,
    ras_affine: np.ndarray | None = None,
    **suv: Unpack[SuvOptions],
) -> Reading:
    """Measure a reader's outlines. A lesion's id is its value in the mask; a binary mask's parts are numbered.

    The result counts as reviewed. For a program's mask, use `detect` with `proposals`. A SEG which says that a program
    alone drew it is read that way here too.

    Args:
        image: What `read_scan` takes or gives.
        mask: A NIfTI, MHA, NRRD, SEG or RTSTRUCT file, a nibabel or SimpleITK image, or an array. An array lies on
            the PET's own grid, as `Reading.mask` gives it.
        structures: A pattern for the names of the structures or segments to read.
        volume_rule: As for `detect`. Each outline is then drawn again by it.
        ct: As for `detect`.
        anatomy: As for `detect`.
        series: As for `read_scan`.
        ras_affine: As for `read_scan`.
        suv: See `SuvOptions`.
    """
    recipe = Recipe(volume_rule=volume_rule)
    study = _given_ct(read_scan(image, series, ras_affine=ras_affine, **suv), ct)
    from mamip.io.proposals import drawing_program

    if isinstance(mask, str | Path) and (program := drawing_program(Path(mask))):
        return detect(
            study, recipe=recipe, proposals=mask, proposals_by=program, structures=structures, anatomy=anatomy
        )
    return Reading._of(reading_of(study, _given_mask(study, mask, structures), recipe, _path(anatomy)))
