"""Files as people save them give the clean file's values, or a message that names the cause."""

import csv
import datetime
import gzip
import importlib
import io
import pickle
import sys
import unicodedata
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pyreadstat
import pytest
import xlwt
from parties import normal, screen, stability

from fedscreen.config import settings
from fedscreen.errors import InputError
from fedscreen.store import pool
from fedscreen.store.scratch import fetch
from fedscreen.tables import dataset, dates

HEADER = ["id", "day", "amount", "rate", "city"]
ROWS = [
    [
        f"{n:05}",
        datetime.date(2024, 1 + n % 12, 1 + n % 28),
        None if n % 10 == 3 else 1000.25 * (n * 37 % 1201) - 5000,
        n % 97 / 1000,
        ["Köln", "Zürich, CH", "Genève"][n % 3],
    ]
    for n in range(360)
]
CHINESE = [[*row[:4], ["北京", "上海市", "广州"][n % 3]] for n, row in enumerate(ROWS)]


def text(rows=ROWS, header=HEADER, spell=None, **dialect):
    buffer, spell = io.StringIO(), spell or {}
    spelt = [
        [spell.get(name, lambda v: v)(v) for name, v in zip(HEADER, row, strict=True)]
        for row in rows
    ]
    csv.writer(buffer, **{"lineterminator": "\n"} | dialect).writerows([header, *spelt])
    return buffer.getvalue()


def read(path, period="day", **options):
    """Everything that a job would see of the file."""
    data = settings.load(None, {"path": path, "id": "id", "time": "day"} | options).data
    with pool.start(settings.Compute(threads=1)) as workers:
        found, seen = dataset.load(data, None, workers, dataset.Needs()), {}
        for column in found.features:
            values = column.read()
            seen[column.name.lower()] = [
                None if np.isnan(v) else values.levels[int(v)] if values.levels else v
                for v in values.numbers
            ]
        if found.time is not None:
            periods = dates.periods(found.source, found.time, data, period)
            seen["day"] = [[*periods.names, None][code] for code in periods.read()]
        if found.keys:
            seen["id"] = [fetch(file, np.uint64).tolist() for file in found.keys.files]
        return seen


@pytest.fixture
def save(tmp_path):
    def write(content, name="data.csv"):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return tmp_path / name

    return write


@pytest.fixture
def clean(save):
    return read(save(text(), "clean.csv"))


def test_the_clean_file(clean):
    assert [clean[name] for name in HEADER[2:]] == [[row[i] for row in ROWS] for i in (2, 3, 4)]
    assert clean["day"] == [row[1].isoformat() for row in ROWS]


def amounts(spelling):
    return {"amount": lambda v: "" if v is None else spelling(v)}


def comma(spelt):
    return spelt.translate(str.maketrans(".,", ",."))


def lines_with(extra, at):
    lines = text().splitlines(keepends=True)
    return "".join([*lines[:at], extra, *lines[at:]])


