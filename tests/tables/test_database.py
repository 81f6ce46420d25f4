import re
import sys
import traceback
from urllib.parse import quote

import pytest
from databases import PASSWORD, sqlite

from fedscreen.errors import InputError
from fedscreen.tables import database


@pytest.fixture
def url(tmp_path):
    return sqlite(tmp_path / "loans.db", ["a"], [[n] for n in range(5)])


def failure(url, query="SELECT 1"):
    with pytest.raises(InputError) as caught:
        list(database.batches(url, query))
    assert caught.value.__context__ is None or caught.value.__suppress_context__
    assert "hunter2" not in "".join(traceback.format_exception(caught.value))
    return str(caught.value)


def test_rows_come_in_batches_and_the_query_goes_as_written(url, monkeypatch):
    monkeypatch.setattr(database, "_BATCH_CELLS", 4)
    batches = list(database.batches(url, "SELECT a, ':b %s 5%' AS c FROM t;"))
    assert [len(rows) for _, rows in batches] == [2, 2, 1, 0]
    assert batches[2] == (["a", "c"], [(4, ":b %s 5%")])


@pytest.mark.parametrize("query", ["DROP TABLE t", "DELETE FROM t RETURNING a"])
def test_a_query_cannot_write(query, url):
    assert "readonly" in failure(url, query)
    assert next(database.batches(url, "SELECT count(*) FROM t"))[1] == [(5,)]


def test_a_bad_query_is_named(url):
    assert failure(url, "SELECT b FROM t") == f"The query on {url} failed: no such column: b."


def test_a_missing_sqlite_file_is_not_created(tmp_path):
    assert "No such file" in failure(f"sqlite:///{tmp_path}/typo.db")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("bad", "words"),
    [
        ("postgresql://me:x@hunter2@127.0.0.1/loans", "write @ as %40"),
        ("postgresql://127.0.0.1:1/loans?password=x@hunter2", "write @ as %40"),
        ("postgresql://me:hunter2/loans", "is not a database URL"),
        ("nosuch://me:hunter2@127.0.0.1/loans", "not a URL that SQLAlchemy can use: .*nosuch"),
        ("sqlite://me:hunter2@127.0.0.1/loans", "Invalid SQLite URL"),
        ("postgresql+pg8000://me:hunter2@127.0.0.1:1/loans", "needs the driver pg8000"),
        ("sqlite:///${FEDSCREEN_UNSET}", "FEDSCREEN_UNSET. from the environment, which lacks"),
    ],
)
def test_a_bad_url_is_named_without_its_password(bad, words, monkeypatch):
    monkeypatch.setitem(sys.modules, "pg8000", None)
    assert re.search(words, failure(bad))


def test_the_missing_extra_is_named(url, monkeypatch):
    monkeypatch.setitem(sys.modules, "sqlalchemy", None)
    assert "[sql] extra" in failure(url)


@pytest.mark.parametrize(
    "rest",
    [
        "me:${SECRET}@127.0.0.1:1/loans",
        f"me:{quote(PASSWORD, safe='')}@127.0.0.1:1/loans",
        f"127.0.0.1:1/loans?sslmode=require&password={quote(PASSWORD, safe='')}",
    ],
)
def test_a_driver_gets_the_password_and_cannot_repeat_it(rest, monkeypatch):
    def connect(*_, password, **options):
        assert password == PASSWORD
        raise OSError(f"refused {password} or {password!r} or {quote(password, safe='')}")

    monkeypatch.setattr("psycopg.connect", connect)
    monkeypatch.setenv("SECRET", PASSWORD)
    assert failure(f"postgresql+psycopg://{rest}") == (
        'Cannot connect to postgresql+psycopg://127.0.0.1:1/loans: refused *** or "***" or ***.'
    )
