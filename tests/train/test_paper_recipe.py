"""The paper's own steps, with a tiny SAM in place of MedSAM."""

import itertools
import re

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage
from transformers import SamConfig, SamModel

import mamip
from mamip import Grid, Refusal
from mamip.detection import reconstruct
from mamip.detection.tomography import Projector, osem
from mamip.domain.candidates import Candidates
from mamip.imaging.image import Image
from mamip.imaging.projection import project, upsample
from mamip.imaging.region import Region
from mamip.imaging.views import Boxes, Camera
from mamip.models.card import LiftTuning
from mamip.models.medsam import outliner as medsam
from mamip.models.medsam.weights import load_sam, transformers_name
from mamip.models.registry import open_model
from tests.support import scans


@given(st.integers(2, 12), st.integers(2, 12), st.floats(1, 5), st.integers(1, 9))
def test_the_projectors_are_adjoint(nx, ny, spacing, count):
    projector, rng = Projector(Camera(Grid.aligned((nx, ny, 3), spacing), count)), np.random.default_rng(0)
    views = np.arange(count)
    x, y = rng.random((*projector.shape, 3)), rng.random((count, projector.camera.columns, 3))
    assert np.vdot(projector.forward(x, views), y) == pytest.approx(np.vdot(x, projector.backward(y, views)), rel=1e-5)


