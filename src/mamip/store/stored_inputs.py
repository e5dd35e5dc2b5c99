"""Gives the scans of a result folder as inputs, so that another model can read them."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from mamip.domain.study import Origin, Study
from mamip.io.inputs import Input
from mamip.io.overrides import Overrides
from mamip.plumbing.errors import Misuse, Refusal
from mamip.plumbing.files import digest, real
from mamip.store.names import FINDINGS
from mamip.store.output import OutputFolder
from mamip.store.state import State


@dataclass(frozen=True, eq=False)
class StoredInput(Input):
    """This is the scan behind a result, with the SUV that its readers saw. Its `root` is the scan's folder."""

    state: State = field(kw_only=True)

    @property
    def patient_id(self) -> str:
        return self.state.findings.source.patient_id

    @property
    def date(self) -> str:
        return self.state.findings.source.date

    def origin(self, overrides: Overrides | None = None) -> Origin:
        return self.state.findings.source.origin()

    def fingerprint(self) -> str:
        source = self.state.findings.source
        return digest(source.voxels, source.ct)

    def load(self, overrides: Overrides | None = None, **how: Any) -> Study:
        if self.refusal:
            raise Refusal(self.refusal)
        if overrides and (figures := list(overrides.figures())):
            raise Refusal(f"a result's scan is in SUV already, so it takes no `{figures[0]}=`. Give the scan itself.")
        return replace(self.state.study(), origin=self.origin())


def with_stored_scans(inputs: list[Input], roots: list[Path], out: Path) -> list[Input]:
    """Put their scans in the place of what was found in the roots that are result folders.

    Results that lie beside scans are those scans' own, and are passed over.
    """
    for root in {real(root): root for root in roots if root.is_dir()}.values():
        within = [item for item in inputs if item.root.is_relative_to(root)]
        has_scans = any(item.file or item.series for item in within) and not (root / FINDINGS).exists()
        if has_scans or not (states := OutputFolder(root).results()):
            continue
        folders = [real(state.scan_folder) for state in states]
        if any(real(out) == folder.parent or real(out).is_relative_to(folder) for folder in folders):
            raise Misuse(f"{root} holds results, which new ones must not replace. Give another folder as `out=`.")
        stored = [StoredInput(state.scan_folder.name, state.scan_folder, state=state) for state in states]
        inputs = [item for item in inputs if item not in within] + stored
    return inputs
