from pathlib import Path

import duckdb
import pytest

from fedscreen.errors import Cause, InputError
from fedscreen.tables import sql


def test_a_full_disk_is_not_blamed_on_the_table(tmp_path):
    with pytest.raises(OSError, match="No space left") as caught, sql.database(tmp_path, "t"):
        raise duckdb.IOException('IO Error: Could not write file "x": No space left on device')
    assert Path(caught.value.filename) == tmp_path


def test_nested_blocks_share_a_database_whatever_the_cache_does(tmp_path):
    with sql.database(tmp_path, "t") as outer:
        outer.execute("CREATE TYPE levels AS ENUM ('a')")
        sql._connect.cache_clear()
        with sql.database(tmp_path, "t") as inner:
            assert inner.execute("SELECT 'a'::levels").fetchall() == [("a",)]


def test_a_lost_scratch_file_is_this_machines_failure(tmp_path):
    with pytest.raises(InputError) as caught, sql.database(tmp_path, "t") as cursor:
        cursor.execute(f"FROM read_parquet({sql.path_literal(tmp_path / 'lost')})")
    assert caught.value.cause is Cause.FAILED
