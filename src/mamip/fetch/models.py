"""This module downloads a published model's files as they are. Nothing is unpacked, and nothing is run."""

import shutil
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock, Timeout
from pydantic import BaseModel, ValidationError

from mamip.fetch.download import Asset, download, read_listing
from mamip.fetch.terms import Confirm, Offer, agree, byte_progress
from mamip.models.nnunet.folder import TrainedFolder
from mamip.models.published import PUBLISHED, RECEIPT, Published
from mamip.plumbing.errors import Refusal, first_problem
from mamip.plumbing.files import digest, write_text

_PARTIAL = ".partial"


@dataclass(frozen=True)
class Release:
    """A release names some files on GitHub, which lists each one's size and, for newer ones, its checksum."""

    listing: str
    files: tuple[str, ...]

    def assets(self) -> list[Asset]:
        listing = read_listing(self.listing)
        try:
            assets = [
                Asset(name=row["name"], url=row["browser_download_url"], size=row["size"], checksum=row.get("digest"))
                for row in listing["assets"]
                if row["name"] in self.files
            ]
        except (LookupError, TypeError, ValidationError):
            raise Refusal(f"{self.listing} does not list its files as it used to. Download them by hand.") from None
        if lacking := sorted({*self.files} - {asset.name for asset in assets}):
            raise Refusal(f"{self.listing} no longer lists {lacking[0]}. Download the model's files by hand.")
        return assets


SOURCES: dict[str, Release | Asset] = {
    "lion": Release(
        "https://api.github.com/repos/ENHANCE-PET/LION/releases/tags/lionz-v.1.0.0",
        ("clin_pt_psma_2046_25112025.zip",),
    ),
    "lesiontracer": Asset(
        name="autoPET-3-LesionTracer.zip",
        url="https://zenodo.org/records/14007247/files/autoPET-3-LesionTracer.zip?download=1",
        size=3_808_128_600,
        checksum="md5:566016409b0bd14770c0b57c1f2873f1",
    ),
    "psmasegmentator": Release(
        "https://api.github.com/repos/UWA-Medical-Physics-Research-Group/PSMASegmentator/releases/latest",
        ("dataset.json", "plans.json", *(f"fold_{fold}.zip" for fold in range(5))),
    ),
}


class Receipt(BaseModel):
    """A receipt says which model a folder holds, under which licence, and where its files came from."""

    model: str
    licence: str
    files: list[Asset]


def fetch_model(name: str, out: Path | None = None, confirm: Confirm | None = None) -> Path:
    """Download what is missing or damaged of a published model, and return its folder.

    A model that was fetched before stays the release that it was, so that a patient's scans are read alike.
    """
    published, source = PUBLISHED[name], SOURCES[name]
    folder = out or published.folder
    assets = _earlier_assets(folder, name) or (source.assets() if isinstance(source, Release) else [source])
    missing = {
        asset.name: (asset, folder / _PARTIAL / digest(asset))
        for asset in assets
        if not asset.is_in(folder / asset.name)
    }
    size = sum(asset.size for asset in assets)
    left = sum(max(asset.size - _size(path), 0) for asset, path in missing.values())
    agree(Offer(published.title, published.licence, published.page, size, left), folder, confirm)
    if not missing and (folder / RECEIPT).exists():
        return folder
    (folder / _PARTIAL).mkdir(parents=True, exist_ok=True)
    try:
        with FileLock(folder / ".lock", timeout=0), byte_progress(name, size, size - left) as advance:
            for asset, path in missing.values():
                download(asset, path, advance)
            for asset, path in missing.values():  # only now, so that a part of the folds never passes for the model
                path.replace(folder / asset.name)
            _accept(folder, published, assets)
    except Timeout:
        raise Refusal(f"another mamip is fetching into {folder}. Wait for it.") from None
    return folder


def _size(path: Path) -> int:
    return path.stat().st_size if path.exists() else 0


def _earlier_assets(folder: Path, name: str) -> list[Asset]:
    """List what was fetched into the folder before. A folder that holds anything else is refused."""
    if (folder / RECEIPT).exists():
        try:
            receipt = Receipt.model_validate_json((folder / RECEIPT).read_bytes())
        except ValidationError as error:
            raise Refusal(f"{folder / RECEIPT} is damaged ({first_problem(error)}). Remove the folder.") from None
        if receipt.model != name:
            raise Refusal(f"{folder} holds {receipt.model}. Choose another folder.")
        return receipt.files
    if not (folder / _PARTIAL).exists() and any(folder.glob("[!.]*")):
        raise Refusal(f"{folder} holds other files. Choose an empty folder.")
    return []


def _accept(folder: Path, published: Published, assets: list[Asset]) -> None:
    trained = TrainedFolder.find(folder)
    if not trained or len(trained.folds) < published.folds:
        raise Refusal(f"what arrived in {folder} is not the nnU-Net model that {published.name} used to be.")
    receipt = Receipt(model=published.name, licence=published.licence, files=assets)
    write_text(folder / RECEIPT, receipt.model_dump_json(indent=2) + "\n")
    shutil.rmtree(folder / _PARTIAL)