@pytest.mark.parametrize("subsets", [1, 4, 5])
def test_osem_recovers_known_cuboids(subsets):
    cuboids = [[(8, 10, 2), (13, 14, 6)], [(30, 22, 9), (41, 35, 17)]]
    truth = np.zeros((51, 45, 21), np.float32)
    scan = Image(truth, Grid.aligned(truth.shape, 3))
    views, boxes = project(scan), []
    for low, high in cuboids:
        truth[tuple(map(slice, low, np.add(high, 1)))] = 1
        x, y, _ = views.camera.project(np.array(list(itertools.product(*zip(low, high)))))
        boxes.append(Boxes(np.arange(36), np.c_[x.min(1), y.min(1), x.max(1) + 1, y.max(1) + 1], np.ones(36)))
    projector = Projector(views.camera)
    np.testing.assert_array_equal(
        osem(projector, projector.forward(truth, np.arange(18)), 60 // subsets, subsets) > 0.5, truth
    )

    tuning = LiftTuning(threshold=0.7, iterations=4, subsets=subsets)
    assert np.isfinite(reconstruct.reconstruct(views.camera, Boxes.join(boxes), tuning, iterate=True).values).all()
    found = reconstruct.osem(scan, views, Boxes.join(boxes), tuning).cuboids
    assert np.abs(np.array(sorted(found.tolist())) - cuboids).max() <= 2
    assert not len(reconstruct.osem(scan, views, Boxes.join([]), tuning))


def test_the_upsampled_grid_is_scipys_cubic_zoom():
    suv = np.random.default_rng(0).uniform(1, 2, (12, 9, 2)).astype(np.float32)
    expected = np.stack(
        [ndimage.zoom(suv[..., k], 8 / 3, order=3, mode="nearest", grid_mode=True) for k in range(2)], 2
    )
    np.testing.assert_allclose(upsample(Image(suv, Grid.aligned(suv.shape, 3.64)), 1.365), expected, atol=1e-4)


def test_each_slice_is_encoded_once(tiny_sam, monkeypatch):
    sam, scan, encoded = medsam.MedSam(str(tiny_sam)), scans.spheres(), []
    embed = medsam.embed
    monkeypatch.setattr(medsam, "embed", lambda *arguments: encoded.append(arguments[2]) or embed(*arguments))
    candidates = Candidates.around(scan.grid, [(10, 10, 10), (30, 30, 12), (50, 20, 11)], 1, 12)
    for region, (low, high) in zip(sam.outline(scan.pet, candidates, Region.empty(scan.grid)), candidates.cuboids):
        voxels = region.voxels
        assert ((voxels >= low - (1, 1, 0)) & (voxels <= np.add(high, (1, 1, 0)))).all()
    assert encoded == list(range(7, 16))


def test_sams_logits_land_on_the_right_voxels():
    pixel = medsam.pixel_size(Grid.aligned((32, 8, 1), (2, 4, 1)))
    logits = torch.zeros(1, 64, 64)
    logits[0, 12:16, 40:42] = 1
    assert (medsam.at_voxels(logits, np.array([[0, 0], [31, 7]]), pixel) > 0.5).nonzero().tolist() == [[20, 3]]


def test_medsams_own_checkpoint_names_are_understood():
    with torch.device("meta"):
        known = SamModel(SamConfig()).state_dict()
    for name in (
        *(
            f"image_encoder.{end}"
            for end in (
                "pos_embed",
                "patch_embed.proj.weight",
                "blocks.11.norm2.bias",
                "blocks.0.attn.rel_pos_h",
                "neck.3.bias",
            )
        ),
        *(
            f"prompt_encoder.{end}"
            for end in (
                "pe_layer.positional_encoding_gaussian_matrix",
                "point_embeddings.3.weight",
                "mask_downscaling.6.bias",
            )
        ),
        *(
            f"mask_decoder.{end}"
            for end in (
                "transformer.norm_final_attn.bias",
                "transformer.layers.1.norm4.bias",
                "output_upscaling.3.bias",
            )
        ),
    ):
        assert transformers_name(name) in known
    ends = [
        transformers_name(f"mask_decoder.output_hypernetworks_mlps.2.layers.{n}.bias").split(".", 3)[3]
        for n in range(3)
    ]
    assert ends == ["proj_in.bias", "layers.0.bias", "proj_out.bias"]


def test_missing_or_partial_weights_give_a_plain_error(tiny_sam, tmp_path, monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    (tmp_path / "config.json").write_bytes((tiny_sam / "config.json").read_bytes())
    (tmp_path / "model.safetensors").write_bytes((tiny_sam / "model.safetensors").read_bytes()[:9000])
    for source in ("mamip/absent", tmp_path, tmp_path / "model.safetensors"):
        with pytest.raises(Refusal, match=r"cannot be loaded|cut off"):
            load_sam(str(source))


def test_the_whole_recipe(cli, cohort, tiny_sam, tmp_path):
    cli(
        "train",
        cohort,
        "-o",
        tmp_path / "sam",
        "--arch",
        "medsam",
        "--from",
        tiny_sam,
        *["--epochs", "3", "--steps", "45", "--batch", "2", "--learning-rate", "5e-3"],
    )
    figures = open_model(tmp_path / "sam").card.validation
    assert figures["after"]["lesion_dice"] > figures["before"]["lesion_dice"] + 0.05
    first, tuned = (load_sam(str(folder)).state_dict() for folder in (tiny_sam, tmp_path / "sam"))
    assert {name.split(".")[0] for name in first if not torch.equal(first[name], tuned[name])} == {"mask_decoder"}

    cli(
        "train",
        cohort,
        "-o",
        tmp_path / "m",
        "--recipe",
        "paper",
        "--size",
        "tiny",
        "--epochs",
        2,
        "--steps",
        60,
        "--batch",
        4,
    )
    card = open_model(tmp_path / "m").card
    assert (card.architecture, card.preprocessing.pixel_mm, card.preprocessing.cubic) == ("freeanchor", 1.365, True)
    image = cohort / "imagesTr/sim_0000_0000.nii.gz"
    assert "--model" in cli("detect", image, "-o", tmp_path, "--recipe", "paper", status=2).err
    cli("detect", image, "-o", tmp_path, "--recipe", "paper", "--model", tmp_path / "m", "--medsam", tmp_path / "sam")
    settings = scans.findings_in(tmp_path / "sim_0000_0000")["settings"]
    assert (settings["lift"], settings["outline"], settings["views"]) == ("osem", "medsam", 36)

    study, tuned = mamip.read_scan(image), str(tmp_path / "sam")
    pipeline = mamip.Pipeline(recipe=mamip.Recipe(outline="medsam", medsam=tuned))
    reading, candidates = pipeline(study), pipeline.finder.find(study).calibrated(pipeline.tuning).candidates
    found = candidates[candidates.score >= pipeline.recipe.min_score]
    drawn = medsam.MedSam(tuned).outline(study.pet, found, Region.empty(study.grid))
    named = re.findall(r"\d+", "".join(text for text in reading.warnings if "drew nothing" in text))
    by_medsam = [lesion.id for lesion in reading.lesions if lesion.region in drawn]
    assert by_medsam and by_medsam == [lesion.id for lesion in reading.lesions if str(lesion.id) not in named]
