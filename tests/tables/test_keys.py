import hashlib
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from parties import attempt, normal, screen
from reading import WORKERS, digests_by_row, load

from fedscreen.arrays import KEY_RECORD
from fedscreen.errors import InputError, RefusedError
from fedscreen.store.scratch import store
from fedscreen.tables.keys import Keys

COMMON = [f"common-{n}" for n in range(300)]


def keys_of(table, **options):
    return load(table, **{"id": "id"} | options)[0].keys


def matched(ours, theirs, peer=None, **options):
    """How many keys the two sides have in common, as they would go into the match."""
    their_keys = keys_of(theirs, **{"id": options.get("id", "id")} | (peer or {}))
    our_keys = keys_of(ours, **options).spelt_as(their_keys.shapes, WORKERS)
    return len({*digests_by_row(our_keys).values()} & {*digests_by_row(their_keys).values()})


def fault(table, **options):
    with pytest.raises(InputError) as raised:
        keys_of(table, **options)
    return str(raised.value)


@pytest.fixture
def files(tmp_path):
    """Two CSV files with these raw cells as IDs, besides 300 that match."""

    def write(*sides):
        for name, ids in zip("ab", sides, strict=True):
            rows = "".join(
                f"{key},{n % (7 + ord(name))}\n" for n, key in enumerate([*ids, *COMMON])
            )
            (tmp_path / f"{name}.csv").write_text(f"id,{name}\n{rows}")
        return tmp_path / "a.csv", tmp_path / "b.csv"

    return write


MD5 = hashlib.md5(b"k").hexdigest()


@pytest.mark.parametrize(
    ("ours", "theirs", "matches"),
    [
        (
            ["990000200001010017", "", "990000200001010025"],
            ["990000200001010025", "", "990000200001010018"],
            1,
        ),
        (["007", "07", "12e3"], ["7", "12000", "NA"], 0),
        (["007", "07", "7", "NA", "12e3"], ["007", "07", "7", "NA", "12e3"], 5),
        (["ABCDEF01-1234-1234-1234-0123456789AB"], ["abcdef01-1234-1234-1234-0123456789ab"], 1),
        (["NULL", "NULL", "\\N"], ["NULL"], 0),
        (["123.0", "v1.0"], ["123", "v1"], 1),
        (['"k1"', " k2 ", ' "k3" ', "\tk4"], ["k1", "k2", "k3", "k4"], 4),
        (["99000020000101001x", MD5.upper(), "Abc"], ["99000020000101001X", MD5, "abc"], 2),
    ],
)
def test_which_ids_match(ours, theirs, matches, files):
    paths = files(ours, theirs)
    assert matched(*paths) == 300 + matches
    assert keys_of(paths[0]).blank == sum(key in ("", "NULL", "\\N") for key in ours)


@pytest.mark.parametrize("cell", ["1.10101E+17", "1234567890123456.0", "1E+17", '"1,10101E+17"'])
def test_an_id_that_a_spreadsheet_damaged_is_refused(cell, files):
    message = fault(files(["ok", cell], [])[0])
    assert "line 3" in message and "spreadsheet" in message


def test_ids_stored_as_numbers_match_their_text_unless_digits_are_lost():
    ours = normal("a") | {"id": [float(n) for n in range(599)] + [float("nan")]}
    theirs = normal("b") | {"id": [str(n) for n in range(600)]}
    assert matched(ours, theirs) == 599
    ours["id"][0] = 990000200001010017.0
    assert "lost digits" in fault(ours)


def test_a_repeated_id_is_refused_with_a_count_and_an_example(files):
    message = fault(files(["k1", "k2", " k1", "k1"], [])[0])
    assert "2 row(s), such as 'k1' on line 4" in message and "--duplicates" in message


@pytest.mark.parametrize(("rule", "rows"), [("first", range(300)), ("last", range(150, 450))])
def test_a_rule_picks_among_repeats(rule, rows):
    keys = keys_of({"id": COMMON + COMMON[:150]}, duplicates=rule)
    assert (keys.rows().tolist(), keys.repeated) == (list(rows), 150)


