"""Worked cases of PROMISE."""

import re
from dataclasses import replace

import numpy as np
import pytest

import mamip
from mamip.domain.place import AT_SKIN, BODY_REGIONS, Place
from mamip.domain.reference import expression_score, score_ladders
from mamip.domain.stage import Letter, Stage, Staged, categories
from mamip.domain.tracers import Tracer
from mamip.domain.volume_rule import VolumeRule

WHOLE = (-180, 680)


def at(region, side=None, longest_mm=10, **more):
    return Place(BODY_REGIONS[region].site, region, side, **more), longest_mm


def case(line, *lesions, covered=WHOLE, checked=True, **letter):
    return line, [Staged(n, *fields) for n, fields in enumerate(lesions, 1)], Letter(**letter), covered, checked


RIB = at("ribs", "left")
TO_THE_VESICLE = at("prostate"), at("seminal_vesicle")
STAGES = [
    case("miT0 miN0 miM0"),
    case("miT0 miN0 miM0; proposed", checked=False),
    case("miTx (local lesion) miN0 miM0", at("prostate")),
    *(case(f"miT{t} miN0 miM0", at("prostate"), t_category=t) for t in ("2u", "2m", "3a", "3b", "4", "r")),
    case("miT3a miN0 miM0; T3a without a local lesion", t_category="3a"),
    *(
        case(f"miT{t} miN0 miM0; T{t} does not fit the seminal vesicle: lesion 2", *TO_THE_VESICLE, t_category=t)
        for t in ("2u", "2m", "3a")
    ),
    *(case(f"miT{t} miN0 miM0", *TO_THE_VESICLE, t_category=t) for t in ("3b", "4", "r")),
    case(
        "miT2u miN0 miM0; T2u does not fit several foci: lesions 1 and 2",
        at("prostate"),
        at("prostate"),
        t_category="2u",
    ),
    case("miT0 miN0 miM1b (dmi)", diffuse_marrow=True),
    case("miT0 miN1 or miN2 (EI, EI left) miM0", at("external_iliac", "left"), at("external_iliac")),
    case("miT0 miN1 or miN2 (EI) miM0", at("external_iliac"), at("external_iliac", "midline")),
    case("miT0 miN2 (EI, OB) miM0", at("external_iliac"), at("obturator")),
    case("miT0 miN1 or miN2 (OB left) miMx (not in view)", at("obturator", "left"), covered=(-100, 50)),
    case("miTx (coverage unknown) miNx (coverage unknown) miMx (coverage unknown)", covered=None),
    case("miTx (site unknown) miNx (site unknown) miMx (site unknown); no site: lesion 1", (Place(), 9)),
    case("miT0 miN0 miMx (site unknown); no site: lesion 1 (skin)", (Place(structure=AT_SKIN, uncertain=True), 9)),
    case("miT0 miN1 (EI left) miM0", at("external_iliac", "left"), at("external_iliac", "left")),
    case("miT0 miN2 (EI left, EI right) miM0", at("external_iliac", "left"), at("external_iliac", "right")),
    case("miT0 miN2 (II right, OB right) miM0", at("obturator", "right"), at("internal_iliac", "right")),
    case("miT0 miN1 (PS) miM0", at("presacral", "left"), at("presacral", "right")),
    case("miT0 miN1 miM0", (Place("regional_node"), 10)),
    case("miT0 miN1 or miN2 (OP, unnamed) miM0", (Place("regional_node"), 10), at("other_pelvic")),
    case("miT0 miN0 miM1a (CI left)", at("common_iliac", "left")),
    case("miT0 miN0 miM1a (OE, RP, SD)", at("retroperitoneal"), at("supradiaphragmatic"), at("other_extrapelvic")),
    case("miT0 miN0 miM1b (uni: T8)", at("spine", structure="T8")),
    case("miT0 miN0 miM1b (oligo: rib left, rib left, skull)", RIB, RIB, at("skull")),
    case("miT0 miN0 miM1b (diss)", RIB, RIB, RIB, RIB),
    case("miT0 miN0 miM1b (diss)", at("spine", longest_mm=151)),
    case("miT0 miN0 miM1b (dmi)", RIB, diffuse_marrow=True),
    case(
        "miT0 miN0 miM1c (adrenal left, brain, liver, lung right, other)",
        at("liver"),
        at("lung", "right"),
        at("adrenal", "left"),
        at("brain"),
        at("other"),
    ),
    case("miT0 miN0 miM1a (RP) miM1b (uni: rib left) miM1c (liver)", at("liver"), RIB, at("retroperitoneal")),
    case("miT0 miN0 miMx (not in view)", covered=(-180, 300)),
    case("miTx (not in view) miNx (not in view) miM1b (uni: rib left); partly out of view", RIB, covered=(200, 600)),
    case(
        "miTx (site unknown) miNx (site unknown) miM1c (liver); no site: lesion 1; uncertain place: lesion 2",
        (Place(), 9),
        at("liver", uncertain=True),
    ),
]
LADDER = [1.5, 5.0, 9.0]
SCORES = [
    *((score, suv, LADDER) for score, suv in ((0, 1.5), (1, 1.51), (1, 5), (2, 5.01), (2, 9), (3, 9.01))),
    (1, 4, [1.5, 5.0, None]),
    (None, 6, [1.5, 5.0, None]),
    (None, 4, [None, 5.0, 9.0]),
    (2, 6, [None, 5.0, 9.0]),
    (3, 10, [None, None, 9.0]),
    (None, 10, [None] * 3),
]


