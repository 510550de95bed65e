import pytest

from deepmom.lib.simulator import simulate_market


@pytest.fixture(scope="session")
def small_market():
    """Sixty simulated stocks over three years, and their true expected returns from the second."""
    market = simulate_market(stocks=60, years=3)
    scores = market.truth.rename(columns={"expected_return": "score"})[["date", "id", "score"]]
    return market.inputs, scores[scores["date"] > "1991-03"]
