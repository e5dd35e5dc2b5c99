"""`mamip review`: applies a reader's decisions to the model's first answer."""

import shutil
from pathlib import Path

import numpy as np
from pydantic import ValidationError

from mamip.detection.outline import outline
from mamip.domain.measurements import measure
from mamip.domain.reading import Result
from mamip.domain.study import Scan
from mamip.imaging.peaks import settle
from mamip.imaging.projection import project
from mamip.imaging.views import Candidates
from mamip.plumbing.errors import Refusal, first_problem
from mamip.plumbing.files import digest, replacing, write_text
from mamip.store import summary
from mamip.store.decisions import Decisions
from mamip.store.findings import Findings, Totals
from mamip.store.folder import write_scan
from mamip.store.results import FINDINGS, FIRST_ANSWER, read_findings, read_outlines, read_source

_CLICK_REACH_MM = 9.0
_LARGEST_ADDED_MM = 80.0


def review(folder: str | Path, decisions: str | Path, scan: str | Path | None = None) -> Findings:
    """Rewrite a scan folder's outputs. `scan` says where the input is now, if it has moved."""
    folder = Path(folder).resolve()
    given = _read_decisions(Path(decisions))
    read_findings(folder / (FIRST_ANSWER if (folder / FIRST_ANSWER).exists() else FINDINGS))
    with summary.lock(folder):
        first = read_findings(folder / (FIRST_ANSWER if (folder / FIRST_ANSWER).exists() else FINDINGS))
        if given.scan != first.source.voxels:
            raise Refusal(f"{decisions} was made for another scan than the one in {folder}.")
        if given.run != first.run:
            raise Refusal(
                f"{decisions} was made for another run of this scan, with another model or other settings. "
                "Review this run's report.html."
            )
        if not scan and (folder / FINDINGS).exists():
            first.source.path = read_findings(folder / FINDINGS).source.path
        item, image = read_source(first, Path(scan) if scan else None)
        outlines = read_outlines(folder)
        findings = apply_decisions(first, given, image, outlines)
        findings.source.path = str(item.root.resolve())
        _keep(folder, given)
        views = project(image, findings.settings.views or 36)
        findings = write_scan(Result(findings, image, views, outlines), folder, item, (folder / "dicom").exists())
    summary.write_summary(folder.parent)
    return findings


def _read_decisions(path: Path) -> Decisions:
    try:
        return Decisions.model_validate_json(path.read_text(encoding="utf-8-sig"))
    except (OSError, UnicodeError) as error:
        raise Refusal(f"{path} cannot be read: {error}.") from None
    except ValidationError as error:
        raise Refusal(f"{path} is not a decisions file that a report saved ({first_problem(error)}).") from None


def _keep(folder: Path, decisions: Decisions) -> None:
    """Keep the model's first answer, these decisions, and any earlier ones."""
    if not (folder / FIRST_ANSWER).exists():
        for name in ("lesions.nii.gz", FINDINGS):
            with replacing(folder / f"model-{name}") as partial:
                shutil.copyfile(folder / name, partial)
    path, text = folder / "decisions.json", decisions.model_dump_json(indent=2)
    if path.exists() and path.read_bytes() != text.encode():
        shutil.copyfile(path, folder / f"decisions-earlier-{digest(path.read_bytes())[:8]}.json")
    write_text(path, text)


def apply_decisions(first: Findings, given: Decisions, scan: Scan, outlines: dict[int, np.ndarray]) -> Findings:
    """The reviewed findings. The outlines of added lesions are put into `outlines`."""
    findings = first.model_copy(deep=True)
    others = [*findings.candidates, *(findings.first_read_only or [])]
    known = {lesion.id: lesion for lesion in (*findings.lesions, *others)}
    if len({decision.id for decision in given.decisions}) < len(given.decisions):
        raise Refusal("the decisions name one finding twice. Save them from the report again.")
    for decision in given.decisions:
        if decision.id not in known:
            raise Refusal(f"the decisions name finding {decision.id}, which this run does not have.")
        lesion = known[decision.id]
        lesion.decision, lesion.site, lesion.comment = decision.decision, decision.site, decision.comment
    findings.rejected = [lesion for lesion in findings.lesions if lesion.decision == "rejected"]
    findings.lesions = [lesion for lesion in findings.lesions if lesion.decision != "rejected"]
    findings.lesions += [lesion for lesion in others if lesion.decision == "accepted"]
    findings.candidates = [lesion for lesion in findings.candidates if lesion.decision != "accepted"]
    if findings.first_read_only:
        findings.first_read_only = [lesion for lesion in findings.first_read_only if lesion.decision != "accepted"]
    for addition in given.added:
        taken = np.concatenate([np.empty(0, int), *(outlines[lesion.id] for lesion in findings.lesions)])
        place = ", ".join(f"{mm:.0f}" for mm in addition.point_mm.as_tuple())
        voxel = np.rint(scan.grid.to_index(addition.point_mm.as_tuple()))[None]
        if (voxel < 0).any() or (voxel >= scan.grid.shape).any():
            raise Refusal(f"the lesion added at ({place}) mm lies outside the scan.")
        voxels = _outline_at(scan, voxel.astype(int), findings.settings.outline_fraction or 0.42, taken)
        if not len(voxels):
            raise Refusal(
                f"the lesion added at ({place}) mm lies inside another, or where there is no uptake. "
                "Reject it in the report, and save again."
            )
        outlines[number := max(outlines, default=0) + 1] = voxels
        remark = {"origin": "reader", "decision": "accepted", "site": addition.site, "comment": addition.comment}
        findings.lesions.append(measure(scan, voxels, number).model_copy(update=remark))
    findings.reviewed, findings.totals = True, Totals.of(findings.lesions)
    return findings


def _outline_at(scan: Scan, voxel: np.ndarray, fraction: float, taken: np.ndarray) -> np.ndarray:
    """From the peak nearest to the click, or from the click itself if that peak belongs to another lesion."""
    for seed in (settle(scan, voxel, np.array(_CLICK_REACH_MM)), voxel):
        voxels = outline(scan, Candidates.around(scan.grid, seed, 1, _LARGEST_ADDED_MM), fraction, taken)[0]
        if len(voxels):
            break
    return voxels
