import numpy as np
import pandas as pd
from linearmodels.asset_pricing import TradedFactorModel

from deepmom.lib.statistics import hac_lags
from deepmom.results import FACTORS, choose_factors, joint_test

MONTHS = pd.period_range("2000-01", periods=200, freq="M")
RNG = np.random.default_rng(0)
OWN = pd.DataFrame(RNG.normal(0, 0.04, (200, 2)), MONTHS, ["Mkt-RF", "Mom"])


def test_the_joint_test_matches_linearmodels():
    returns = pd.DataFrame(
        0.002 + OWN.to_numpy() @ RNG.normal(size=(2, 3)) + RNG.normal(0, 0.02, (200, 3)), MONTHS
    )
    model = TradedFactorModel(returns.to_numpy(), OWN.to_numpy())
    peer = model.fit(
        "kernel", debiased=False, kernel="bartlett", bandwidth=hac_lags(200)
    ).j_statistic
    np.testing.assert_allclose(joint_test(returns, OWN), [peer.stat, peer.pval], rtol=1e-8)


def test_own_factors_stand_in_only_for_missing_ones():
    assert list(choose_factors(None, OWN)[0]) == ["Own Mkt-RF", "Own Mom"]
    given = pd.DataFrame(
        1.0, MONTHS.to_timestamp(how="end").normalize(), [*FACTORS[:5], "RF", "SMB3", "Hedge funds"]
    )
    main, further = choose_factors(given, OWN)
    assert (list(main), list(further)) == ([*FACTORS[:5], "Own Mom"], ["Hedge funds"])