DECIMAL_COMMAS = amounts(lambda v: comma(str(v))) | {"rate": lambda v: comma(str(v))}
FORMS = {
    **{f"encoding {name}": text().encode(name) for name in ("utf-8-sig", "utf-16", "utf-16-be")},
    "utf-16 with tabs": text(delimiter="\t", lineterminator="\r\n").encode("utf-16"),
    "decomposed accents and hard spaces": unicodedata.normalize("NFD", text()).replace(
        ", CH", ",\u00a0CH"
    ),
    "crlf": text(lineterminator="\r\n"),
    "cr": text(lineterminator="\r"),
    "mixed line ends": text().replace("\n", "\r\n", 7),
    "no final line end": text().rstrip(),
    "tabs": text(delimiter="\t"),
    "bars": text(delimiter="|"),
    "all quoted": text(quoting=csv.QUOTE_ALL),
    "semicolons": text(delimiter=";"),
    "semicolons and decimal commas": text(delimiter=";", spell=DECIMAL_COMMAS),
    "quoted decimal commas": text(spell=DECIMAL_COMMAS),
    "separator hint": "sep=;\n" + text(delimiter=";"),
    "title": "Loan book, 2024\n\n" + text(),
    "padded title": "Loan book,,,,\nExported,2024-05-01,by,,\n,,,,\n" + text(),
    "empty rows": lines_with("\n,,,,\n  \n", 50) + ",,,,\n\n",
    "an empty row after each": text(lineterminator="\r\r\n"),
    "trailing separators": text(lineterminator=",\n"),
    "unnamed index": "".join(f"{n or ''},{line}\n" for n, line in enumerate(text().splitlines())),
    "padded names": text(header=[" ID", "Day ", " AMOUNT ", "Rate", "City\u00a0"]),
    "padded cells": text(
        spell=dict.fromkeys(("id", "day", "rate", "city"), lambda v: f" {v}\u3000")
    ),
    **{
        f"blank as {mark}": text(spell={"amount": lambda v, mark=mark: mark if v is None else v})
        for mark in ("NA", "N/A", "NULL", "#N/A", "\\N", "null", "NaN", " ")
    },
    "percentages": text(spell={"rate": lambda v: f"{100 * v:.1f}%"}),
    "thousands": text(spell=amounts(lambda v: f"{v:,.2f}")),
    "thousands with dots": text(
        delimiter=";", spell=DECIMAL_COMMAS | amounts(lambda v: comma(f"{v:,.2f}"))
    ),
    "thousands with spaces": text(spell=amounts(lambda v: f"{v:,.2f}".replace(",", "\u202f"))),
    "currency and brackets": text(
        spell=amounts(lambda v: f"(${-v:,.2f})" if v < 0 else f"${v:,.2f}")
    ),
    "trailing minus": text(spell=amounts(lambda v: f"{-v}-" if v < 0 else v)),
    "kept from a spreadsheet": text(spell=amounts(lambda v: f"'{v}") | {"id": lambda v: f'="{v}"'}),
    "full-width digits": text(spell={"id": lambda v: "".join(chr(ord(c) + 0xFEE0) for c in v)}),
    "exponents": text(spell=amounts(lambda v: f"{v:.12E}")),
    "2024/1/5": text(spell={"day": lambda d: f"{d.year}/{d.month}/{d.day}"}),
    "2024年1月5日": text(spell={"day": lambda d: f"{d.year}年{d.month}月{d.day}日"}),
    **{
        form: text(spell={"day": lambda d, form=form: d.strftime(form)})
        for form in (
            "%Y%m%d",
            "%d/%m/%Y",
            "%m/%d/%Y",
            "%d.%m.%Y",
            "%d-%b-%Y",
            "%B %d, %Y",
            "%Y-%m-%d 23:59:59.5",
            "%Y-%m-%dT00:30:00+08:00",
            "%m/%d/%Y 1:05 PM",
        )
    },
}


@pytest.mark.parametrize("form", FORMS)
def test_text_forms(form, save, clean):
    assert read(save(FORMS[form])) == clean


@pytest.mark.parametrize("levels", ["是 否", "已婚 未婚", "36个月 60个月"])
def test_gbk_with_only_a_few_characters(levels, save):
    cells = levels.split() * 100
    path = save(("n,x\n" + "".join(f"{n},{cell}\n" for n, cell in enumerate(cells))).encode("gbk"))
    assert read(path, id=None, time=None)["x"] == cells


def test_booleans_are_alike_in_every_format(save, tmp_path):
    pd.DataFrame({"x": [True, False] * 9}).to_parquet(tmp_path / "a.parquet")
    book = workbook(tmp_path / "a.xlsx", [["x"], *[[True], [False]] * 9])
    for path in (save("x\n" + "TRUE\nfalse\n" * 9), tmp_path / "a.parquet", book):
        assert read(path, id=None, time=None) == {"x": [1, 0] * 9}


def test_wrapped_names_and_a_dated_title(save):
    content = 'Extract,date:,2024-01-05\n"annual\nincome","open\nloans",c\n1,2,3\n4,5,6\n'
    assert read(save(content), id=None, time=None) == {
        "annual income": [1, 4],
        "open loans": [2, 5],
        "c": [3, 6],
    }


def test_a_parent_folder_is_no_partition_and_nan_hides_no_identifier(tmp_path):
    (folder := tmp_path / "x=1" / "data").mkdir(parents=True)
    phones = [*(13_800_000_000.0 + n for n in range(80)), *[np.nan] * 20]
    pq.write_table(
        pa.table({"x": range(100), "phone": phones, "__index_level_0__": range(100)}),
        folder / "0.parquet",
    )
    assert read(folder, id=None, time=None) == {"x": list(range(100))}


def test_gbk(save):
    assert read(save(text(CHINESE).encode("gbk")))["city"] == [row[4] for row in CHINESE]


