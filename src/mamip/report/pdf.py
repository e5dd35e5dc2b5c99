"""The referrer's report as PDF. It never reads the clock, so the same reading gives the same bytes.

The first page has what the referrer needs. The figures, the lesions and each comparison follow.
"""

import threading
from collections.abc import Sequence
from pathlib import Path

from reportlab import rl_config
from reportlab.lib.pagesizes import A4
from reportlab.pdfgen.canvas import Canvas
from reportlab.platypus import (
    BaseDocTemplate,
    CondPageBreak,
    Flowable,
    Frame,
    Image,
    PageBreak,
    PageTemplate,
    Spacer,
    Table,
)

from mamip.domain.comparison import Comparison
from mamip.domain.lesion import Lesion
from mamip.domain.reading import Reading
from mamip.report.close_up import close_up
from mamip.report.follow_up import MATCH_COLUMNS, match_row, pair_heading, pair_lines
from mamip.report.lettering import lines_of
from mamip.report.numbered_mip import FRONT, SIDE, NumberedMip
from mamip.report.pdf_rows import Look, Rows
from mamip.report.picture import jpeg
from mamip.report.referral import LESION_COLUMNS, Lines, Referral

_LEFT, _BOTTOM, _TOP = 48, 50, A4[1] - 52
_WIDTH = A4[0] - 2 * _LEFT
_PICTURE_WIDTH, _BETWEEN = 176, 12
_HEADING_WIDTH, _WIDE_HEADING = 78, 100
_LESION_WIDTHS = (24, 114, 66, 36, 38, 49, 52)
_MATCH_WIDTHS = (40, 40, 112, 88, 76, 62)
_ACROSS, _CLOSE_UPS = 4, 12
_LONGEST_FACT = 160
"""A fact from a header is cut to this many letters, so that it cannot fill the first page."""
_BLUE, _GREY, _AMBER = "#17456e", "#555555", "#9a4a00"
_TEXT, _HEADED = Look(), Look(bold_columns=(0,))
_SMALL = Look(size=7.5, gap=1, colour=_GREY)
_TABLE = Look(size=7.5, gap=3, ruled=True)
_SECTION = Look(size=11, gap=3, bold_columns=(0,), colour=_BLUE)
_ONE_AT_A_TIME = threading.Lock()
"""ReportLab's fonts keep state while a document is built."""


def write_pdf(referral: Referral, path: Path, comparisons: Sequence[Comparison] = ()) -> None:
    """Write a scan's report. `comparisons` are the pairs of a follow-up, the earliest first. Each has a section."""
    with _ONE_AT_A_TIME, path.open("wb") as file:
        rl_config.useA85 = False
        details = _details(referral, comparisons)
        story = [*_summary(referral), *([PageBreak(), *details] if details else _figures(referral))]
        templates = [_first_page(referral), _later_page(referral)]
        document = BaseDocTemplate(
            file, pagesize=A4, pageTemplates=templates, title=referral.title, creator="mamip", invariant=True
        )
        document.build([*story, Spacer(0, 8), Rows.of_text(referral.reading.model.describe(), _SMALL)])


def _first_page(referral: Referral) -> PageTemplate:
    """Lay out the head and the picture. The story runs down beside the picture."""
    head = _head(referral)
    top = _TOP + 14 - sum(part.wrap(_WIDTH, A4[1])[1] for part in head)
    picture = NumberedMip(referral.reading, (FRONT,), _PICTURE_WIDTH, top - _BOTTOM - 10)

    def draw(canvas: Canvas, _: object) -> None:
        _frame(_WIDTH, _TOP + 14).addFromList(head, canvas)
        picture.drawOn(canvas, _LEFT + _WIDTH - _PICTURE_WIDTH, top - 10 - picture.height)
        _foot(canvas, referral)

    beside = _frame(_WIDTH - _PICTURE_WIDTH - _BETWEEN, top)
    return PageTemplate("first", [beside], draw, pagesize=A4, autoNextPageTemplate="later")


