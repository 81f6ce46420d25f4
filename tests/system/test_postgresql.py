"""A real PostgreSQL server as the data of either side."""

from urllib.parse import quote

import pandas as pd
import psycopg
import pytest
from databases import PASSWORD, postgresql
from reading import load, read

from fedscreen.errors import InputError
from fedscreen.tables import database

pytestmark = pytest.mark.thorough

TYPED = """
    SELECT lpad(n::text, 6, '0') AS id, date '2024-01-01' + n AS day,
        9007199254740992 + n AS big, (n % 89 / 8.0)::numeric(30, 10) AS amount,
        (n % 7 / 10.0)::real AS rate, n % 3 = 0 AS flag, nullif(n % 5, 0) AS small,
        timestamptz '2024-01-31 23:30-05' AS seen, NULL::int AS blank, ARRAY[n] AS list,
        '{"a": 1}'::jsonb AS document, interval '1 day' AS span
    FROM generate_series(1, 300) AS n"""


@pytest.fixture(scope="module")
def address():
    with postgresql() as running:
        yield running


@pytest.fixture
def url(address, monkeypatch):
    monkeypatch.setenv("DB_PASSWORD", PASSWORD)
    return f"postgresql+psycopg://analyst:${{DB_PASSWORD}}@{address}/postgres"


@pytest.fixture
def connection(address):
    url = f"postgresql://analyst@{address}/postgres"
    with psycopg.connect(url, password=PASSWORD, autocommit=True) as opened:
        yield opened


def test_types_are_kept(url, connection):
    found, _ = load(None, path=url, query=TYPED)
    assert found.source.types[:8] == (
        *("VARCHAR", "DATE", "BIGINT", "DECIMAL(5,3)", "DOUBLE", "BOOLEAN", "BIGINT", "TIMESTAMP"),
    )
    assert [name for name, why in found.left_out if why == "unsupported"] == [
        "list",
        "document",
        "span",
    ]
    cursor = connection.execute(TYPED)
    frame = pd.DataFrame(cursor.fetchall(), columns=[c.name for c in cursor.description])
    options = {"id": ["id", "big"], "columns": ["amount", "rate", "flag", "small"]}
    assert read(None, path=url, query=TYPED, **options) == read(frame, **options)


def test_rows_are_fetched_only_as_they_are_needed(url):
    batches = database.batches(url, "SELECT 1 / (200000 - n) FROM generate_series(1, 200000) AS n")
    assert len(next(batches)[1]) == 50_000
    with pytest.raises(InputError, match="failed: division by zero"):
        list(batches)


@pytest.mark.parametrize(
    ("query", "words"),
    [
        ("SELECT * FROM lons", '"lons" does not exist'),
        ("SELECT 1 FROM pg_class FOR UPDATE", "read-only"),
    ],
)
def test_a_bad_query_is_named(query, words, url):
    with pytest.raises(InputError, match=f"The query on .* failed: .*{words}"):
        load(None, path=url, query=query)


@pytest.mark.parametrize("form", ["analyst:hunter2@{}/postgres", "analyst@{}/?password=hunter2"])
def test_a_refused_login_shows_no_password_even_in_a_traceback(form, address, pair):
    url = f"postgresql+psycopg://{form.format(address)}"
    bank = pair.bank.start(
        "baseline", url, "--query", "SELECT 1", "--out", "b.json", FEDSCREEN_DEBUG="1"
    )
    assert bank.process.wait(60) != 0
    assert "password authentication failed" in bank.output
    assert "hunter2" not in bank.output


def test_both_sides_read_it_afresh_for_each_job_and_keep_no_password(
    url, address, connection, pair
):
    for side in (pair.bank, pair.vendor):
        frame = pd.read_csv(side.folder / "data.csv")
        numbers = ", ".join(f"{name} float8" for name in frame.columns[2:])
        connection.execute(f"CREATE TABLE {side.name} (id text, day date, {numbers})")
        with connection.cursor().copy(f"COPY {side.name} FROM STDIN (FORMAT csv, HEADER)") as copy:
            copy.write((side.folder / "data.csv").read_bytes())
    pair.configure(path=url)
    pair.serve("--jobs", "2", "--query", "SELECT * FROM vendor")
    in_full = f"postgresql+psycopg://analyst@{address}/postgres?password={quote(PASSWORD, safe='')}"
    job = ("screen", in_full, "--query", "SELECT * FROM bank", "--id", "id", "--label", "y")
    matched = []
    for _ in range(2):
        assert (
            pair.bank.start(*job, "--exact", "--config", "bank.toml", "--out", "out").finish() == 0
        )
        matched.append(pair.bank.result["matched_rows"])
        connection.execute("DELETE FROM vendor WHERE id LIKE 'k6__'")
    assert pair.vendor.finish() == 0
    assert matched == [700, 600]
    written = [path for path in pair.bank.folder.parent.rglob("*") if path.is_file()]
    assert [path for path in written if b"hunter2" in path.read_bytes()] == []