@pytest.mark.parametrize("encoding", ["utf-8", "gbk"])
def test_the_first_chinese_cell_may_come_late(save, encoding):
    cities = ["plain"] * 60_000 + ["北京市朝阳区"] * 20
    path = save(("city\n" + "\n".join(cities)).encode(encoding))
    assert read(path, id=None, time=None)["city"] == cities


@pytest.mark.parametrize("form", ["%b-%Y", "%Y-%m", "%Y%m", "%Y年%m月"])
def test_months(form, save, clean):
    path = save(text(spell={"day": lambda d: d.strftime(form)}))
    assert read(path, "month")["day"] == [day[:7] for day in clean["day"]]
    with pytest.raises(InputError, match="only a month"):
        read(path, "week")


def test_parquet_as_a_file_and_as_a_folder(tmp_path, clean):
    frame = pd.DataFrame(ROWS, columns=HEADER)
    frame.astype({"rate": "float32", "day": "datetime64[ms]", "city": "category"}).to_parquet(
        tmp_path / "it's [1].parquet"
    )
    assert read(tmp_path / "it's [1].parquet") == clean
    (tmp_path / "parts").mkdir()
    (tmp_path / "parts" / "_SUCCESS").touch()
    frame[:100].to_parquet(tmp_path / "parts" / "0.parquet", index=False)
    frame[100:][HEADER[::-1]].to_parquet(tmp_path / "parts" / "1.parquet", index=False)
    found = read(tmp_path / "parts")
    assert found | {"id": [found["id"][0] + found["id"][1]]} == clean


def test_text_and_numbers_stay_in_step_over_many_files_and_row_groups(tmp_path):
    for part in range(4):
        n = np.random.default_rng(part).integers(0, 9, 30_000)
        frame = pd.DataFrame(
            {"n": n, "spelt": [f"{v}00%" for v in n], "word": [f"w{v}" for v in n]}
        )
        frame.to_parquet(tmp_path / f"{part}.parquet", row_group_size=5000)
    found = read(tmp_path, id=None, time=None)
    assert found["n"] == found["spelt"] == [int(word[1]) for word in found["word"]]


def workbook(path, *sheets):
    book = openpyxl.Workbook()
    for number, rows in enumerate(sheets):
        sheet = book.create_sheet(f"Part {number}")
        for row in rows:
            sheet.append(row)
    book.save(path)
    return path


def test_xlsx(tmp_path, clean):
    with_errors = [["#N/A" if cell is None else cell for cell in row] for row in ROWS]
    assert read(workbook(tmp_path / "a.xlsx", [["Loan book"], [], HEADER, *with_errors])) == clean
    shifted = [[None, *row] for row in [HEADER, *ROWS]]
    both = workbook(tmp_path / "b.xlsx", [["notes"]], shifted)
    assert read(both, sheet="part 1") == clean
    with pytest.raises(InputError, match=r"'Part 0', 'Part 1'.*--sheet"):
        read(both)


def test_xls(tmp_path, clean):
    book, day = xlwt.Workbook(), xlwt.easyxf(num_format_str="yyyy-mm-dd")
    sheet = book.add_sheet("data")
    for r, row in enumerate([HEADER, *ROWS]):
        for c, cell in enumerate(row):
            sheet.write(r, c, cell, *([day] if c == 1 else []))
    book.save(tmp_path / "a.xls")
    assert read(tmp_path / "a.xls") == clean


def test_a_workbook_keeps_tiny_numbers_and_refuses_long_numeric_ids(tmp_path):
    path = workbook(
        tmp_path / "a.xlsx", [["id", "x"], [123456789012345, 1.23456789e-12], [1234567890123456, 2]]
    )
    assert read(path, id=None, time=None, columns="x")["x"] == [1.23456789e-12, 2]
    with pytest.raises(InputError, match=r"line 3.*spreadsheet"):
        read(path, time=None)


