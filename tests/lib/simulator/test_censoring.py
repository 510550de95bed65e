import numpy as np
import pandas as pd

from deepmom.lib.simulator.censoring import censor, list_exits


def test_failures_and_censoring_agree_with_a_loop_over_firms(market):
    panel = market.inputs.panel
    index = market.inputs.market
    through = pd.Timestamp("1999-12-31")
    exits = list_exits(panel, index)
    kept = censor(panel, exits, through).groupby("id")["date"].max()
    expected = {}
    for firm, rows in panel.groupby("id"):
        returns = rows.set_index("date")["ret"]
        value = ((1 + returns) / (1 + index[returns.index])).cumprod()
        ends = value.groupby(value.index.to_period("M")).tail(1)
        ruined = ends.index[ends <= 0.2 * np.maximum(ends.cummax(), 1)]
        last = ruined[0] if len(ruined) else value.index[-1]
        if len(ruined):
            recorded = value.index[value.index < last.replace(day=1)]
        else:
            recorded = value.index if last == index.index[-1] else value.index[:-1]
        if last > through and len(recorded):
            expected[firm] = recorded[-1]
    assert exits["failed"].sum() > 10
    assert kept.to_dict() == expected
