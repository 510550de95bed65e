import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from deepmom.lib.learning.schedule import Schedule

STOPPING = [
    None,
    lambda times, now: now - 5,
    lambda times, now: times[-3:].min(initial=now),
    lambda times, now: now + 9,  # a mistaken rule must not open the future either
]


@st.composite
def schedules(draw):
    rng = np.random.default_rng(draw(st.integers(0, 10_000)))
    formed = rng.integers(0, 60, draw(st.integers(0, 150)))  # unsorted, with gaps and repeats
    return Schedule(
        formed,
        rng.random(len(formed)) < 0.8,
        horizon=draw(st.integers(1, 12)),
        window=draw(st.none() | st.integers(1, 40)),
        validation_start=draw(st.sampled_from(STOPPING)),
    )


@settings(max_examples=100)
@given(schedules(), st.integers(0, 70), st.integers(1, 24))
def test_no_fit_sees_a_return_not_yet_earned(schedule, first, every):
    formed = schedule.formed
    served = []
    for fold in schedule.folds(first, every):
        served += fold.served(formed).tolist()
        scored_from = formed[fold.served(formed)].min(initial=fold.stop)
        for row in [*fold.training, *fold.validation]:
            assert schedule.known[row]
            assert formed[row] + schedule.horizon <= fold.start <= scored_from
            assert schedule.window is None or formed[row] >= fold.start - schedule.window
        if len(fold.training) and len(fold.validation):
            assert formed[fold.training].max() + schedule.horizon <= formed[fold.validation].min()
    assert sorted(served) == np.flatnonzero(formed >= first).tolist()


@given(schedules(), st.integers(0, 70))
def test_a_fold_is_the_same_when_the_later_returns_are_unknown(schedule, now):
    known = schedule.known & (schedule.formed + schedule.horizon <= now)
    then = Schedule(**vars(schedule) | {"known": known}).fold(now, now + 1)
    later = schedule.fold(now, now + 1)
    assert then.training.tolist() == later.training.tolist()
    assert then.validation.tolist() == later.validation.tolist()


@given(schedules(), st.integers(0, 70))
def test_without_early_stopping_every_earned_row_in_the_window_is_used(schedule, now):
    fold = Schedule(**vars(schedule) | {"validation_start": None}).fold(now, now + 1)
    oldest = now - (schedule.window or 1000)
    expected = [
        row
        for row, formed in enumerate(schedule.formed)
        if schedule.known[row] and oldest <= formed <= now - schedule.horizon
    ]
    assert fold.training.tolist() == expected
    assert not len(fold.validation)