EARLY = [[row[0], row[1].replace(day=1 + n % 11), *row[2:]] for n, row in enumerate(ROWS)]
WHOLE = [[*row[:2], 1001 + n, n % 2, row[4]] for n, row in enumerate(ROWS)]
UNCLEAR = {
    "day or month first": (
        text(EARLY, spell={"day": lambda d: f"{d:%d/%m/%Y}"}),
        r"'day', line \d+.*--date-order",
        {"date_order": "dmy"},
        EARLY,
    ),
    "1,234": (
        text(WHOLE, spell=amounts(lambda v: f"{v:,}")),
        "'amount', line 2: '1,001'.*--decimal",
        {"decimal": "point"},
        WHOLE,
    ),
    "1.234": (
        text(WHOLE, delimiter=";", spell=amounts(lambda v: comma(f"{v:,}"))),
        "'amount', line 2: '1.001'.*--decimal",
        {"decimal": "comma"},
        WHOLE,
    ),
    "totals": (
        text() + "Total,,99,1,\n",
        "line 362.*totals.*'id'.*--skip-lines 362",
        {"skip_lines": [362]},
        ROWS,
    ),
    "合计": (text() + ",合计,99,1,\n\n", "line 362.*totals", {"skip_lines": [362]}, ROWS),
    "unlabelled totals": (
        text() + f",,{sum(row[2] or 0 for row in ROWS)},,\n",
        "line 362.*'amount'.*sum",
        {"skip_lines": [362]},
        ROWS,
    ),
    "words among numbers": (
        text(spell={"amount": lambda v: "unknown" if v is None else v}),
        "'amount', line 5: 'unknown'.*--missing.*--text",
        {"missing": ["Unknown"]},
        ROWS,
    ),
    "a long row": (
        lines_with("a,b,c,d,e,f\n", 40),
        "line 41 has 6 cells.*--skip-lines 41",
        {"skip_lines": [41]},
        ROWS,
    ),
    "a short row": (
        text().replace(",Köln\n", "\n", 1),
        "line 2 has 4 cells.*--short-rows pad",
        {"short_rows": "pad"},
        [[*ROWS[0][:4], None], *ROWS[1:]],
    ),
    "a header again": (
        lines_with(",".join(HEADER) + "\n", 99),
        "line 100",
        {"skip_lines": [100]},
        ROWS,
    ),
    "two stray quotes": (
        text(CHINESE) + 'x,2024-01-01,1,1,"A\ny,2024-01-01,1,1,B"\n',
        "line 362: a quotation mark",
        {"skip_lines": [362, 363]},
        CHINESE,
    ),
    "an open quote": (
        text() + 'x,2024-01-01,1,1,"Kö\n',
        "line 362: a quotation mark",
        {"skip_lines": [362]},
        ROWS,
    ),
}


@pytest.mark.parametrize("form", UNCLEAR)
def test_an_unclear_form_names_its_place_and_the_option_that_settles_it(form, save):
    content, message, option, rows = UNCLEAR[form]
    with pytest.raises(InputError, match=message):
        read(save(content))
    assert read(save(content), **option) == read(save(text(rows)))


def test_late_surprises_in_a_number_column_are_not_lost(save):
    start = "id,x\n" + "".join(f"#{n},{n % 7}\n" for n in range(70_000))
    for last, value in (("0.6", 0.6), ("50%", 0.5), ('"1,234.5"', 1234.5)):
        found = read(save(f"{start}z,{last}\n"), time=None)["x"]
        assert (len(found), found[-1]) == (70_001, value)
    for word in ("oops", "2023_01"):
        with pytest.raises(InputError, match=f"line 70002: '{word}'"):
            read(save(f"{start}z,{word}\n"), time=None)


def test_a_mostly_worded_number_column_does_not_become_text(save):
    path = save("x\n" + "no record\n" * 500 + "".join(f"{n % 3}\n" for n in range(100)))
    with pytest.raises(InputError, match="'no record' is not a number"):
        read(path, id=None, time=None)
    assert read(path, id=None, time=None, text="x")["x"][-1] == "0"


def test_lines_are_counted_past_cells_that_span_lines(save):
    path = save('id,x,note\na,1,"two\nlines"\n\nb,2,5\'11"\nc,3,ok\nd,oops,ok\n')
    with pytest.raises(InputError, match="line 7: 'oops'"):
        read(path, time=None)
    assert read(path, time=None, columns="note")["note"] == ["two\nlines", "5'11\"", "ok", "ok"]


def test_blank_lines_of_a_single_column_are_missing_values(save):
    assert read(save('x\n1\n\n2\n""\n\n'), id=None, time=None)["x"] == [1, None, 2, None, None]


def test_many_all_blank_rows_with_no_id_could_be_people(save):
    path = save("x,y\n" + "1,2\n,\n" * 50)
    with pytest.raises(InputError, match=r"line 3.*--empty-rows"):
        read(path, id=None, time=None)
    assert [
        len(read(path, id=None, time=None, empty_rows=rule)["x"]) for rule in ("keep", "skip")
    ] == [100, 50]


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