def _later_page(referral: Referral) -> PageTemplate:
    study = referral.reading.study
    facts = referral.patient, study.date and f"scan of {study.date}", study.accession_number
    words = " · ".join(fact[:_LONGEST_FACT] for fact in facts if fact)

    def draw(canvas: Canvas, _: object) -> None:
        _draw_small(canvas, "\n".join(lines_of(words, _WIDTH, _SMALL.size)[:3]), _TOP + 8)
        _foot(canvas, referral)

    return PageTemplate("later", [_frame(_WIDTH, _TOP)], draw, pagesize=A4)


def _frame(width: float, top: float) -> Frame:
    return Frame(_LEFT, _BOTTOM, width, top - _BOTTOM, 0, 0, 0, 0)


def _foot(canvas: Canvas, referral: Referral) -> None:
    reading = referral.reading
    state = f"Findings {reading.state}. Report: {referral.edition}. Page {canvas.getPageNumber()}."
    _draw_small(canvas, f"{reading.model.caveat()}\n{state} {referral.sign_off.signature_in_words()}", 22)


def _draw_small(canvas: Canvas, text: str, bottom: float) -> None:
    lines = Rows.of_text(text, _SMALL)
    lines.wrapOn(canvas, _WIDTH, A4[1])
    lines.drawOn(canvas, _LEFT, bottom)


def _head(referral: Referral) -> list[Flowable]:
    """Give the title, the facts of the examination in two columns, and the stage."""
    facts = [(heading, text[:_LONGEST_FACT]) for heading, text in referral.examination()]
    patient, others = facts[0], facts[1:]
    others += [("", "")] if len(others) % 2 else []
    half = len(others) // 2
    columns = [(*left, *right) for left, right in zip(others[:half], others[half:])]
    stage = [Rows.of_text(referral.stage_in_words(), Look(size=10.5, bold_columns=(0,)))]
    if doubts := referral.stage_doubts():
        stage.append(Rows.of_text(doubts, _TEXT))
    if line := referral.reading.mitnm:
        stage.append(Rows.of_text(f"PROMISE V2: {line}", Look(colour=_BLUE, gap=0)))
    box = [("BACKGROUND", (0, 0), (-1, -1), "#eaf1f7"), ("LINEBEFORE", (0, 0), (0, 0), 2.5, _BLUE)]
    box += [(f"{side}PADDING", (0, 0), (-1, -1), 8) for side in ("TOP", "BOTTOM", "LEFT", "RIGHT")]
    return [
        Rows.of_text(referral.title, _SECTION._replace(size=18, gap=6)),
        Rows([patient], (90,), Look(size=10, bold_columns=(0, 1))),
        Rows(columns, (90, 206, 66), Look(gap=1, bold_columns=(0, 2))),
        Spacer(0, 9),
        Table([[stage]], [_WIDTH], style=box),
    ]


def _summary(referral: Referral) -> list[Flowable]:
    reading, story = referral.reading, [Spacer(0, 10)]
    if cautions := referral.cautions():
        story.append(_headed(cautions, _HEADED._replace(colour=_AMBER)))
    if reading.letter.indication or reading.letter.psa:
        story.append(_headed(referral.question()))
    if referral.change:
        doubts = [line for line in referral.follow_up if line[0] == "Caution"]
        story += _section("Since the last scan", Rows.of_text(referral.change, _TEXT))
        story += [_headed(doubts, _HEADED._replace(colour=_AMBER))] if doubts else []
    story += _section("Findings", _headed(referral.findings()))
    (_, conclusion), *closing = referral.conclusion()
    story += [*_section("Conclusion", Rows.of_text(conclusion, _TEXT)), _headed(closing)]
    if reading.letter.therapy_criteria:
        story += _section("PET criteria of the Lu-177 trials", _headed(referral.therapy()))
    return story


