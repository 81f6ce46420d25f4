import numpy as np
import pytest

from fedscreen.store.scratch import fetch, fetch_into, store


@pytest.mark.parametrize("rows", [0, 7, 100_000])
def test_any_run_of_a_stored_array_comes_back(rows, tmp_path):
    values = np.arange(rows)
    path = store(tmp_path, values)
    assert np.array_equal(fetch(path, np.int64), values)
    assert np.array_equal(fetch(path, np.int64, 5, 90_000), values[5:90_005])
    with pytest.raises(OSError, match="cut short"):
        fetch_into(path, 1, np.empty(rows + 1, np.int64))
