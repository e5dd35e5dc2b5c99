"""`mamip fetch psma` downloads, checks and converts the public cohort, study by study."""

import os
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from dataclasses import dataclass
from pathlib import Path

from mamip.datasets.public import fixed_part, public_patient
from mamip.datasets.split import PARTS
from mamip.fetch.psma import bucket, uptake_times
from mamip.fetch.psma.catalogue import ListedStudy, read_catalogue, sample
from mamip.fetch.psma.conversion import convert
from mamip.fetch.psma.folder import CREDIT, DOI, STUDIES, CohortFolder
from mamip.fetch.terms import Confirm, Offer, agree, byte_progress, require_space
from mamip.plumbing.errors import Refusal, one_line, require_extra
from mamip.plumbing.progress import say, track

_RESUME = "Run the same command again to go on."
_MOST_FAILED_TRANSFERS = 3
"""After this many failed downloads in a row, the fault lies with the connection and not with the studies."""
_SAME_SUV_WITHIN = 0.02
_CT_SHARE = 0.5
"""On the PET's grid, a CT takes up to this share of the PET's DICOM. The PET itself takes no more than its DICOM."""


@dataclass(frozen=True)
class Fetched:
    """This is the outcome of fetching the cohort."""

    folder: Path
    ready: list[str]
    """The cohort now has these cases, including those of earlier runs."""
    failed: dict[str, str]
    """This gives the reason for each case that was asked for and failed."""


def fetch_psma(
    out: str | Path, patients: int | None = None, *, ct: bool = False, seed: int = 0, confirm: Confirm | None = None
) -> Fetched:
    """Download the public PSMA cohort, ready for `train`, `evaluate` and `benchmark`. The same call resumes.

    Args:
        out: An empty folder, or that of an earlier call.
        patients: The number of patients in a sample. By default, every patient is taken.
        ct: Whether to download the CTs too.
        seed: The random seed of the sample. A patient's part of the split does not depend on it.
        confirm: A function that says whether to go on, once the size and the licence are shown.
    """
    require_extra("fetch", "The public cohort", "idc_index")
    folder = CohortFolder(Path(out))
    folder.refuse_another()
    studies = sample(read_catalogue(), patients, seed)
    missing = [study for study in track(studies, "Checking what is there") if not folder.has(study, ct)]
    missing.sort(key=folder.has_failed)  # so that studies which always fail never stand in the way of the others
    if mirror := os.environ.get(bucket.MIRROR):
        say(f"The files come from {mirror}, which {bucket.MIRROR} names.")
    agree(offer(studies, missing, ct), folder.path, confirm)
    with folder.locked():
        owners_uptake_s = uptake_times.owners_uptake_seconds(folder.path, None if mirror else uptake_times.URL)
        try:
            folder.describe(missing)
            try:
                failed = _fetch(missing, folder, ct, owners_uptake_s)
            finally:
                folder.describe()
                folder.write_table(owners_uptake_s)
        except OSError as error:
            raise Refusal(f"{folder.path} cannot be written to ({one_line(error)}). {_RESUME}") from error
    _say_outcome(folder, failed, owners_uptake_s)
    return Fetched(folder.path, [record.case for record in folder.records() if record.checksums], failed)


def offer(studies: list[ListedStudy], missing: list[ListedStudy], ct: bool) -> Offer:
    """Say what will be downloaded. The disk holds the DICOM of only two studies at a time."""
    patients = len({study.patient for study in studies})
    licences = sorted({series.licence for study in studies for series in study.series(ct).values()})
    sizes = sorted(study.size_bytes(ct) for study in missing)
    return Offer(
        f"{CREDIT}: {len(studies)} studies of {patients} patients, {'with' if ct else 'without'} their CTs",
        " and ".join(licences),
        DOI,
        size_bytes=sum(study.size_bytes(ct) for study in studies),
        missing_bytes=sum(sizes),
        disk_bytes=sum(_converted_bytes(study, ct) for study in missing) + sum(sizes[-2:]),
    )