def test_both_jobs_and_both_roles_read_such_files(save):
    plain, messy = (
        save(text(), "plain.csv"),
        save(("Bericht;;;;\n" + FORMS["thousands with dots"]).encode("utf-16")),
    )
    for files in ((plain, messy), (messy, plain)):
        assert screen(*files).steps == ["amount", "rate", "city"]
        assert max(stability(*files, exclude="id").values("psi").values()) < 1e-5


def features_of(source, **options):
    return read(source, id=None, time=None, **options)


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize("place", ["a", "b"])
def test_the_decimal_mark_is_settled_on_the_whole_file(place, order, save):
    rows = [["1.004", "7"] for _ in range(6000)]
    rows[5900]["ab".index(place)] = '"12,5"'
    found = features_of(save("a,b\n" + "\n".join(map(",".join, rows[::order]))))
    assert found["a"][3000] == 1004 and 12.5 in found[place]


def test_a_file_that_shows_both_marks_settles_neither(save):
    with pytest.raises(InputError, match=r"'a', line 2: '1\.004' could hold"):
        features_of(save('a,b,c\n1.004,0.5,1\n2.005,1,"0,5"\n'))


@pytest.mark.parametrize(
    ("word", "encoding"),
    [
        *((word, "utf-8") for word in ("Köln", "Łódź", "€40 fee", "Москва", "缺失", "北京")),
        *((word, "cp1252") for word in ("Köln", "Zürich")),
    ],
)
def test_one_word_settles_the_encoding(word, encoding, save):
    content = "n,x\n" + "".join(f"{n / 7},{cell}\n" for n, cell in enumerate([word, "plain"] * 99))
    assert features_of(save(content.encode(encoding)))["x"][:2] == [word, "plain"]


@pytest.mark.parametrize("word", ["缺失", "女", "100元"])
def test_gbk_that_could_be_something_else_asks(word, save):
    path = save(("n,x\n" + f"1,{word}\n2,plain\n" * 99).encode("gbk"))
    with pytest.raises(InputError, match=r"could be .*gb18030.*--encoding"):
        features_of(path)
    assert features_of(path, encoding="gbk")["x"][0] == word


@pytest.mark.parametrize("packing", ["gzip", "bz2", "lzma", "zip"])
def test_packed_files(packing, save, tmp_path, clean):
    if packing != "zip":
        path = save(importlib.import_module(packing).compress(text().encode()), "packed")
    else:
        with zipfile.ZipFile(path := tmp_path / "a.zip", "w") as archive:
            archive.writestr("folder/data.csv", text())
            archive.writestr("__MACOSX/folder/._data.csv", "")
    assert read(path) == clean
    with pytest.raises(InputError, match="could not be unpacked"):
        read(save(path.read_bytes()[:-30], "short.zip"))


def test_a_zip_of_two_tables_names_them(tmp_path):
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        for name in ("a.csv", "b.csv"):
            archive.writestr(name, text())
    with pytest.raises(InputError, match=r"2 files \(a.csv, b.csv\)"):
        read(tmp_path / "a.zip")


@pytest.mark.parametrize("kind", ["feather", "xport", "sav", "dta"])
def test_feather_sas_spss_and_stata(kind, tmp_path, clean):
    frame, path = pd.DataFrame(ROWS, columns=HEADER), tmp_path / "data"
    if kind == "feather":
        frame.to_feather(path)
    else:
        getattr(pyreadstat, f"write_{kind}")(frame, str(path))
    found = read(path)
    assert found.pop("rate") == pytest.approx(clean.pop("rate"), rel=1e-15) and found == clean


def test_labelled_codes_are_categories_and_the_extra_is_named(tmp_path, monkeypatch):
    frame, path = pd.DataFrame({"job": [1, 2, 3] * 9, "age": [20, 99, 30] * 9}), tmp_path / "a.sav"
    labels = {"job": {1: "clerk", 2: "cook", 3: "pilot"}, "age": {99: "unknown"}}
    pyreadstat.write_sav(frame, str(path), variable_value_labels=labels)
    assert features_of(path) == {"job": ["clerk", "cook", "pilot"] * 9, "age": [20, 99, 30] * 9}
    monkeypatch.setitem(sys.modules, "pyreadstat", None)
    with pytest.raises(InputError, match=r"SPSS file.*\[sas\]"):
        features_of(path)


