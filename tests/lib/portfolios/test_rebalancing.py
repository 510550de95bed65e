from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from deepmom.lib.backtest import backtest
from deepmom.lib.errors import InputError
from deepmom.lib.portfolios.costs import Costs
from deepmom.lib.portfolios.optimised import Optimised
from deepmom.lib.portfolios.rebalancing import rebalance
from deepmom.lib.portfolios.rules import Quantiles

DATE = pd.Timestamp("1992-06-30")


def on_date(table, column):
    return table[table["date"] == DATE].set_index("id")[column]


@pytest.mark.parametrize("rule", [Optimised(ic=0.1), Quantiles(5, buffer=1)], ids=repr)
def test_a_backtests_holdings_give_its_next_book_without_the_later_data(small_market, rule):
    data, scores = small_market
    scores = scores[scores["date"] > "1992"].sample(frac=0.9, random_state=0)
    costs = Costs(capital=1e7)
    book = backtest(scores, data, rule, 10, costs)
    so_far = replace(data, panel=data.panel[data.panel["date"] <= DATE])
    step = rebalance(on_date(scores, "score"), so_far, rule, book.holdings(DATE), None, 10, costs)
    weights = step.orders["weight"]
    assert weights[weights != 0].to_dict() == pytest.approx(
        on_date(book.weights, "weight").to_dict()
    )
    july = book.returns.loc["1992-07"]
    assert step.orders["score"].hasnans
    assert step.orders["trade"].abs().sum() == pytest.approx(july["traded"])
    assert step.orders["cost"].sum() == pytest.approx(july["gross"] - july["net"])
    np.testing.assert_allclose(step.forecast, book.forecast().loc[DATE, step.forecast.index])


def test_holdings_without_a_price_are_named_and_kept_in_the_orders(small_market):
    data, scores = small_market
    gone = ["SIM000000", "SIM000001", "TYPO"]
    panel = data.panel
    delisted = (panel["id"] == gone[0]) & (panel["date"] > "1992-06-20")
    not_listed_yet = (panel["id"] == gone[1]) & (panel["date"] <= DATE)
    data = replace(data, panel=panel[~delisted & ~not_listed_yet])
    today = on_date(scores, "score")
    step = rebalance(today, data, Optimised(), dict.fromkeys(gone, 0.01), DATE, 10, Costs())
    assert step.unpriced == gone
    assert step.orders.loc[gone, "trade"].tolist() == [-0.01] * 3
    assert step.orders.index[step.orders["cost"].isna()].tolist() == gone
    assert "TYPO" in repr(step)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"scores": pd.DataFrame({"score": [1]})}, "Give scores as a Series"),
        ({"scores": {"TYPO": 1.0}}, "No stock with a score"),
        ({"held": pd.Series([0.1, 0.2], ["A", "A"])}, "A is twice in held"),
        ({"held": {"A": np.nan}}, "The holding A has no value"),
        ({"held": {"A": "1%"}}, "not numbers"),
        ({"date": "1980-01-31"}, "no day up to 1980"),
        ({"date": "soon"}, "no day up to soon"),
    ],
)
def test_bad_arguments_are_refused(small_market, arguments, message):
    data, scores = small_market
    with pytest.raises(InputError, match=message):
        rebalance(**{"scores": on_date(scores, "score"), **arguments}, data=data, rule=Optimised())
