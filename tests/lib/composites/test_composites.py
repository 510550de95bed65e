import numpy as np
import pandas as pd

from deepmom.lib.composites import _prepare_refits, ic_composite, learn_composites, score_factors


def test_a_months_own_ic_has_no_say_in_its_weights():
    month, ic = np.arange(20), pd.DataFrame({"a": [0.1] * 19 + [-99]})
    np.testing.assert_allclose(ic_composite(pd.DataFrame({"a": np.ones(20)}), ic, month)[12:], 0.1)


def test_folds_learn_only_from_earlier_months_and_cover_the_rest():
    month = np.repeat(np.arange(200), 3)
    folds = list(
        _prepare_refits(pd.DataFrame({"month": month + 1.0}), np.arange(600.0), month, years=2)
    )
    assert all(
        fold.training.x.max() < fold.validation.x.min() <= fold.validation.x.max() < fold.x.min()
        for fold in folds
    )
    assert np.concatenate([np.arange(600)[fold.rows] for fold in folds]).tolist() == list(
        range(180, 600)
    )


def test_learners_find_a_planted_interaction(tiny):
    rng, month = np.random.default_rng(0), np.repeat(np.arange(72), 200)
    scores = score_factors(pd.DataFrame(rng.normal(size=(len(month), 3))), month)
    truth = scores[0] * (0.3 + scores[1])
    learned = learn_composites(
        scores,
        (truth + rng.normal(0, 0.3, len(month))).to_numpy(),
        month,
        tiny.replace(max_epochs=30, fits=1),
    )
    for values in learned.values():
        assert np.isnan(values[month < 60]).all()
        assert truth.corr(pd.Series(values)) > 0.85  # a line reaches 0.46
