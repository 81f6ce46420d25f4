from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from reading import HEADER, ROWS, WORKERS, features_of, load, read, text

from fedscreen.config.settings import Data
from fedscreen.errors import InputError
from fedscreen.tables import dataset


@pytest.mark.parametrize(
    ("content", "name", "message"),
    [
        ("", "a.csv", "is empty"),
        ("id,day\n", "a.csv", "no rows"),
        ("1,2\n3,4\n", "a.csv", "no header"),
        ("id,day,x,x\na,,1,2\n", "a.csv", "2 columns named 'x'"),
        ("key,day\na,\n", "a.csv", "no column 'id'.*'key', 'day'"),
        ("id,day," + "n" * 257 + "\na,,1\n", "a.csv", "over 256 characters"),
        (
            "id,day," + ",".join(f"c{n}" for n in range(3001)) + "\na," + ",1" * 3001,
            "a.csv",
            "limit is 3,000",
        ),
        (
            'id,day,x\na,2024-01-01,1.5\nb,2024-01-01,2.5\nc,2024-01-01,"1,5"\n',
            "a.csv",
            "line 4: '1,5' does not fit",
        ),
        (
            "id,day\n" + "".join(f"k{n},{np.datetime64('2010-01-01') + n}\n" for n in range(2001)),
            "a.csv",
            "limit is 2,000",
        ),
        (b"PAR1 broken", "a.parquet", "could not be read"),
        (b"PK\x03\x04 broken", "a.xlsx", "not a readable workbook"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_unusable_files(content, name, message, save):
    with pytest.raises(InputError, match=message):
        read(save(content, name))


def test_codes_and_missing_words_for_one_column(save):
    path = save("late,pct,age,job\n" + "98,98,S,S\n1,-1,40,P\n2,97.0,50,<=0\n3,3,3,F\n" * 20)
    assert features_of(path, missing="S")["job"][0] == "S"
    found = features_of(path, missing=["S", "pct=97", "job=P", "job=<=0"])
    assert [found[name][:3] for name in ("age", "pct", "job")] == [
        [None, 40, 50],
        [98, -1, None],
        ["S", None, None],
    ]
    data = {"late": [98, 1, 2] * 200, "pct": [98, -1, 97] * 200}
    found, _ = load(data, special=["late=98", -1])
    assert [column.special for column in found.features] == [(98, -1), (-1,)]
    with pytest.raises(InputError, match="no column 'lates', which --special names"):
        features_of(path, missing="S", special="lates=98")


def test_a_column_goes_by_its_position(save, clean):
    path = save(text(header=["", *HEADER[1:]]))
    with pytest.raises(InputError, match="by its position, as '#1'"):
        read(path)
    assert read(path, id="#1") == clean


def test_all_faults_are_named_at_once(save):
    rows = [list(row) for row in ROWS]
    rows[4][2], rows[5][2], rows[6][3], rows[7][1], rows[8][1] = (
        "New",
        "Old",
        "Same",
        "soon",
        "never",
    )
    rows[9][0] = rows[10][0]
    with pytest.raises(InputError) as raised:
        read(save(text(rows) + "A remark\nTotal,,9,9,\n"), exclude="town")
    for words in (
        "'New'",
        "'Old'",
        "'Same'",
        "'soon'",
        "'never'",
        "repeated ID",
        "'town'",
        "--skip-lines 362,363",
    ):
        assert words in str(raised.value)


@pytest.mark.parametrize(
    "kind", [pytest.param("csv", marks=pytest.mark.thorough), "quoted", "parquet"]
)
def test_a_file_of_many_columns(kind, tmp_path):
    cells = np.random.default_rng(0).integers(0, 99, (400, 6000 if kind == "csv" else 300)) / 4
    frame = pd.DataFrame(cells).add_prefix("x").copy()
    frame = frame.assign(word=['a "b", c', "d"] * 200, y=[0, 1, None, 0] * 100, id=range(400))
    frame.insert(100, "day", "2024-01-05")
    frame = frame.drop(columns="word" if kind == "csv" else [])
    (frame.to_parquet if kind == "parquet" else frame.to_csv)(tmp_path / "a", index=False)
    names = ["x299", "x0", "x150"] + ["word"] * (kind != "csv")
    found = read(tmp_path / "a", columns=names, label="y")
    assert all(found[name] == frame[name].tolist() for name in names)
    assert (len(found["id"][0]), set(found["day"])) == (3 * 400, {"2024-01-05"})


def test_notes_are_codes_with_arguments_and_english_beside_them(save):
    summary = load(save("Loan book\n\nx,z\n1,inf\n\n2,3\n"))[0].summary
    assert [(note.code, note.arguments) for note in summary.coded_notes] == [
        ("encoding", {"encoding": "utf-8"}),
        ("title-lines", {"line": "3"}),
        ("empty-rows-skipped", {"count": "1"}),
        ("infinities", {"names": "z (1)"}),
    ]
    assert len(summary.notes) == 4 and summary.notes[2] == "Empty rows skipped: 1."


def load_again(frame, like=None, **data):
    return dataset.load(Data(**data), frame, WORKERS, dataset.Needs(listed=False), like=like)


def test_a_listed_column_that_has_vanished_is_reported_even_if_it_has_cuts():
    found = load_again(pd.DataFrame({"a": [1, 2]}), columns=("A", "b"), cuts={"b": [1.0]})
    assert [column.name for column in found.features] == ["a"]
    assert found.left_out == [("b", "absent")]


def test_one_copy_serves_another_list_and_says_nothing_of_the_first():
    frame = pd.DataFrame({"id": ["x", "y"], "a": [1, float("inf")], "b": [3, 4]})
    first = load_again(frame, id=("id",), columns=("a", "gone"))
    second = load_again(None, first, id=("id",), columns=("b",))
    assert (second.source, second.keys) == (first.source, first.keys)
    assert second.summary.sha256 == first.summary.sha256
    assert [column.name for column in second.features] == ["b"]
    assert first.summary.notes and not second.summary.notes and not second.left_out


@pytest.mark.parametrize("which", [0, -1], ids=["table", "keys"])
@pytest.mark.parametrize("spoil", [Path.unlink, lambda path: path.write_bytes(b"")])
def test_a_copy_knows_when_scratch_has_lost_part_of_it(which, spoil):
    found = load_again(pd.DataFrame({"id": ["x", "y"], "a": [1, 2]}), id=("id",))
    assert found.is_whole()
    spoil(list(found.sizes)[which])
    assert not found.is_whole()