@pytest.mark.parametrize("given", STAGES, ids=lambda given: given[0])
def test_the_line(given):
    assert str(Stage.of(*given[1:])) == given[0]


@pytest.mark.parametrize(("score", "suv_max", "ladder"), SCORES)
def test_the_expression_score(score, suv_max, ladder):
    assert expression_score(suv_max, ladder) == score


def test_the_spleen_stands_in_for_the_liver_with_psma_1007():
    ladders = [score_ladders(Tracer.of(name)) for name in ("[18F]PSMA-1007", "PSMA-11", "", "FDG")]
    assert [[organs[1] for organs in each] for each in ladders] == [["spleen"], ["liver"], ["liver", "spleen"], []]


def test_a_readers_choice_wins():
    model = Place("bone", "spine", "midline", "T8", uncertain=True)
    assert model.corrected("bone", None, None) == Place("bone", "spine", "midline", "T8")
    assert model.corrected("distant_node", None, None) == Place("distant_node", None, "midline")
    assert model.corrected(None, "ribs", "left") == Place("bone", "ribs", "left")
    assert Place("bone", "ribs", "left").corrected(None, None, "unknown") == Place("bone", "ribs")


def test_categories_by_sites_alone():
    assert categories(["bone", "local", "distant_node"]) == {"t": "T+", "n": "N0", "m": "M1b"}
    assert categories(["regional_node", None]) == {}


@pytest.mark.parametrize(
    ("typed", "name"),
    [
        ("SUV 4", "suv4"),
        ("suv-2,5", "suv2.5"),
        ("41", "41%"),
        ("40% of SUVmax", "40%"),
        ("max50", "50%"),
        ("qPSMA", "liver"),
    ],
)
def test_a_rule_as_users_type_it(typed, name):
    assert VolumeRule.named(typed).name == name


@pytest.mark.parametrize("typed", ["4", "0.4", "suv0", "100%", ""])
def test_an_ambiguous_rule_is_refused(typed):
    with pytest.raises(mamip.Refusal, match="suv3, suv4"):
        VolumeRule.named(typed)


HEIGHTS_MM = {"local": (-35, 0), "regional_node": (-35, 90)}


def random_lesions(rng):
    """Each with its height in the body."""
    regions = rng.choice([*BODY_REGIONS, *["external_iliac", "obturator"] * 4], rng.integers(1, 6)).tolist()
    places = [at(region, str(rng.choice(["left", "right"])))[0] for region in regions]
    return [(Staged(n, x, 10), rng.uniform(*HEIGHTS_MM.get(x.site, (-35, 480)))) for n, x in enumerate(places, 1)]


