import pickle
from datetime import UTC, date, datetime, time, timedelta, timezone
from decimal import Decimal
from uuid import UUID

import pandas as pd
import pytest
from databases import sqlite
from parties import normal
from reading import HEADER, ROWS, load, read

import fedscreen
from fedscreen.errors import InputError
from fedscreen.tables import database, staging

ALL = "SELECT * FROM t"
AS_STORED = [[number, str(day), *rest] for number, day, *rest in ROWS]
NIGHT = datetime(2024, 1, 31, 23, 30, 0, 5)


@pytest.fixture
def url(tmp_path):
    return sqlite(tmp_path / "loans.db", HEADER, AS_STORED)


def test_a_query_reads_as_a_file_does(url, clean):
    assert read(None, path=url, query=ALL) == clean


@pytest.mark.parametrize(
    ("cells", "sql_type", "texts"),
    [
        (["007", "08"], "VARCHAR", ["007", "08"]),
        (['a,"b"\r\n', "\r", "#\\\0é"], "VARCHAR", ['a,"b"\r\n', "\r", "#\\\0é"]),
        ([0, -(2**53) - 1], "BIGINT", ["0", "-9007199254740993"]),
        ([1, 2**64 + 1], "DECIMAL(20,0)", ["1", "18446744073709551617"]),
        ([1, 10**40 + 1], "VARCHAR", ["1", f"1{1:040}"]),
        ([Decimal("7.00"), Decimal("1E+3")], "BIGINT", ["7", "1000"]),
        ([Decimal(10**19), Decimal("-0.010")], "DECIMAL(22,2)", [f"{10**19}.00", "-0.01"]),
        ([Decimal("1.5"), Decimal("-Infinity")], "DOUBLE", ["1.5", "-inf"]),
        ([0.1 + 0.2, 1e-300], "DOUBLE", ["0.30000000000000004", "1e-300"]),
        ([1, 2.5], "DOUBLE", ["1.0", "2.5"]),
        ([2**53 + 1, 2.5], "VARCHAR", ["9007199254740993", "2.5"]),
        ([1, 2.5, "007"], "VARCHAR", ["1", "2.5", "007"]),
        ([True, False], "BOOLEAN", ["true", "false"]),
        ([date(2024, 1, 31)], "DATE", ["2024-01-31"]),
        ([NIGHT], "TIMESTAMP", ["2024-01-31 23:30:00.000005"]),
        (
            [NIGHT.replace(tzinfo=timezone(timedelta(hours=-5)))],
            "TIMESTAMP",
            ["2024-02-01 04:30:00.000005"],
        ),
        ([time(9, 30, tzinfo=UTC)], "TIME", ["09:30:00"]),
        ([UUID(int=1)], "VARCHAR", [str(UUID(int=1))]),
        (["Köln".encode()], "VARCHAR", ["Köln"]),
        ([b"\xff"], "BLOB", ["\\xFF"]),
        ([], "VARCHAR", []),
    ],
)
def test_a_type_is_settled_by_all_the_batches(cells, sql_type, texts, monkeypatch):
    batches = ((["v"], [[cell]]) for cell in [None, *cells, None])
    monkeypatch.setattr(database, "batches", lambda url, query: batches)
    source = load(None, path="sqlite://", query=ALL, columns=[])[0].source
    assert source.types == (sql_type,)
    found = source.rows(f"SELECT c0::VARCHAR FROM {source.scan}")
    assert [text for (text,) in found] == [None, *texts, None]


def test_the_hash_follows_the_rows_and_not_their_order(url):
    def sha256(query):
        return load(None, path=url, query=query)[0].summary.sha256

    assert sha256(ALL) == sha256(f"{ALL} ORDER BY rate DESC")
    others = [
        f"{ALL} LIMIT 359",
        f"{ALL} UNION ALL {ALL}",
        "SELECT 1 a",
        "SELECT '1' a",
        "SELECT 1 b",
    ]
    assert len(set(map(sha256, [ALL, *others]))) == 6


def test_a_database_is_never_taken_to_be_unchanged(url):
    assert staging.version_of(url) != load(None, path=url, query=ALL)[0].version


def test_no_task_carries_the_urls_options(url):
    keys = load(None, path=f"{url}?timeout=12345", query=ALL, id="id")[0].keys
    assert b"timeout" not in pickle.dumps(keys)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"query": f"{ALL} WHERE false"}, "no rows in the query on sqlite"),
        ({"query": "SELECT *, id FROM t"}, "are named 'id'. .* with AS"),
        ({"query": "SELECT x'00' AS b UNION SELECT 1"}, "'b' mixes bytes"),
        ({"query": ALL, "names": ["a"]}, "takes no --names"),
        ({"query": ALL, "path": "loans.csv"}, "must be a database URL"),
        ({"query": ""}, "needs a query"),
    ],
)
def test_what_cannot_be_read_is_named(options, words, url):
    with pytest.raises(InputError, match=words):
        load(None, **{"path": url} | options)


def test_a_query_beside_a_table_is_not_ignored():
    with pytest.raises(InputError, match="must be a database URL"):
        load(pd.DataFrame({"a": [1]}), query=ALL)


@pytest.mark.thorough
def test_a_rehearsal_gives_a_files_result_whatever_the_order_of_the_rows(tmp_path):
    bank = pd.DataFrame(normal("a b", 700) | {"id": [f"{n:04}" for n in range(700)]})
    bank["y"] = (bank["a"] > 0.3).astype(int)
    vendor = pd.DataFrame(normal("c", 700) | {"id": bank["id"]})
    url = sqlite(tmp_path / "bank.db", bank.columns, bank.to_numpy().tolist())

    def figures(data, **options):
        result = fedscreen.screen(data, id="id", label="y", local_peer=vendor, **options)
        return [(feature.name, feature.iv) for feature in result.record.features]

    assert figures(url, query=f"{ALL} ORDER BY b") == figures(bank)
