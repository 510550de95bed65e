"""From a panel in memory to the feature table: deepmom against polars' rolling windows."""

import numpy as np
import polars as pl
from harness import best_time, load_panel, report

from deepmom.features import HORIZONS, STOCK_FEATURES, build_features
from deepmom.lib.market import own_index
from deepmom.lib.panel import Inputs, month_ends
from deepmom.lib.windows import Grid


def statistics(horizon: str, days: int) -> list[pl.Expr]:
    """The five statistics of one horizon, from rolling sums."""

    def total(column: str) -> pl.Expr:
        return pl.col(column).rolling_sum(days, min_samples=1).over("id")

    n, sx, sy = total("n"), total("x"), total("y")
    sxx, sxy, syy = total("xx") - sx * sx / n, total("xy") - sx * sy / n, total("yy") - sy * sy / n
    mom, beta = total("log").exp() - 1, sxy / sxx
    values = {
        "mom": mom,
        "alpha": (sy - beta * sx) / n,
        "beta": beta,
        "ivol": ((syy - beta * sxy).clip(0) / (n - 2)).sqrt(),
        "fip": mom.sign() * total("down") / n,
    }
    return [
        pl.when(n >= 0.8 * days).then(value).alias(f"{name}_{horizon}")
        for name, value in values.items()
    ]


def with_polars(table: pl.DataFrame) -> pl.DataFrame:
    """The 70 stock features at month-ends. The sample, the market's features and the next return are spared it."""
    x, y = pl.col("x"), pl.col("y")
    terms = {"n": y.is_not_null().cast(pl.Float64), "xx": x * x, "xy": x * y, "yy": y * y}
    table = table.with_columns(**terms, log=y.clip(-1 + 1e-15).log1p(), down=-y.sign())
    rolled = [
        table.lazy().select("end", *statistics(*horizon)).filter("end").drop("end")
        for horizon in HORIZONS.items()
    ]
    return pl.concat(
        [table.filter("end").select("date", "id"), *(lazy.collect() for lazy in rolled)],
        how="horizontal",
    )


def lay_out(grid: Grid, market: np.ndarray) -> pl.DataFrame:
    """Off the clock: a row for every calendar day of a stock's life, so that polars can count windows in rows."""
    spans = [
        np.arange(grid.day[a], grid.day[b - 1] + 1)
        for a, b in zip(grid.starts, grid.starts[1:], strict=False)
    ]
    day, stock = np.concatenate(spans), np.repeat(np.arange(len(spans)), list(map(len, spans)))
    y = np.where(np.isnan(market[day]), np.nan, grid.wide(grid.ret)[day, stock])
    end = grid.calendar.isin(month_ends(grid.calendar))[day]
    columns = {
        "date": grid.calendar[day].to_numpy(),
        "id": stock,
        "end": end,
        "y": y,
        "x": market[day] + 0 * y,
    }
    return pl.DataFrame(columns, nan_to_null=True).set_sorted("id")


def main() -> None:
    grid = Grid(load_panel())
    market = own_index(grid)
    inputs, table = (
        Inputs(grid.panel, market),
        lay_out(grid, market.reindex(grid.calendar).to_numpy()),
    )
    ours, results = build_features(inputs)[0], []
    theirs = best_time(lambda: results.append(with_polars(table)), 1)

    peer = results[0].to_pandas().set_index(["date", "id"])
    peer = peer.loc[list(zip(ours["date"], grid.ids.get_indexer(ours["id"]), strict=True))]
    agree = np.isclose(ours[STOCK_FEATURES], peer[STOCK_FEATURES], atol=1e-6)
    assert agree.mean() > 0.999, (
        "the two disagree"
    )  # all but the signs of returns that are zero up to rounding
    report(
        "Features", best_time(lambda: build_features(inputs)), "polars rolling windows", theirs, 20
    )


if __name__ == "__main__":
    main()
