import pandas as pd
import pytest

from deepmom.lib.errors import InputError
from deepmom.lib.pairs.sectors import check_sectors


def test_a_sector_that_nobody_is_in_is_refused():
    statements = pd.DataFrame({"sector": ["Energy", "Utilities", None]})
    check_sectors(statements, ("energy",))
    with pytest.raises(InputError, match="Did you mean utilities"):
        check_sectors(statements, ("Utility",))
    with pytest.raises(InputError, match="--fundamentals"):
        check_sectors(None, ("Energy",))
