"""`Inputs` and `Grid` give the same result for any order of rows, or refuse."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from deepmom.features import build_features
from deepmom.lib.errors import InputError
from deepmom.lib.panel import Inputs
from deepmom.lib.simulator import simulate
from deepmom.lib.windows import Grid

DAYS = pd.bdate_range("2020-01-06", periods=5, unit="us")
IDS = ["10", "9", "A"]
ID_TYPES = [
    "str",
    object,
    "category",
    pd.CategoricalDtype(IDS[::-1]),
    pd.CategoricalDtype(["0", *IDS, "Z"]),
]
PANEL = pd.DataFrame({"date": np.tile(DAYS, 3), "id": pd.Categorical(np.repeat(IDS, 5))})
PANEL["ret"] = np.arange(15) / 100


@given(
    st.lists(st.integers(0, 14), min_size=1, unique=True), st.booleans(), st.sampled_from(ID_TYPES)
)
def test_any_rows_in_any_order_with_any_kind_of_id(rows, in_order, id_type):
    frame = PANEL.iloc[sorted(rows) if in_order else rows].astype({"id": "str"})
    frame = frame.astype({"id": id_type})
    frame.attrs = {"prices": "quoted"}
    before = frame.copy()
    panel = Inputs(frame).panel
    names = ["id", "date", "ret"]
    assert panel[names].to_numpy().tolist() == sorted(frame[names].to_numpy().tolist())
    assert list(panel["id"].cat.categories) == sorted(set(frame["id"]))
    assert panel.attrs == {"prices": "quoted"}

    grid = Grid(frame)
    expected = frame.astype({"id": "str"}).pivot(index="date", columns="id", values="ret")
    np.testing.assert_array_equal(grid.wide(grid.ret), expected)
    points = grid.points(grid.calendar)
    trailing = expected.rolling(2, min_periods=1).mean().to_numpy()[points.day, points.stock]
    np.testing.assert_allclose(grid.trailing_mean(points, grid.ret, 2), trailing, atol=1e-15)
    pd.testing.assert_frame_equal(frame, before)


def test_a_frame_sorted_by_date_gives_the_same_features():
    panel = simulate(stocks=20, years=4).panel
    by_date = panel.sort_values("date", ignore_index=True).astype({"id": "str"})
    expected = build_features(Inputs(panel))[0]
    assert len(expected) > 200
    pd.testing.assert_frame_equal(build_features(Inputs(by_date))[0], expected)


def test_rows_in_order_are_never_copied():
    assert Inputs(PANEL).panel is PANEL
    assert Grid(PANEL).panel is PANEL
    text = PANEL.astype({"id": "str"})
    assert np.shares_memory(Inputs(text).panel["ret"].to_numpy(), text["ret"].to_numpy())


REFUSALS = {
    "more than one row for 10 on 2020-01-07": PANEL.iloc[[0, 1, 1, *range(2, 15)]],
    "more than one row for 10 on 2020-01-06": PANEL.assign(
        date=pd.date_range("2020-01-06 09:00", periods=15, freq="min")
    ),
    "no id": PANEL.assign(id=PANEL["id"].mask(PANEL.index == 0)),
    "no date": PANEL.assign(date=PANEL["date"].mask(PANEL.index == 5)),
    "must be datetimes": PANEL.astype({"date": "str"}),
    "time zone": PANEL.assign(date=PANEL["date"].dt.tz_localize("UTC")),
    "no id column": PANEL.drop(columns="id"),
}


@pytest.mark.parametrize("make", [Inputs, Grid])
@pytest.mark.parametrize("message", REFUSALS)
def test_refusals(make, message):
    with pytest.raises(InputError, match=message):
        make(REFUSALS[message])


def test_inputs_describe_themselves():
    assert repr(Inputs(PANEL)).startswith("Inputs: 3 stocks, 15 rows, 2020-01-06 to 2020-01-10")
    text = repr(simulate(stocks=10, years=1))
    assert text.startswith("Simulated")
    assert "fundamentals" in text