@pytest.mark.parametrize(
    ("content", "name"),
    [
        ('{"a": 1}\n{"a": 2}\n', "JSON"),
        ("<html><table>", "HTML"),
        (pickle.dumps([1]), "pickle"),
        (gzip.compress(b"RDX3\nX\n", mtime=0), "R data"),
        (b"SQLite format 3\0", "SQLite"),
        (bytes(12) + b"\xc2\xea\x81\x60" + bytes(2000), "not a readable SAS"),
    ],
    ids=lambda value: str(value)[:10],
)
def test_other_formats_are_named(content, name, save):
    with pytest.raises(InputError, match=name):
        features_of(save(content))


def test_parquet_folders_as_spark_and_impala_write_them(tmp_path):
    (part := tmp_path / "env=prod" / "table" / "region=north").mkdir(parents=True)
    for n, name in enumerate(["part-0.snappy.parquet", "part-1.c000"]):
        columns = {"x": [n, n], "city": ["Köln".encode()] * 2, "photo": [b"\xff"] * 2}
        pq.write_table(pa.table(columns), part / name)
    (part / "notes.txt").write_text("not data")
    assert features_of(part.parent) == {
        "x": [0, 0, 1, 1],
        "city": ["Köln"] * 4,
        "region": ["north"] * 4,
    }
    (part.parent / "_delta_log").mkdir()
    for folder in (part.parent, part):
        with pytest.raises(InputError, match="Delta table"):
            features_of(folder)


def test_merged_cells_and_a_note_beside_the_table(tmp_path):
    rows = [
        ["Loan book"],
        ["region", "x", None, "odds", 50],
        *(["north", n % 7] for n in range(90)),
    ]
    book = openpyxl.load_workbook(path := workbook(tmp_path / "a.xlsx", rows))
    for cells in ("A1:B1", "A3:A47", "A48:A92"):
        book["Part 0"].merge_cells(cells)
    book.save(path)
    assert features_of(path) == {"region": ["north"] * 90, "x": [n % 7 for n in range(90)]}


def test_opendocument_is_named_since_its_merged_cells_would_be_blanks(tmp_path):
    with zipfile.ZipFile(tmp_path / "a.ods", "w") as book:
        book.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        book.writestr("META-INF/manifest.xml", "<manifest/>")
        book.writestr("content.xml", '<table:table table:name="a"></table:table>')
    with pytest.raises(InputError, match="OpenDocument"):
        features_of(tmp_path / "a.ods")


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
    job = screen(data, normal("x"), special=["late=98", -1], peer={"special": []})
    assert job.values("coverage") == pytest.approx({"late": 2 / 3, "pct": 2 / 3, "x": 1})
    with pytest.raises(InputError, match="no column 'lates', which --special names"):
        features_of(path, missing="S", special="lates=98")


def test_a_file_with_no_header(save, clean):
    body = text().partition("\n")[2]
    for content in (body, "u,OWN\nv,RENT\nu,RENT\nv,OWN\n", "1001|C|5.9|C\n1002|D|5.3|C\n"):
        with pytest.raises(InputError, match=r"no header.*--names"):
            features_of(save(content))
    assert read(save(body), names=HEADER) == clean
    assert read(save("a,b,c,d,e\n" + body), names=HEADER, header_line=1) == clean
    with pytest.raises(InputError, match="5 cells, but --names gives 4"):
        read(save(body), names=HEADER[:4])


def test_two_headers_row_names_and_spaces(save):
    rows, expected = (
        [f"{n % 5},{n % 3}\n" for n in range(30)],
        {"a": [*range(5)] * 6, "b": [0, 1, 2] * 10},
    )
    doubled, spaced = "X1,X2\na,b\n" + "".join(rows), ("a,b\n" + "".join(rows)).replace(",", " ")
    for content, message, option in (
        (doubled, "--header-line 2", {"header_line": 2}),
        (spaced, "--separator ' '", {"separator": " "}),
    ):
        with pytest.raises(InputError, match=message):
            features_of(save(content))
        assert features_of(save(content), **option) == expected
    assert (
        features_of(save("a,b\n" + "".join(f'"{n}",{row}' for n, row in enumerate(rows))))
        == expected
    )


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
    ("spell", "options"),
    [
        (lambda d: (d - datetime.date(1899, 12, 30)).days + 0.5, {"day_numbers": "excel"}),
        (lambda d: (d - datetime.date(1960, 1, 1)).days, {"day_numbers": "sas"}),
        (lambda d: f"Q{(d.month + 2) // 3} {d.year}", {"period": "quarter"}),
    ],
)
def test_day_numbers_and_quarters(spell, options, save):
    path = save(text(spell={"day": spell}))
    assert read(path, **options) == read(save(text(), "clean.csv"), options.get("period", "day"))
    with pytest.raises(InputError, match=r"--day-numbers|only a quarter"):
        read(path)


