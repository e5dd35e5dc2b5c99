"""This module reads the uptake times that the cohort's owners used, which they publish apart from the images."""

from http.client import HTTPException
from pathlib import Path
from urllib.request import urlopen

from pydantic import PositiveFloat, TypeAdapter, ValidationError

from mamip.plumbing.errors import Refusal, one_line
from mamip.plumbing.files import write_text
from mamip.plumbing.progress import say

TABLE = "pet_time_since_injection.json"
URL = (
    "https://raw.githubusercontent.com/ClinicalDataScience/tcia-psma-pet-ct-preprocessing/"
    f"377bedacb9d2aea0fdf957669645c9c815572fcf/{TABLE}"
)
_SECONDS_BY_CASE = TypeAdapter(dict[str, PositiveFloat])
_MOST_BYTES, _TIMEOUT_S = 1_000_000, 30


def owners_uptake_seconds(cohort: Path, url: str | None) -> dict[str, float]:
    """Read the table in a cohort's folder, after downloading it if need be. Without it, nothing is compared."""
    path = cohort / TABLE
    if url and not path.exists():
        try:
            with urlopen(url, timeout=_TIMEOUT_S) as response:
                table = _SECONDS_BY_CASE.validate_json(response.read(_MOST_BYTES))
            write_text(path, _SECONDS_BY_CASE.dump_json(table).decode())
        except (OSError, HTTPException, ValidationError) as error:
            say(f"The owners' table of uptake times did not arrive ({one_line(error)[:120]}).", "yellow")
    try:
        return _SECONDS_BY_CASE.validate_json(path.read_bytes()) if path.exists() else {}
    except ValidationError:
        raise Refusal(f"{path} is not the owners' table of uptake times. Remove it, and run this again.") from None
