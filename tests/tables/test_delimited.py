"""Files as people save them give the clean file's values, or a message that names the cause."""

import csv
import unicodedata

import pytest
from parties import screen, stability
from reading import (
    CHINESE,
    DECIMAL_COMMAS,
    HEADER,
    ROWS,
    amounts,
    comma,
    features_of,
    lines_with,
    read,
    text,
)

from fedscreen.errors import InputError


def test_the_clean_file(clean):
    assert [clean[name] for name in HEADER[2:]] == [[row[i] for row in ROWS] for i in (2, 3, 4)]
    assert clean["day"] == [row[1].isoformat() for row in ROWS]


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


@pytest.mark.thorough
def test_both_jobs_and_both_roles_read_such_files(save):
    plain, messy = (
        save(text(), "plain.csv"),
        save(("Bericht;;;;\n" + FORMS["thousands with dots"]).encode("utf-16")),
    )
    for files in ((plain, messy), (messy, plain)):
        assert screen(*files).steps == ["amount", "rate", "city"]
        assert max(stability(*files, exclude="id").values("psi").values()) < 1e-5


@pytest.mark.parametrize("length", [140_000, 3_000_000])
def test_a_very_long_cell(length, save):
    path = save(f'x,note\n1,short\n2,"a, {"b" * length}"\n3,short\n')
    assert features_of(path, columns="x") == {"x": [1, 2, 3]}