@pytest.mark.parametrize("kind", ["csv", "quoted", "parquet"])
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


def test_a_declared_number_matches_however_it_is_stored_or_spelt(save, tmp_path):
    path = save('t,c,x\n45296.0,3.0,"-99,5"\n0.0,4.0,"1,5"\n')
    options = {"day_numbers": "excel", "text": "c", "missing": ["t=0", "c=3", "x=-99,5"]}
    found = read(path, id=None, time="t", columns=["c", "x"], **options)
    assert found == {"day": ["2024-01-05", None], "c": [None, "4.0"], "x": [None, 1.5]}
    narrow = pd.DataFrame({"a": [-9.9, 1] * 300, "b": [99999999, 1] * 300}, dtype="float32")
    narrow["widened"] = narrow["a"].astype(float)
    job = screen(narrow.assign(id=range(600)), {"id": range(600)}, special=[-9.9, 99999999])
    assert job.values("coverage") == dict.fromkeys(narrow, 0.5)


def test_stata_months_and_a_feather_column_that_cannot_be_read(tmp_path):
    frame = pd.DataFrame({"day": pd.to_datetime(["2024-01-01", "2024-02-01"]), "x": [1.5, 2]})
    frame.to_stata(tmp_path / "a.dta", convert_dates={"day": "tm"}, write_index=False)
    frame.assign(band=pd.cut(frame["x"], 2)).to_feather(tmp_path / "a.feather")
    for name in ("a.dta", "a.feather"):
        found = read(tmp_path / name, "month", id=None)
        assert (found["day"], found["x"]) == (["2024-01", "2024-02"], [1.5, 2])


def test_a_note_right_beside_a_table_and_a_sparse_column_apart_from_it(tmp_path):
    rows = [["a", "b", None, None, "sparse"], *([n % 3, 1, None, None, n % 2] for n in range(30))]
    rows += [[n % 3, 1] for n in range(60)]
    rows[4][2] = "check this"
    found = features_of(workbook(tmp_path / "a.xlsx", rows))
    assert (list(found), found["sparse"]) == (["a", "b", "sparse"], [0, 1] * 15 + [None] * 60)


@pytest.mark.parametrize(
    ("encoding", "words"),
    [
        ("big5", "自有 租賃 親屬"),
        ("big5", "台北市 高雄市 新竹縣"),
        ("shift_jis", "東京都 大阪府 北海道"),
        ("euc_kr", "서울 부산 대구"),
        ("cp1250", "Łódź Kraków Gdańsk"),
        ("cp1250", "Plzeň Brno Budějovice"),
        ("cp1251", "Москва Казань Пермь"),
        ("cp1254", "İstanbul Muğla Şanlıurfa"),
        ("cp1252", "España Málaga Genève"),
        ("cp1252", "São °C"),
        ("cp850", "Köln München Düsseldorf"),
        ("euc_jp", "東京都 大阪府 北海道"),
        ("gbk", "男 女"),
    ],
)
def test_another_code_page_is_read_rightly_or_asked_for(encoding, words, save):
    cells = words.split() * 100
    path = save(("n,x\n" + "".join(f"{n / 8},{c}\n" for n, c in enumerate(cells))).encode(encoding))
    try:
        found = features_of(path)
    except InputError as error:
        assert "--encoding" in str(error)
        found = features_of(path, encoding=encoding)
    assert found["x"] == cells


def test_value_labels_stand_for_their_codes_and_either_names_the_bad(tmp_path):
    frame = pd.DataFrame({"id": range(600), "y": [1, 1, 2] * 200, "home": [1, 2] * 300})
    labels = {"y": {1: "good", 2: "bad"}, "home": {1: "own", 2: "rent"}}
    pyreadstat.write_sav(frame, str(path := tmp_path / "a.sav"), variable_value_labels=labels)
    for bad in ("bad", 2):
        job = screen(path, {"id": range(600)}, label="y", bad=bad, binning="quantile")
        assert job.result.match.by_label["bad"].rows == 200
    assert stability(path, {"home": ["own", "rent"] * 300}, columns="home")["home"].psi < 1e-5
    with pytest.raises(InputError, match=r"'bad', 'good'.*--bad"):
        features_of(path, label="y")


