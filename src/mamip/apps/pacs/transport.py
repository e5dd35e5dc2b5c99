"""Holds what DIMSE and DICOMweb have in common, so that the rest is written once for both."""

import logging
import threading
import warnings
from collections.abc import Callable, Generator, Iterable, Mapping
from contextlib import AbstractContextManager
from typing import Literal, NamedTuple, Protocol

from pydicom import Dataset, uid

from mamip.plumbing.errors import Refusal

Level = Literal["STUDY", "SERIES", "IMAGE"]
Store = Callable[[Dataset], str]
"""This sends one object, and gives the reason if the PACS refuses it. The reason is empty if the PACS has it."""
UNCOMPRESSED = (uid.ExplicitVRLittleEndian, uid.ImplicitVRLittleEndian)
LOSSLESS = (uid.RLELossless, uid.JPEGLosslessSV1, uid.JPEGLossless, uid.JPEGLSLossless, uid.JPEG2000Lossless)
LOSSY = (uid.JPEG2000, uid.JPEGLSNearLossless, uid.JPEGBaseline8Bit)
"""JPEG Extended is not among them, since its 12-bit form cannot be decoded."""
READABLE_SYNTAXES = (*UNCOMPRESSED, uid.ExplicitVRBigEndian, *LOSSLESS, *LOSSY)
"""They stand in the order of preference, so that a lossy one is taken only from a sender that has no other."""
VOLUME_CLASSES = (
    uid.PositronEmissionTomographyImageStorage,
    uid.EnhancedPETImageStorage,
    uid.LegacyConvertedEnhancedPETImageStorage,
    uid.CTImageStorage,
    uid.EnhancedCTImageStorage,
    uid.LegacyConvertedEnhancedCTImageStorage,
)
ALREADY_STORED = 0x0111
"""This is the status of an object that the PACS has already, as when a kill cut off its answer to the first try."""


class PacsError(Refusal):
    """The PACS has not done what was asked. The message holds no password, and nothing about a patient."""


class Unreachable(PacsError):
    """The PACS is down, silent or does not let mamip in, so that other requests would fail as well."""


class BrokenOff(Unreachable):
    """The PACS has ended the connection without an answer. Some do that to any request which they do not support."""


class PartialAnswer(PacsError):
    """The PACS says that it has left out some of the matches or the images."""


class Cancelled(Exception):
    """The caller has called the work off."""


class Selection(NamedTuple):
    """This names a series, or one image of it, by their UIDs."""

    study: str
    series: str
    image: str = ""


class Transport(Protocol):
    """Each call makes a connection of its own, so threads may share one transport."""

    def find(
        self, level: Level, keys: Mapping[str, str], wanted: Iterable[str], cancel: threading.Event
    ) -> Generator[Dataset, None, None]:
        """Yield the matches as they come, with the `wanted` attributes. Closing the generator ends the search."""

    def fetch(self, selection: Selection, receive: Callable[[bytes], None], cancel: threading.Event) -> None:
        """Hand each image that comes to `receive`, as the content of a DICOM file."""

    def storing(self, sop_classes: Iterable[str]) -> AbstractContextManager[Store]:
        """Give the function that sends objects of these classes, once the PACS has answered."""


def is_outage(error: PacsError) -> bool:
    """Say whether an error says that the PACS is out of reach, and not merely that it lacks what was asked for."""
    return isinstance(error, Unreachable) and not isinstance(error, BrokenOff)


def silence_libraries() -> None:
    """Keep the libraries' own messages out of every log, since they quote queries and headers."""
    for name in ("pynetdicom", "pydicom", "dicomweb_client", "urllib3"):
        logging.getLogger(name).setLevel(logging.CRITICAL + 1)
    warnings.filterwarnings("ignore", module="pydicom|dicomweb_client")
