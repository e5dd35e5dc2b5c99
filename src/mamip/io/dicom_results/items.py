"""Short ways to write the sequence items that every object needs."""

from collections.abc import Iterable
from typing import Any

from pydicom import Dataset

from mamip.domain.study import SliceId


def item(**attributes: Any) -> Dataset:
    """None leaves an attribute out."""
    dataset = Dataset()
    attach(dataset, **attributes)
    return dataset


def attach(dataset: Dataset, **attributes: Any) -> None:
    for keyword, value in attributes.items():
        if value is not None:
            setattr(dataset, keyword, value)


def code(value: str, scheme: str, meaning: str) -> list[Dataset]:
    return [item(CodeValue=value, CodingSchemeDesignator=scheme, CodeMeaning=meaning)]


def reference(own: SliceId, **more: Any) -> Dataset:
    uids = {"ReferencedSOPClassUID": own.sop_class, "ReferencedSOPInstanceUID": own.sop_instance}
    return item(**uids, ReferencedFrameNumber=own.frame, **more)


def decimals(values: Iterable[float]) -> list[str]:
    """Within the 16 characters that a decimal string may have."""
    return [f"{value + 0.0:.9g}" for value in values]