@pytest.mark.parametrize("algorithm", ["md5", "sha256", "sm3"])
def test_ids_are_normalised_and_then_hashed(algorithm):
    plain = [f"99000020000101{n:03}X" for n in range(600)]
    hashed = [hashlib.new(algorithm, key.encode()).hexdigest().upper() for key in plain]
    ours, theirs = (
        normal("a") | {"id": [f" {key.lower()}" for key in plain]},
        normal("b") | {"id": hashed},
    )
    assert matched(ours, theirs, id_hash=algorithm) == 600
    job = attempt("screen", ours, theirs)
    for error in (job.result, job.answered):
        assert isinstance(error, RefusedError)
        assert (
            "18 characters" in str(error) and "--id-hash" in str(error) and algorithm in str(error)
        )


def test_no_match_is_explained_by_shapes_and_nothing_finer():
    job = attempt(
        "screen",
        normal("a") | {"id": [f"{n:08}" for n in range(600)]},
        normal("b") | {"id": range(1000, 1600)},
    )
    assert "No ID matched" in str(job.result) and "Too few IDs" in str(job.answered)
    assert "8 digits, and the other side's 4 digits" in str(job.result)
    assert {"type": "InitiatorKeys", "shapes": [[8, "digits"]]} in job.transcript.messages()


@pytest.mark.parametrize(
    "spell",
    [
        lambda day: f"{day.year}/{day.month}/{day.day}",
        lambda day: int(f"{day:%Y%m%d}"),
        lambda day: f"{day:%d/%m/%Y} 00:00",
        lambda day: f"{day.year}年{day.month}月{day.day}日",
        lambda day: day,
    ],
)
def test_an_id_plus_a_date_spelt_differently(spell):
    days = pd.date_range("2024-01-01", periods=30).repeat(20)
    people = [f"p{n}" for n in range(600)]
    ours = normal("a") | {"who": people, "when": [f"{day:%Y-%m-%d}" for day in days]}
    hashed = [hashlib.md5(person.encode()).hexdigest() for person in people]
    theirs = {"key": hashed, "date": [spell(day) for day in days]}
    options = {"id": ["who", "when"], "id_hash": "md5", "peer": {"id": ["key", "date"]}}
    assert matched(ours, pd.DataFrame(theirs)[::-1], **options) == 600


def test_the_parts_of_a_key_do_not_run_together():
    ours = normal("a") | {
        "p": [*COMMON, *(f"{n}a" for n in range(300))],
        "q": ["z"] * 300 + ["b"] * 300,
    }
    theirs = normal("b") | {"p": [*COMMON, *map(str, range(300))], "q": ["z"] * 300 + ["ab"] * 300}
    assert matched(ours, theirs, id=["p", "q"]) == 300
    job = attempt("screen", ours, theirs, id=["p", "q"], peer={"id": "p"})
    assert all(
        isinstance(e, InputError) and "ID columns" in str(e) for e in (job.result, job.answered)
    )


def applications_and_snapshots(spell, people=1000):
    days = pd.Timestamp("2024-02-01") + pd.to_timedelta(np.arange(people) * 7 % 90, "D")
    ours = pd.DataFrame({"who": range(people), "applied": days.strftime("%d/%m/%Y")})
    months = pd.period_range("2024-01", periods=4, freq="M")
    theirs = pd.DataFrame(
        [(who, spell(month), who % 7 + month.month) for who in range(people) for month in months],
        columns=["who", "snapshot", "x"],
    )
    return ours.assign(copy=np.arange(people) % 7 + days.month), theirs


MONTHLY = {"id": ["who", "applied"], "peer": {"id": ["who", "snapshot"]}}


@pytest.mark.parametrize(
    "spell",
    [
        str,
        lambda m: m.start_time.date(),
        lambda m: m.end_time.date(),
        lambda m: 100 * m.year + m.month,
    ],
    ids=["month", "first day", "last day", "202401"],
)
def test_daily_dates_meet_monthly_snapshots(spell):
    ours, theirs = applications_and_snapshots(spell)
    job = attempt("screen", ours, theirs, **MONTHLY)
    assert isinstance(job.result, RefusedError)
    assert "'applied'" in str(job.result) and "--key-month applied" in str(job.result)
    assert "'snapshot'" in str(job.answered)
    assert matched(ours, theirs, key_month="applied", **MONTHLY) == 1000


def test_the_match_pairs_each_application_with_its_own_month():
    job = screen(*applications_and_snapshots(str), key_month="applied", **MONTHLY)
    assert (job.result.matched_rows, job["x"].marks) == (1000, ["exactly-collinear"])


