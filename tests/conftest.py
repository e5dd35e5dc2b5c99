import os
import shutil
import sys
import threading
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import pytest
from hypothesis import settings

from mamip.apps.cli import main
from tests.support.department import SteppedNode

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")
_DATA = Path(os.environ.get("MAMIP_TEST_DATA", Path(__file__).parents[2] / "shared" / "data"))


def _missing(reason):
    (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


@pytest.fixture(scope="session")
def public(tmp_path_factory):
    """Unpacks one of the public archives, once."""
    folder = tmp_path_factory.mktemp("public")

    def unpack(name):
        archive = _DATA / f"{name}.tar.xz"
        if not archive.exists():
            _missing(f"{archive} is absent; MAMIP_TEST_DATA names the folder of public test data")
        if not (folder / name).exists():
            shutil.unpack_archive(archive, folder)
        return folder / name

    return unpack


@pytest.fixture(scope="session")
def tool():
    """The path of a system program."""

    def find(name):
        # This environment's programs come last: pynetdicom installs a storescu of its own.
        beside_python = str(Path(sys.executable).parent)
        here = os.pathsep.join(
            [*(part for part in os.get_exec_path() if part != beside_python), "/usr/sbin", beside_python]
        )
        return shutil.which(name, path=here) or _missing(f"{name} is not installed")

    return find


@dataclass
class Run:
    status: int
    out: str
    err: str


@pytest.fixture
def cli(capsys):
    """Runs the command line in this process, and checks its exit status."""

    def run(*arguments, status=0):
        capsys.readouterr()
        with pytest.raises(SystemExit) as stopped:
            main([str(argument) for argument in arguments])
        result = Run(stopped.value.code, *capsys.readouterr())
        assert result.status == status, result.out + result.err
        return result

    return run


@pytest.fixture(scope="session")
def cohort(tmp_path_factory):
    """Seven simulated pelvic scans with clear lesions and a CT, in nnU-Net's layout."""
    from dataclasses import replace

    from mamip.apps.simulation import simulate_cohort
    from tests.support.scans import QUICK

    folder = tmp_path_factory.mktemp("cohorts") / "pelvis"
    simulate_cohort(
        7, folder, replace(QUICK, coverage_mm=(-70, 70), burdens=("many",), voxels_mm=((5.0, 4.0),)), ct=True
    )
    return folder


@pytest.fixture(scope="session")
def tiny_sam(tmp_path_factory):
    import torch
    from transformers import SamConfig, SamModel

    torch.manual_seed(0)
    vision = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2, "output_channels": 32, "mlp_dim": 32}
    vision |= {
        "image_size": 128,
        "patch_size": 4,
        "window_size": 4,
        "global_attn_indexes": [],
        "num_pos_feats": 16,
        "initializer_range": 0.05,
    }
    prompts = {"hidden_size": 32, "image_size": 128, "patch_size": 4}
    decoder = {"hidden_size": 32, "mlp_dim": 32, "num_attention_heads": 2, "iou_head_hidden_dim": 16}
    folder = tmp_path_factory.mktemp("sam")
    sam = SamModel(SamConfig(vision_config=vision, prompt_encoder_config=prompts, mask_decoder_config=decoder))
    for layer in sam.modules():  # PyTorch's own initialisation lets the picture through an untrained encoder
        if isinstance(layer, torch.nn.Linear | torch.nn.Conv2d | torch.nn.ConvTranspose2d):
            layer.reset_parameters()
    sam.shared_image_embedding.positional_embedding.data.normal_()
    sam.save_pretrained(folder)
    return folder


@pytest.fixture(scope="module")
def playwright():
    from playwright.sync_api import sync_playwright

    with sync_playwright() as started:
        yield started


@pytest.fixture(scope="module")
def browser(playwright, tool):
    return playwright.chromium.launch(executable_path=tool("chromium"))


@pytest.fixture(scope="module")
def firefox(playwright, tool):
    """Debian's own, through WebDriver BiDi."""
    return playwright.firefox.launch(channel="moz-firefox", executable_path=tool("firefox-esr"))


@pytest.fixture
def page(request):
    """In Chromium, or in the browser that the test is parametrised with."""
    from tests.support.browser import new_page

    page, faults = new_page(request.getfixturevalue(getattr(request, "param", "browser")))
    yield page
    page.context.close()
    assert faults == []


@pytest.fixture
def serving():
    """Starts what `mamip open` starts, and returns its address."""
    from mamip.apps.worklist.server import Server
    from mamip.apps.worklist.worklist import Worklist

    servers = []

    def start(out):
        server = Server(Worklist(out))
        servers.append((server, thread := threading.Thread(target=server.run, daemon=True)))
        thread.start()
        return server.url

    yield start
    for server, thread in servers:
        server.stop()
        thread.join(60)


@pytest.fixture
def node(tmp_path):
    with closing(SteppedNode(tmp_path / "out")) as started:
        yield started


def pytest_collection_modifyitems(items):
    """Start with the folders whose few tests take longest, so that neither worker waits for the other at the end."""
    items.sort(key=lambda item: item.path.parent.name not in ("study", "train", "export", "fetch_psma"))