def confident(line):
    """The categories that a line states without a doubt, as a referrer would read them."""
    codes, *doubts = line.split("; ")
    t, n = re.search(r"miT(x \(local|\w+)", codes)[1], re.search(r"miN(1 or|\w)", codes)[1]
    m = re.findall(r"miM(1b \(\w+|\w+)", codes)
    return {"T": t != "x" and t, "N": n in "012" and n, "M": m != ["x"] and (m == ["0"] or not doubts) and m}


@pytest.mark.parametrize("lost", ["side", "region", "site", "coverage", "known coverage"])
def test_less_information_never_gives_a_confident_other_category(lost):
    rng, hedged = np.random.default_rng(25), 0
    for _ in range(400):
        located, covered = random_lesions(rng), WHOLE
        lesions = [lesion for lesion, _ in located]
        full = confident(str(Stage.of(lesions, Letter(), covered, True)))
        if "coverage" in lost:
            covered = tuple(sorted(rng.uniform(-150, 600, 2)))
            lesions = [lesion for lesion, height in located if covered[0] <= height <= covered[1]]
            covered = None if lost == "known coverage" else covered
        else:
            blanks = {"side": {"side": None}, "region": {"region": None}, "site": {"site": None, "region": None}}
            lesions = [x._replace(place=replace(x.place, **blanks[lost])) if rng.random() < 0.5 else x for x in lesions]
        less = confident(str(Stage.of(lesions, Letter(), covered, True)))
        assert all(full.values()) and all(less[part] in (False, full[part]) for part in "TNM"), (full, less)
        hedged += not all(less.values())
    assert hedged > 10


def test_the_stage_in_words():
    stage = Stage.of([Staged(1, *RIB), Staged(2, *at("obturator", "left"))], Letter(), WHOLE, True)
    assert stage.describe() == "No local tumour. Lymph node metastasis in one pelvic region. A single bone metastasis."
    assert "Distant metastasis cannot be assessed" in Stage.of([], Letter(), (-100, 200), True).describe()


LEFT_NODE, RIGHT_NODE = at("obturator", "left"), at("obturator", "right")


def with_foci(lesions, foci):
    staged = [Staged(n, *fields) for n, fields in enumerate([*lesions, *foci], 1)]
    return Stage.of(staged[: len(lesions)], Letter(), WHOLE, False, staged[len(lesions) :])


@pytest.mark.parametrize(
    ("lesions", "foci", "doubts"),
    [
        ([], [LEFT_NODE], ["If equivocal focus 1 (obturator node, left) is a lesion, miN0 becomes miN1"]),
        (
            [],
            [LEFT_NODE, RIGHT_NODE, RIB],
            [
                "If any of equivocal foci 1 and 2 is a lesion, miN0 becomes miN1",
                "If equivocal focus 3 (rib, left) is a lesion, miM0 becomes miM1b (uni)",
                "If all the equivocal foci are lesions, miN0 becomes miN2",
            ],
        ),
        ([RIB] * 3, [RIB], ["If equivocal focus 4 (rib, left) is a lesion, miM1b (oligo) becomes miM1b (diss)"]),
        ([RIB], [at("liver")], ["If equivocal focus 2 (liver) is a lesion, miM1c is added"]),
        ([LEFT_NODE], [LEFT_NODE], []),
    ],
)
def test_each_equivocal_focus_says_which_category_it_would_change(lesions, foci, doubts):
    stage = with_foci(lesions, foci)
    assert [doubt.words for doubt in stage.doubts] == doubts
    assert [x.code for x in stage.categories] == [x.code for x in with_foci(lesions, []).categories]
    assert stage.immaterial == (() if doubts else (2,))


def test_no_category_is_called_clear_while_a_focus_in_it_is_open():
    assert with_foci([], [LEFT_NODE]).describe() == (
        "No local tumour. No definite pelvic lymph node metastasis. No distant metastasis."
    )
    unplaced = with_foci([], [(Place(), 9)])
    assert unplaced.describe().count("No definite") == 3 and "no site: equivocal focus 1" in str(unplaced)
