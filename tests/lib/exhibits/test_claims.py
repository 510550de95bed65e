import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from deepmom.lib.exhibits.claims import judge, judge_no_effect
from deepmom.lib.statistics import Interval

CASES = [  # against a published 4
    ((3, 2.9, 3.1), "holds"),
    ((9, 8, 10), "holds"),
    ((2.9, 0.1, 5.7), "weaker"),
    ((1, 0.5, 1.5), "weaker"),
    ((4, -1, 9), "inconclusive"),
    ((1, -1, 3), "fails"),
    ((-2, -3, -1), "fails"),
    ((4, np.nan, np.nan), "not testable"),
]


@pytest.mark.parametrize(("numbers", "expected"), CASES)
def test_a_published_number_is_judged_from_the_null_in_either_direction(numbers, expected):
    value, low, high = numbers
    assert judge("", Interval(value, low, high), 4).verdict == expected
    mirrored = Interval(10 - value, 10 - high, 10 - low)
    assert judge("", mirrored, 6, null=10).verdict == expected


@given(st.floats(-5, 9), st.floats(0, 5), st.floats(0, 5))
def test_a_wider_interval_never_makes_a_claim_hold(value, margin, more):
    narrow = judge("", Interval(value, value - margin, value + margin), 4)
    wide = judge("", Interval(value, value - margin - more, value + margin + more), 4)
    assert wide.verdict != "holds" or narrow.verdict == "holds"


def test_a_claim_without_a_number_goes_by_a_significant_sign():
    intervals = [Interval(2, 1, 3), Interval(2, -1, 5), Interval(-2, -3, -1)]
    verdicts = [judge("", ours, "negative", sign=-1).verdict for ours in intervals]
    assert verdicts == ["fails", "inconclusive", "holds"]


def test_a_claim_of_no_effect_fails_when_the_effect_is_significant():
    verdicts = [judge_no_effect("", p, "none").verdict for p in (0.049, 0.051, np.nan)]
    assert verdicts == ["fails", "inconclusive", "not testable"]
