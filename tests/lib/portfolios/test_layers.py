import numpy as np
import pandas as pd
from hypothesis import given
from hypothesis import strategies as st

from deepmom.lib.portfolios.layers import hold_layers, leg_by_month
from deepmom.lib.windows import Grid


def make_grid(returns, start="2021-03-01"):
    days = pd.bdate_range(start, periods=max(map(len, returns.values())), unit="us")
    stocks = [
        pd.DataFrame({"date": days[: len(r)], "id": name, "ret": r}) for name, r in returns.items()
    ]
    return Grid(pd.concat(stocks, ignore_index=True).astype({"id": "category"}))


def test_a_layer_drifts_and_earns_nothing_on_its_formation_day():
    grid = make_grid({"A": [9.0, 1.0, 0.5, 9.0], "B": [9.0, 0.0, 0.0, 9.0]})
    leg = hold_layers(grid, grid.points(grid.calendar[:1]), np.array([0.5, 0.5]), holding=2)
    np.testing.assert_allclose(leg["return"], [np.nan, 0.5, 1 / 3, np.nan])
    np.testing.assert_allclose(leg["traded"], [1, 0, 1, 0])


def test_a_delisted_stock_keeps_its_loss_and_then_earns_zero():
    grid = make_grid({"A": [0, -0.5], "B": [0, 0, 0.3, 0.0]})
    leg = hold_layers(grid, grid.points(grid.calendar[:1]), np.array([0.5, 0.5]), holding=3)
    np.testing.assert_allclose(leg["return"], [np.nan, -0.25, 0.15 / 0.75, 0])


def test_a_total_loss_ends_the_leg_until_the_next_layer():
    grid = make_grid({"A": [0, -1.0], "B": [0, 0, 0, 0.1]})
    leg = hold_layers(
        grid, grid.points(grid.calendar[[0, 2]])[np.array([0, 2])], np.ones(2), holding=3
    )
    np.testing.assert_allclose(leg["return"], [np.nan, -1, np.nan, 0.1])


@given(st.integers(0, 10_000), st.integers(1, 12), st.integers(1, 4))
def test_one_number_a_stock_equals_an_account_for_every_layer(seed, holding, every):
    rng = np.random.default_rng(seed)
    returns = {f"S{i}": rng.normal(0, 0.1, 30 if i < 2 else rng.integers(5, 31)) for i in range(6)}
    returns["S1"][rng.random(30) < 0.3] = np.nan
    grid = make_grid(returns)
    points = grid.points(grid.calendar[::every])
    points = points[rng.random(len(points)) < 0.6]
    weights = rng.uniform(0.1, 1, len(points))

    earned, accounts, expected = np.nan_to_num(grid.wide(grid.ret)), {}, []
    trades = ~np.isnan(grid.wide(grid.ret))
    unsold = np.zeros(6)
    for day in range(30):
        evening = sum(accounts.values(), np.zeros(6))
        accounts = {opened: value * (1 + earned[day]) for opened, value in accounts.items()}
        before = sum(accounts.values(), np.zeros(6))
        accounts.pop(day - holding, None)
        accounts[day] = np.bincount(points.stock[points.day == day], weights[points.day == day], 6)
        after = sum(accounts.values())
        sold = before / (before.sum() or 1) - after / (after.sum() or 1)
        gain = before.sum() / evening.sum() - 1 if evening.any() else np.nan
        expected.append([gain + unsold @ earned[day], abs(sold).sum()])
        unsold = np.where(trades[day], 0, np.maximum(unsold + sold, 0))
    np.testing.assert_allclose(hold_layers(grid, points, weights, holding), expected, atol=1e-12)


def test_months_that_are_partly_held_or_unfinished_are_left_out():
    grid = make_grid({"A": np.full(75, 0.01)}, "2021-01-04")
    monthly = leg_by_month(hold_layers(grid, grid.points(grid.calendar[5:6]), np.ones(1)))
    assert monthly.index.astype(str).tolist() == ["2021-02", "2021-03"]
    np.testing.assert_allclose(monthly["return"], [1.01**20 - 1, 1.01**23 - 1])
