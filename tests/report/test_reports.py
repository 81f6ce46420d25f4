import ast
import copy
import errno
import io
import json
import os
import re
import tempfile
import tomllib
from html.parser import HTMLParser
from pathlib import Path

import msgspec
import numpy as np
import openpyxl
import pytest
from parties import normal, screen, stability

import fedscreen
from fedscreen import FedscreenError, InputError, Result
from fedscreen.errors import POOLING_ONLY
from fedscreen.privacy.disclosure import LEARNT
from fedscreen.report import contents, page, terminal, workbook
from fedscreen.report.words import PLAIN
from fedscreen.results.records import UNASSESSED

HOSTILE = [
    "=1+1",
    "<script>",
    "$x_{$",
    "[/bold]",
    'a"b;--',
    "月收入",
    "<r><t>x</t></r>",
    "{=A1}",
    "http://a.invalid",
    ":smile:",
    "{{ 7*7 }}",
    "name",
]
PACKAGE = Path(fedscreen.__file__).parent


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.texts, self.links = set(), [], []
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.links += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.texts.append(data.strip())


def hostile_data():
    rng = np.random.default_rng(0)
    data = {name: rng.standard_normal(900) for name in HOSTILE}
    data["\x1b[31mred"] = rng.choice(HOSTILE, 900)
    return data


@pytest.fixture(scope="module")
def records():
    days, theirs = {"day": ["2024-01-01", "2024-02-01", "2024-03-01"] * 300}, hostile_data()
    ours = normal("own", 900) | {
        "y": (theirs["=1+1"] > 0).astype(int),
        "<script>": theirs["<script>"],
    }
    rich = {"label": "y", "time": "day", "min_iv": 0, "keep": "own"}
    wide = normal(" ".join(f"x{i}" for i in range(30)), 900) | {
        "flat": [1] * 900,
        "rare": [0] * 899 + [1],
    }
    return {
        "open": screen(
            ours | days, theirs | days, method="open", max_correlation=0.9, **rich
        ).result,
        "regression": screen(ours, theirs, method="regression").result,
        "wide": screen(ours | days, wide, method="open", time="day", period="year").result,
        "sealed": screen(ours | days, wide | theirs, **rich, tell_kept=True, exact=False).result,
        "narrow": screen(
            normal(" ".join("abcdefghijklmnopq"), 300) | {"y": [0, 1] * 150},
            normal("z", 300),
            label="y",
            min_iv=0,
        ).result,
        "empty": screen({"id": range(300)}, {"id": range(300)}).result,
        "stability": stability(theirs | {"absent": ours["own"]}, theirs | days, time="day").result,
        "small": stability(
            normal("x", 150), normal("x", 150) | {"day": days["day"][:150]}, time="day"
        ).result,
    }


@pytest.mark.parametrize("lang", ["en", "zh"])
@pytest.mark.parametrize(
    "name", ["open", "regression", "sealed", "narrow", "wide", "empty", "stability", "small"]
)
@pytest.mark.thorough_after(6)
def test_every_result_renders_offline_and_opens_again(name, lang, records, tmp_path):
    result = Result(records[name])
    result.save(tmp_path, lang)
    terminal.show(result.record)
    parsed = Page((tmp_path / "report.html").read_text("utf-8"))
    assert not parsed.tags & {"script", "link", "iframe"}
    assert all(link.startswith("data:") for link in parsed.links)
    assert ("双方各自获知的信息" if lang == "zh" else "What each side learnt") in parsed.texts
    assert result.record.input.sha256 in parsed.texts
    sheets = openpyxl.load_workbook(tmp_path / "report.xlsx").worksheets
    assert sum(not sheet._charts for sheet in sheets) == 1 + len(result.tables)
    assert Result.load(tmp_path / "result.json").to_dict() == json.loads(
        (tmp_path / "result.json").read_bytes()
    )


@pytest.mark.parametrize("name", ["open", "sealed", "stability"])
def test_names_stay_text_everywhere(name, records, capsys):
    record, names = records[name], [*HOSTILE, "\\x1b[31mred"]
    for html in (page.render(record, PLAIN), Result(record)._repr_html_()):
        parsed = Page(html)
        assert set(names) <= set(parsed.texts) and not parsed.tags & {"script", "r"}
    cells = [
        cell
        for sheet in openpyxl.load_workbook(io.BytesIO(workbook.render(record, PLAIN)))
        for row in sheet
        for cell in row
    ]
    assert set(names) <= {cell.value for cell in cells}
    assert not any(cell.data_type == "f" or cell.hyperlink for cell in cells)
    terminal.show(record)
    terminal.Notes().note(" ".join(hostile_data()))
    printed = capsys.readouterr().out
    assert "\x1b" not in printed and all(printed.count(text) >= 2 for text in names)


