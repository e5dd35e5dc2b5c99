"""This module gives each lesion a track, which it keeps from scan to scan."""

from collections.abc import Collection, Mapping
from typing import NamedTuple

from mamip.domain.comparison import Link
from mamip.export.rows import Row

Lesions = Mapping[int, Row]
"""These are a scan's rows of lesions.csv, by the lesion's id."""


class Linked(NamedTuple):
    """These are an earlier scan's lesions, with their links to those of a later one."""

    lesions: Lesions
    links: Collection[Link]


def set_tracks(scan: str, lesions: Lesions, before: Linked | None, farther: list[Linked]) -> None:
    """Write the tracks into a scan's rows. No two of its lesions have the same.

    A lesion without a partner in the scan before takes up a track of a farther scan, if that scan before lacked it.
    """
    if before:
        _inherit(lesions, before, ended=())
        held = {row["track"] for row in lesions.values() if "track" in row}
        for first, second in sorted(before.links):
            track, row = before.lesions[first]["track"], lesions[second]
            if "track" not in row:
                row.setdefault("split_from", track)
            if track not in held:
                row["merged_tracks"] = f"{row.get('merged_tracks', '')} {track}".strip()
        alone = lesions.keys() - {second for _, second in before.links}
        for earlier in farther:
            ended = {row["track"] for row in before.lesions.values()}
            _inherit(lesions, earlier._replace(links=[link for link in earlier.links if link[1] in alone]), ended)
    for number, row in lesions.items():
        row.setdefault("track", f"T{scan[1:]}-{number}")


def _inherit(lesions: Lesions, earlier: Linked, ended: Collection[str]) -> None:
    """Pass each track on to one lesion. The largest lesions go first."""

    def size(link: Link) -> tuple[float, float, Link]:
        return earlier.lesions[link[0]]["volume_ml"], lesions[link[1]]["volume_ml"], link

    taken = {*ended, *(row["track"] for row in lesions.values() if "track" in row)}
    for first, second in sorted(earlier.links, key=size, reverse=True):
        if "track" not in lesions[second] and (track := earlier.lesions[first]["track"]) not in taken:
            lesions[second]["track"] = track
            taken.add(track)
