import pytest

from kg2019 import UserError
from kg2019.utils.resources import get_core_count, limit_core_count


def test_limit_core_count_only_lowers_the_count_and_restores_it():
    core_count = get_core_count()
    with limit_core_count(core_count + 1), limit_core_count(None):
        assert get_core_count() == core_count
        with limit_core_count(1):
            assert get_core_count() == 1
    assert get_core_count() == core_count
    with pytest.raises(UserError, match="--threads"), limit_core_count(0):
        pass
