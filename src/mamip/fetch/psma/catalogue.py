"""This module lists the public cohort's studies from the catalogue that `idc-index` holds offline."""

from collections import defaultdict
from dataclasses import dataclass
from datetime import date
from typing import Any

from mamip.datasets.public import case_name, fixed_part
from mamip.io.layouts import Part
from mamip.plumbing.errors import Misuse, Refusal
from mamip.plumbing.files import digest

COLLECTION = "psma_pet_ct_lesions"
_COLUMNS = (
    *("collection_id", "PatientID", "StudyInstanceUID", "StudyDate", "SeriesInstanceUID", "Modality"),
    *("ManufacturerModelName", "license_short_name", "instanceCount", "series_aws_url", "series_size_MB"),
)
_SAMPLED_FIRST: tuple[Part, ...] = ("test", "train", "validation")


@dataclass(frozen=True)
class ListedSeries:
    """This is one series as the catalogue lists it."""

    uid: str
    url: str
    """This S3 address covers all its files, and ends in an asterisk. It changes when the series is revised."""
    file_count: int
    size_bytes: int
    licence: str


@dataclass(frozen=True)
class ListedStudy:
    """This is one study as the catalogue lists it, with its PET, its segmentation and its CT."""

    name: str
    """This is the name of the study's case in autoPET III."""
    patient: str
    scanner: str
    pet: ListedSeries
    seg: ListedSeries
    ct: ListedSeries

    @property
    def part(self) -> Part:
        return fixed_part(self.patient)

    def series(self, ct: bool) -> dict[str, ListedSeries]:
        """Give the series to download, by the names of their folders."""
        return {"seg": self.seg, "pet": self.pet} | ({"ct": self.ct} if ct else {})

    def size_bytes(self, ct: bool) -> int:
        return sum(series.size_bytes for series in self.series(ct).values())


def read_catalogue() -> list[ListedStudy]:
    """List every study that has a PET, a SEG and a CT. No connection is opened."""
    import idc_index_data
    from pyarrow import compute, parquet

    # Batch by batch: the catalogue of the whole archive would take over a gigabyte of memory.
    studies: dict[str, dict[str, dict[str, Any]]] = defaultdict(dict)
    with parquet.ParquetFile(idc_index_data.IDC_INDEX_PARQUET_FILEPATH) as index:
        for batch in index.iter_batches(columns=_COLUMNS):
            for row in batch.filter(compute.field("collection_id") == COLLECTION).to_pylist():
                studies[row["StudyInstanceUID"]][row["Modality"]] = row
    listed = [_study(rows) for rows in studies.values() if rows.keys() >= {"PT", "SEG", "CT"}]
    if not listed:
        raise Refusal(f"the catalogue of idc-index lacks {COLLECTION}. Run: pip install --upgrade idc-index")
    return sorted(listed, key=lambda study: study.name)


def _study(rows: dict[str, dict[str, Any]]) -> ListedStudy:
    pet = rows["PT"]
    name = case_name(pet["PatientID"], date.fromisoformat(str(pet["StudyDate"])))
    series = (_series(rows[modality]) for modality in ("PT", "SEG", "CT"))
    return ListedStudy(name, pet["PatientID"].lower(), pet["ManufacturerModelName"], *series)


def _series(row: dict[str, Any]) -> ListedSeries:
    return ListedSeries(
        uid=row["SeriesInstanceUID"],
        url=row["series_aws_url"],
        file_count=row["instanceCount"],
        size_bytes=round(row["series_size_MB"] * 1e6),
        licence=row["license_short_name"],
    )


def sample(studies: list[ListedStudy], patients: int | None, seed: int) -> list[ListedStudy]:
    """Give all the studies of some patients, drawn from each part in its proportion.

    A larger sample holds every smaller one of the same seed, and three patients are enough to fill the three parts.
    """
    everyone = {study.patient for study in studies}
    if patients is not None and not 1 <= patients <= len(everyone):
        raise Misuse(f"`patients=` must lie between 1 and the cohort's {len(everyone)} patients.")
    ranks: dict[str, tuple[float, int]] = {}
    for turn, part in enumerate(_SAMPLED_FIRST):
        members = sorted((name for name in everyone if fixed_part(name) == part), key=lambda name: digest(seed, name))
        ranks |= {name: (rank / len(members), turn) for rank, name in enumerate(members)}
    chosen = set(sorted(everyone, key=ranks.__getitem__)[:patients])
    return [study for study in studies if study.patient in chosen]
