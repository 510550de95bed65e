import os
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def real_data():
    """The folder of research data that DEEPMOM_TEST_DATA names. Its tests skip without one."""
    folder = os.environ.get("DEEPMOM_TEST_DATA", "")
    if not (folder and Path(folder).is_dir()):
        pytest.skip("DEEPMOM_TEST_DATA is not set")
    return Path(folder)


@pytest.fixture(scope="session")
def tiny():
    from deepmom.lib.settings import load_settings

    return load_settings("tiny", train_end="1996-12", validation_end="1999-12")


@pytest.fixture(scope="session")
def market(tiny):
    """A small simulated market. Tests share it, so none may change it."""
    from deepmom.lib.simulator import simulate_market

    return simulate_market(tiny.simulated_stocks, tiny.simulated_years)