def _converted_bytes(study: ListedStudy, ct: bool) -> int:
    return round(study.pet.size_bytes * (1 + _CT_SHARE if ct else 1))


class _NoRoom(Refusal):
    """The disk has filled up since the run began."""


def _fetch(
    studies: list[ListedStudy], folder: CohortFolder, ct: bool, owners_uptake_s: dict[str, float]
) -> dict[str, str]:
    """Bring each study, and return why some were left out."""
    failed, failed_transfers = {}, 0
    with byte_progress("Fetching", sum(study.size_bytes(ct) for study in studies)) as advance:
        for number, (study, download) in enumerate(_downloads(studies, folder, ct), 1):
            try:
                download.result()
                failed_transfers = 0
                record = folder.add(study, convert(study, folder.downloads(study), ct, owners_uptake_s.get(study.name)))
                say(" ".join((f"{number}/{len(studies)} {study.name}: ready.", *record.notes)))
            except _NoRoom:
                raise
            except Refusal as error:
                failed[study.name] = str(error)
                folder.note_failure(study, str(error))
                say(f"{number}/{len(studies)} {study.name} failed: {error}", "yellow")
                failed_transfers += isinstance(error, bucket.TransferFailed)
                if failed_transfers == _MOST_FAILED_TRANSFERS:
                    raise Refusal(
                        f"{failed_transfers} downloads in a row failed. Check the disk, and the connection to "
                        f"{bucket.endpoint()}. {_RESUME}"
                    ) from error
            advance(study.size_bytes(ct))
    return failed


def _downloads(
    studies: list[ListedStudy], folder: CohortFolder, ct: bool
) -> Iterator[tuple[ListedStudy, Future[None]]]:
    """Yield each study with its finished download, while the next one's runs."""
    with ThreadPoolExecutor(1) as ahead:
        running = [ahead.submit(_download, study, folder, ct) for study in studies[:1]]
        for number, study in enumerate(studies, 1):
            wait(running)
            finished = running.pop()
            running += [ahead.submit(_download, following, folder, ct) for following in studies[number : number + 1]]
            yield study, finished


def _download(study: ListedStudy, folder: CohortFolder, ct: bool) -> None:
    try:
        require_space(folder.path, study.size_bytes(ct) + _converted_bytes(study, ct))
    except Refusal as error:
        raise _NoRoom(f"{error} What has arrived is kept. {_RESUME}") from error
    for name, series in study.series(ct).items():
        bucket.download(series, folder.downloads(study) / name)


def _say_outcome(folder: CohortFolder, failed: dict[str, str], owners_uptake_s: dict[str, float]) -> None:
    ready = [record for record in folder.records() if record.checksums]
    parts = Counter(map(fixed_part, {public_patient(record.case) for record in ready}))
    split = ", ".join(f"{parts[part]} {part}" for part in PARTS)
    say(f"{folder.path} has {len(ready)} studies. Its patients: {split}. {folder.path / STUDIES} lists each study.")
    ratios = [ratio for record in ready if (ratio := record.owners_suv_ratio(owners_uptake_s.get(record.case)))]
    if differing := [ratio for ratio in ratios if abs(ratio - 1) > _SAME_SUV_WITHIN]:
        say(
            f"In {len(differing)} of {len(ratios)} studies, the owners' uptake time is not the headers': autoPET's "
            f"SUVs are {min(differing):.2f} to {max(differing):.2f} times these, which go by the headers.",
            "yellow",
        )
    elif ratios:
        say(f"In all {len(ratios)} studies that were compared, the headers' uptake time agrees with the owners'.")
    elif ready:
        say(f"No uptake time was compared with the owners'. Their table is {uptake_times.URL}", "yellow")
    if failed:
        say(f"{len(failed)} studies failed, as said above. The same command tries them again.", "yellow")
