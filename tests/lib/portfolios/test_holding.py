import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from deepmom.lib.portfolios.holding import Returns, hold


@given(st.integers(0, 10_000), st.none() | st.integers(1, 8))
def test_signed_books_match_an_account_for_every_book(seed, holding):
    rng = np.random.default_rng(seed)
    ret = np.where(rng.random((20, 6)) < 0.2, 0, rng.normal(0, 0.1, (20, 6)))
    books = rng.normal(size=(20, 6)) * (rng.random((20, 6)) < 0.6) * (rng.random((20, 1)) < 0.5)
    live = {}
    size = np.ones((2, 1))
    earned = []
    traded = []

    def legs():
        return sum(live.values(), np.zeros((2, 6)))

    def weights():
        return size * legs() / np.maximum(legs().sum(1, keepdims=True), 1e-300)

    for step in range(20):
        evening = legs().sum(1)
        live = {opened: value * (1 + ret[step]) for opened, value in live.items()}
        earned.append(legs().sum(1) / np.where(evening > 0, evening, np.nan) - 1)
        before = weights()
        book = np.maximum([books[step], -books[step]], 0)
        if holding:
            live.pop(step - holding, None)
            live[step] = book
        elif book.any():
            live = {step: book}
            size = book.sum(1, keepdims=True)
        traded.append(abs(weights() - before).sum(1))

    step, stock = np.nonzero(ret)
    returns = Returns.from_rows(stock, step, ret[step, stock], 20)
    formed, stock = rng.permutation(np.argwhere(books)).T
    account = hold(returns, formed, stock, books[formed, stock], holding)
    np.testing.assert_allclose(account.earned, earned, atol=1e-12)
    np.testing.assert_allclose(account.traded, traded, atol=1e-12)