def test_spss_codes_are_blank_unless_declared(tmp_path):
    frame, path = pd.DataFrame({"x": [-8, -9, 5], "z": [-8, 1, 2]}), tmp_path / "a.sav"
    ranges = {"x": [{"lo": -9, "hi": -8}], "z": [-8]}
    pyreadstat.write_sav(frame, str(path), missing_ranges=ranges)
    assert features_of(path) == {"x": [None, None, 5], "z": [None, 1, 2]}
    assert features_of(path, special=["x=-8", -9]) == {"x": [-8, -9, 5], "z": [None, 1, 2]}


@pytest.mark.parametrize(
    ("kind", "form", "counts"),
    [
        *(("xport", form, [23376, 23407]) for form in ("MONYY7.", "YYMMN6.", "YYQ6.")),
        ("dta", "%tdDD/NN/CCYY", [23376, 23407]),
        ("dta", "%tcDDmonCCYY_HH:MM", [23376 * 86_400_000, 23407 * 86_400_000]),
        ("sav", "MOYR8", [161_151 * 86_400, 161_182 * 86_400]),
    ],
)
def test_dates_in_any_display_format_are_dates(kind, form, counts, tmp_path):
    frame, path = pd.DataFrame({"day": np.array(counts, float), "x": [1.5, 2]}), tmp_path / "a"
    getattr(pyreadstat, f"write_{kind}")(frame, str(path), variable_format={"day": form})
    assert read(path, id=None) == {"x": [1.5, 2], "day": ["2024-01-01", "2024-02-01"]}
    assert list(features_of(path)) == ["x"]


def test_statas_weeks_are_dates(tmp_path):
    frame = pd.DataFrame({"day": [64 * 52.0, 64 * 52 + 5]})
    pyreadstat.write_dta(frame, str(tmp_path / "a"), variable_format={"day": "%tw"})
    assert read(tmp_path / "a", id=None) == {"day": ["2024-01-01", "2024-02-05"]}


def test_formulas_that_were_never_worked_out_are_named(tmp_path):
    rows = [["a", "twice"], *([n, f"=2*A{n + 2}"] for n in range(30))]
    path = workbook(tmp_path / "a.xlsx", rows)
    with pytest.raises(InputError, match="'twice' has formulas with no saved values"):
        features_of(path)
    assert features_of(path, exclude="twice") == {"a": [*range(30)]}


def test_row_names_in_any_order_and_padded_account_numbers(save):
    numbers = np.random.default_rng(0).choice(10**7, 300, replace=False)
    ages = (numbers % 60).tolist()
    named = '"age","n"\n' + "".join(f'"{n}",{n % 60},1\n' for n in numbers)
    padded = "account,age,n\n" + "".join(f"{n:016},{n % 60:03},1\n" for n in numbers)
    assert features_of(save(named)) == features_of(save(padded)) == {"age": ages, "n": [1] * 300}


@pytest.mark.parametrize("length", [140_000, 3_000_000])
def test_a_very_long_cell(length, save):
    path = save(f'x,note\n1,short\n2,"a, {"b" * length}"\n3,short\n')
    assert features_of(path, columns="x") == {"x": [1, 2, 3]}


def test_the_default_may_not_make_most_rows_bad(save):
    path = save("y,x\n" + "1,5\n1,6\n1,7\n2,8\n" * 100)
    with pytest.raises(InputError, match=r"75% of the rows bad.*--bad"):
        features_of(path, label="y")
    assert features_of(path, label="y", bad=1) == features_of(path, label="y", bad=2)
    assert features_of(save("y,x\n" + "1,5\n0,6\n" * 200 + "1,7\n" * 9), label="y")


def test_cuts_find_their_levels_or_are_refused_by_name():
    ours, theirs = {"home": ["own", "rent", "family"] * 200}, {"home": ["rent"] * 600}
    found = stability(ours, theirs, cuts={"home": [["Own"], ["Rent", "Family"]]})["home"]
    assert [cell.rows for cell in found.bins[:2]] == [200, 400] and found.band == "shifted"
    with pytest.raises(InputError, match="'Owner' of 'home', which the file lacks"):
        stability(ours, theirs, cuts={"home": [["Owner"], ["Tenant", "family"]]})
    codes, cuts = {"purpose": [0, 1, 2] * 200}, {"purpose": [[0, 2], [1]]}
    with pytest.raises(InputError, match="--text purpose"):
        stability(codes, codes, cuts=cuts)
    job = stability(codes, codes, cuts=cuts, text="purpose", peer={"text": "purpose"})
    assert [cell.rows for cell in job["purpose"].bins[:2]] == [400, 200]