def test_a_lag_takes_an_earlier_snapshot():
    ours, theirs = applications_and_snapshots(str)
    rows = [matched(ours, theirs, key_month=f"Applied:{lag}", **MONTHLY) for lag in (1, 2)]
    assert rows == [1000, 1000 - ours["applied"].str.contains("/02/").sum()]


@pytest.mark.thorough
def test_a_poor_match_that_goes_ahead_names_the_part_to_the_initiator_alone():
    job = screen(*applications_and_snapshots(str, 10_000), **MONTHLY)
    assert 300 < job.result.matched_rows < 400
    assert any("--key-month applied" in note for note in job.notes)
    assert "InitiatorKeys" not in job.transcript.kinds("initiator")


def test_snapshots_on_other_days_are_cut_by_their_owner():
    data = applications_and_snapshots(lambda month: f"{month}-15")
    job = attempt("screen", *data, key_month="applied", **MONTHLY)
    assert all(
        isinstance(e, InputError) and "key_month" in str(e) for e in (job.result, job.answered)
    )
    peer = MONTHLY["peer"] | {"key_month": "snapshot"}
    assert matched(*data, key_month="applied", id=MONTHLY["id"], peer=peer) == 1000


@pytest.mark.parametrize(
    ("setting", "words"),
    [
        ("copy", "must be the date in a key"),
        ("applied:-1", "0 to 120"),
        ("who", "not a date"),
        ("day", "no column"),
    ],
)
def test_a_key_month_that_cannot_be_used(setting, words):
    assert words in fault(applications_and_snapshots(str)[0], key_month=setting, id=MONTHLY["id"])


def test_two_applications_in_a_month_are_a_repeated_key():
    ours, _ = applications_and_snapshots(str)
    ours.loc[1, "who"] = 0
    assert "cut to months" in fault(ours, key_month="applied", id=MONTHLY["id"])


def test_the_hint_on_the_ids_form_goes_with_any_refusal_for_too_few():
    ids = [*map(str, range(100)), *(f"{n:08}" for n in range(100, 600))]
    job = attempt("screen", normal("a") | {"id": ids}, normal("b") | {"id": range(600)})
    assert "Only 100 of 600" in str(job.result) and "8 digits" in str(job.answered)


@pytest.mark.parametrize(
    "spell",
    [
        lambda digest: digest[8:24],
        lambda digest: digest[8:24].upper(),
        lambda digest: f"0x{digest}",
        lambda digest: f"0x{digest.upper()}",
    ],
)
def test_digests_are_spelt_as_the_participant_spells_them(spell):
    plain = [f"u{n}" for n in range(600)]
    theirs = normal("b") | {"id": [spell(hashlib.md5(key.encode()).hexdigest()) for key in plain]}
    assert matched(normal("a") | {"id": plain}, theirs, id_hash="md5") == 600


def test_one_part_of_a_key_can_be_hashed():
    ours = normal("a") | {"who": [f"u{n}" for n in range(600)], "card": ["k1", "k2"] * 300}
    theirs = ours | {"who": [hashlib.md5(key.encode()).hexdigest() for key in ours["who"]]}
    key = {"id": ["who", "card"]}
    assert matched(ours, theirs, **key, id_hash="who=md5") == 600
    for wrong in (None, "md5"):
        error = attempt("screen", ours, theirs, **key, id_hash=wrong).result
        assert "--id-hash who=md5." in str(error)
    assert "not in the key" in fault(ours, **key, id_hash="a=md5")


def test_a_repeated_word_for_no_id_is_named_as_such():
    ours = normal("a") | {"id": [*map(str, range(590)), *["NA"] * 10]}
    assert "give --missing NA" in fault(ours)
    both = {"missing": "NA"}
    assert matched(ours, ours, **both, peer=both) == 590


def test_rows_at_a_step_run_on_from_one_file_to_the_next(tmp_path):
    records = np.zeros(100, KEY_RECORD)
    records["row"] = np.arange(100)[::-1]
    keys = SimpleNamespace(files=[store(tmp_path, part) for part in np.split(records, [3, 41, 41])])
    for step in (1, 7, 200):
        assert Keys.rows(keys, step).tolist() == records["row"][::step].tolist()