def test_the_workbook_holds_the_numbers_of_the_tables(records):
    book = openpyxl.load_workbook(io.BytesIO(workbook.render(records["open"], PLAIN)))
    for table in contents.of(records["open"]).values():
        found = [
            v
            for row in book[table.title].iter_rows(2, values_only=True)
            for v in row
            if isinstance(v, int | float)
        ]
        assert found == pytest.approx(
            [
                v
                for row in table.rows
                for v in row
                if isinstance(v, int | float) and type(v) is not bool
            ],
            rel=1e-14,
        )


def test_a_rounded_vif_is_shown_with_its_own_digits(records):
    record = copy.deepcopy(records["sealed"])
    record.features[0].vif, record.features[0].marks = 30.0, ["vif-over"]
    table = contents.of(record)["features"].select("name", "vif_local", "vif")
    assert table.texts()[0] == ["own", "1", "> 30"] and table.to_dict()["vif"][0] == 30
    sheet = openpyxl.load_workbook(io.BytesIO(workbook.render(record, PLAIN)))["Selection"]
    assert [c.number_format for c in sheet[2] if c.value == 30] == ['"> "#,##0']
    assert "&gt; 30" in page.render(record, PLAIN)


@pytest.mark.parametrize("name", ["open", "regression", "sealed"])
def test_the_report_says_when_a_method_gives_rows_away(name, records):
    assert (POOLING_ONLY in " ".join(Page(page.render(records[name], PLAIN)).texts)) == (
        name != "sealed"
    )


def test_every_phrase_has_its_chinese():
    chinese = tomllib.loads((PACKAGE / "report" / "zh.toml").read_text("utf-8"))
    phrases = {
        p
        for path in PACKAGE.glob("report/templates/*")
        for p in re.findall(r'\bt\("(.*?)"', path.read_text("utf-8"))
    }
    for path in PACKAGE.glob("report/*.py"):
        for call in (
            node
            for node in ast.walk(ast.parse(path.read_text("utf-8")))
            if isinstance(node, ast.Call)
        ):
            place = {"tell": 0, "Word": 0, "Table": 0, "field": 1}.get(
                getattr(call.func, "id", None)
            )
            if place is not None and isinstance(call.args[place], ast.Constant):
                phrases.add(call.args[place].value)
    phrases |= {text for told in LEARNT.values() for text in (told.initiator, told.participant)}
    phrases |= set(UNASSESSED.values())
    assert len(phrases) > 100 and phrases <= chinese.keys()
    for english, translated in chinese.items():
        assert sorted(re.findall("{.*?}", english)) == sorted(re.findall("{.*?}", translated))


def test_a_full_disk_leaves_the_earlier_result_and_rescues_the_new_one(
    records, tmp_path, monkeypatch
):
    out = tmp_path / "out"
    Result(records["empty"]).save(out)
    earlier = {path: path.read_bytes() for path in out.iterdir()}

    def fsync(descriptor):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(os, "fsync", fsync)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    with pytest.raises(InputError, match="No space left") as raised:
        Result(records["open"]).save(out)
    assert {path: path.read_bytes() for path in out.iterdir()} == earlier
    (rescued,) = tmp_path.glob("*.json")
    assert str(rescued) in str(raised.value)
    assert Result.load(rescued).to_dict() == Result(records["open"]).to_dict()


def test_a_fault_in_a_report_loses_no_result_and_leaves_no_earlier_report(
    records, tmp_path, monkeypatch
):
    Result(records["empty"]).save(tmp_path)
    monkeypatch.setattr(page, "render", lambda *_: 1 / 0)
    with pytest.raises(FedscreenError, match=r"ZeroDivisionError.*result\.json is whole"):
        Result(records["open"]).save(tmp_path)
    assert [path.name for path in tmp_path.iterdir()] == ["result.json"]
    assert Result.load(tmp_path).to_dict() == Result(records["open"]).to_dict()


def test_the_partners_name_the_rehearsal_mark_the_charts_and_the_notes_in_chinese(
    records, tmp_path
):
    record = msgspec.structs.replace(records["sealed"], peer_name="Acme", is_rehearsal=True)
    record.input = msgspec.structs.replace(record.input, notes=["Empty rows skipped: 2."])
    Result(record).save(tmp_path, "zh")
    texts = " ".join(Page((tmp_path / "report.html").read_text("utf-8")).texts)
    assert (
        "Acme" in texts and "参与方" not in texts and "演练" in texts and "Empty rows" not in texts
    )
    assert "of Acme's" in repr(Result(record)) and "The bad rate is" in repr(Result(record))
    charts = openpyxl.load_workbook(tmp_path / "report.xlsx").worksheets[-1]._charts
    assert len(charts) == sum(bool(feature.bins) for feature in record.features)