def _details(referral: Referral, pairs: Sequence[Comparison]) -> list[Flowable]:
    """Give what follows the first page. A scan without findings or comparisons needs none of it."""
    story = []
    if referral.follow_up and not pairs:
        story += _section("Response", Rows(referral.follow_up, (_WIDE_HEADING,), _HEADED))
    for pair in reversed(pairs):
        story += _pair(pair)
    if lesions := referral.lesions():
        views = NumberedMip(referral.reading, (FRONT, SIDE), _WIDTH, 280)
        story += [
            *_section("Lesions", views, views.height),
            *_figures(referral),
            *_close_ups(lesions, referral.reading),
        ]
        story += _section("Each lesion", _table(LESION_COLUMNS, list(map(referral.row, lesions)), _LESION_WIDTHS))
    if benign := referral.benign():
        rows = list(map(referral.row, benign))
        story += _section("Benign findings, which count nowhere", _table(LESION_COLUMNS, rows, _LESION_WIDTHS))
    return story if lesions or not story else [*story, *_figures(referral)]


def _figures(referral: Referral) -> list[Flowable]:
    return _section("Figures", _headed(referral.figures(), _HEADED._replace(size=8, gap=1.5)))


def _pair(pair: Comparison) -> list[Flowable]:
    half = _WIDTH / 2
    scans = (("Earlier", pair.earlier), ("Later", pair.later))
    captions = [Rows.of_text(f"{name}: {scan.study.date or 'no date'}", _SMALL) for name, scan in scans]
    views = [NumberedMip(scan, (FRONT,), half - 12, 280) for _, scan in scans]
    story = _section(f"Response: {pair_heading(pair)}", Rows(pair_lines(pair), (_WIDE_HEADING,), _HEADED), 400)
    story.append(Table([list(zip(captions, views))], [half, half], style=[("VALIGN", (0, 0), (-1, -1), "TOP")]))
    if pair.matches:
        story += [Spacer(0, 6), _table(MATCH_COLUMNS, [match_row(x, pair) for x in pair.matches], _MATCH_WIDTHS)]
    return story


def _close_ups(lesions: list[Lesion], reading: Reading) -> list[Flowable]:
    """Show every lesion of a few. Of many, show each site's one with the highest TLA, and then the highest of all."""
    by_tla = sorted(lesions, key=lambda lesion: -lesion.tla)
    leading = {lesion.site: lesion for lesion in reversed(by_tla)}.values()
    shown = sorted(list(dict.fromkeys([*leading, *by_tla]))[:_CLOSE_UPS], key=lambda lesion: lesion.id)
    side = _WIDTH / _ACROSS
    cells = [
        [
            Image(jpeg(close_up(lesion, reading.study)), side - 8, side - 8),
            Rows.of_text(f"{lesion.id}. {lesion.place.describe() or 'not named'}; SUVmax {lesion.suv_max:.1f}", _SMALL),
        ]
        for lesion in shown
    ]
    rows = [cells[start : start + _ACROSS] for start in range(0, len(cells), _ACROSS)]
    which = "Each lesion" if len(shown) == len(lesions) else f"The {len(shown)} leading lesions of {len(lesions)}"
    legend = f"{which}, axial, with the patient's left on the right, from SUV 0 to its SUVmax."
    style = [("VALIGN", (0, 0), (-1, -1), "TOP"), ("LEFTPADDING", (0, 0), (-1, -1), 0)]
    grid = Table([row + [""] * (_ACROSS - len(row)) for row in rows], [side] * _ACROSS, style=style)
    return [*_section("Close-ups", Rows.of_text(legend, _SMALL), side + 40), grid]


def _section(title: str, first: Flowable, needed: float = 45) -> list[Flowable]:
    """Give a heading that stays with that much of what follows it."""
    return [CondPageBreak(needed + 25), Spacer(0, 7), Rows.of_text(title, _SECTION), first]


def _headed(lines: Lines, look: Look = _HEADED) -> Rows:
    return Rows(lines, (_HEADING_WIDTH,), look)


def _table(columns: Sequence[str], rows: Sequence[Sequence[str]], widths: Sequence[float]) -> Rows:
    return Rows(rows, widths, _TABLE, columns)
