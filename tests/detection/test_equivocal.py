from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import mamip
from mamip.detection.equivocal import equivocal_among
from mamip.detection.focus import Focus
from mamip.domain.lesion import Remarks
from mamip.imaging.image import Image
from mamip.imaging.region import Region
from mamip.models.card import BUNDLED, Model
from tests.support import scans

LINE = Image(np.ones((1, 1, 200), np.float32), mamip.Grid.aligned((1, 1, 200), 1))


def focus(score, at, must_be_shown=False):
    return Focus(score, Region(LINE.grid, np.arange(at, at + 2)), must_be_shown)


@given(st.lists(st.tuples(st.floats(0, 0.5), st.booleans()), max_size=30))
def test_the_best_few_are_chosen_with_all_that_must_be(drawn):
    foci = [focus(score, 5 * n, must) for n, (score, must) in enumerate(sorted(drawn, reverse=True))]
    chosen = equivocal_among(foci, [], LINE)
    by_score = [is_chosen for each, is_chosen in zip(foci, chosen) if not each.must_be_shown]
    assert all(is_chosen for each, is_chosen in zip(foci, chosen) if each.must_be_shown)
    assert by_score == sorted(by_score, reverse=True)
    if any(by_score):
        assert sum(1 - each.score for each, is_chosen in zip(foci, chosen) if is_chosen) <= 3 + 1e-9


def test_what_touches_a_finding_uses_up_no_mark():
    foci = [focus(0.1, at) for at in (12, 30, 40, 50, 60)]
    assert equivocal_among(foci, [focus(0.9, 10)], LINE) == [False, True, True, True, False]


def test_a_hot_focus_goes_before_a_faint_one_of_like_score():
    pet = Image(np.where(np.arange(200) >= 60, 12, LINE.values), LINE.grid)
    foci = [focus(0.05, 30), focus(0.04, 40), focus(0.03, 50), focus(0.02, 60)]
    assert equivocal_among(foci, [], pet) == [True, True, False, True]


def test_spikes_in_the_last_slices_are_not_forced_on_the_reader():
    scan = scans.body(1, 0).study
    spikes = 9 * np.argwhere(scan.suv[::9, ::9, :1] > 0.3)
    suv = scan.suv.copy()
    suv[tuple(spikes.T)] = 9
    assert len(spikes) > 10 and len(mamip.detect(scans.with_suv(scan, suv)).equivocal) <= 5


@pytest.fixture(scope="module")
def doubted():
    """A spot of SUV 6.5 in the buttock, read by a model that believes nothing."""
    scan, model = scans.with_spot(scans.body(1, 0).study, (100, 85, 20), 6.5, 14), Model.read(BUNDLED)
    lifts = {name: tuning.model_copy(update={"offset": -40}) for name, tuning in model.card.thresholds.lifts.items()}
    return mamip.Pipeline(model.with_card(thresholds=model.card.thresholds.model_copy(update={"lifts": lifts})))(scan)


def test_a_hot_focus_outside_the_organs_is_shown_whatever_its_score(doubted):
    (spot,) = [x for x in doubted.equivocal if np.linalg.norm(np.subtract(x.peak_mm, (100, 85, 20))) < 8]
    assert spot.score < 1e-6 and not doubted.lesions and doubted.totals.volume_ml == 0
    assert "no lesion found" not in doubted.summary() and "equivocal" in doubted.mitnm


def test_an_open_equivocal_focus_is_to_check_but_holds_up_no_review(doubted):
    assert doubted.undecided == doubted.equivocal and replace(doubted, revision=1).reviewed


def test_a_reader_may_leave_a_focus_equivocal(doubted):
    rated = replace(doubted, everything=tuple(replace(x, remarks=Remarks(certainty="3A")) for x in doubted.everything))
    assert rated.equivocal and not rated.undecided and not rated.lesions and rated.mitnm == doubted.mitnm
