"""The page, the workbook and the terminal, on every job's result."""

import base64
import re
import struct
import textwrap
import zlib

import pytest
from reports import FROZEN, HOSTILE, Page, frozen, page_of, stored, workbook_of

import fedscreen
from fedscreen import Result
from fedscreen.report import terminal
from fedscreen.report.charts import Axis
from fedscreen.report.compare import side_by_side
from fedscreen.report.contents import Listing
from fedscreen.report.jobs import report_of
from fedscreen.report.table import Field, Table
from fedscreen.results.chosen import leading
from fedscreen.results.drift import UNANSWERED, Drift
from fedscreen.results.features import UNASSESSED
from fedscreen.results.records import Correlations

ONE_OF_EACH = ("evaluate-exact", "screen-open", "screen-regression", "screen-woe", "stability")


@pytest.mark.parametrize("lang", ["en", "zh"])
@pytest.mark.parametrize(
    "name", [n if n in ONE_OF_EACH else pytest.param(n, marks=pytest.mark.thorough) for n in FROZEN]
)
def test_every_result_renders_offline_on_a_few_sheets_with_no_jargon_for_the_sides(name, lang):
    record = frozen(name)
    page = page_of(record, lang)
    assert not page.tags & {"script", "link", "iframe"} and not page.links
    assert ("双方各自获知的信息" if lang == "zh" else "What each side learnt") in page.texts
    assert report_of(record, lang).sentences[0] in page.texts
    book = workbook_of(record, lang)
    assert len(book.worksheets) <= 6
    cells = [cell for sheet in book for row in sheet.values for cell in row]
    said = " ".join(map(str, [*page.texts, *cells]))
    assert not re.findall("(?i)initiator|participant|发起方|参与方", said)


@pytest.mark.parametrize("lang", ["en", "zh"])
def test_features_with_no_figure_render_with_their_reasons(lang):
    drifts = stored("stability")
    drifts.features[0].band = "small-sample"
    drifts.features[0].period_bands = {"2025": "small-sample"}
    drifts.features.append(Drift("gone", reason_code="absent"))
    for record, reason in (
        (drifts, UNANSWERED["absent"]),
        (stored("sealed"), UNASSESSED["support"]),
    ):
        said = report_of(record, lang).say(reason)
        assert any(said in text for text in page_of(record, lang).texts)
        assert any(said in row for sheet in workbook_of(record, lang) for row in sheet.values)


def test_a_screening_of_no_features_renders(capsys):
    record = frozen("screen-raw")
    record.features = []
    record.steps = []
    terminal.show_report(report_of(record))
    assert "Keep 0 of 0" in capsys.readouterr().out
    assert "Selection" in page_of(record).texts and "Selection" in workbook_of(record)


def hostile(job):
    """A result that names a feature or a vendor, and a level, by each hostile text."""
    if job == "compare":
        return fedscreen.compare(dict.fromkeys(HOSTILE, Result(frozen("evaluate")))).record
    if job == "overview":
        return side_by_side(dict.fromkeys(HOSTILE, hostile("stability")))
    record = frozen(job)
    name = "region" if job == "stability" else "arrears"
    for text in HOSTILE:
        features = frozen(job, {name: text, "north": text}).features
        record.features.append(next(f for f in features if f.name == text))
    return record


@pytest.mark.parametrize("job", ["screen-woe", "evaluate", "stability", "compare", "overview"])
def test_users_text_stays_text_everywhere(job, capsys):
    record = hostile(job)
    shown = {text.replace("\x1b", "\\x1b") for text in HOSTILE}
    for page in (page_of(record), Page(Result(record)._repr_html_())):
        assert shown <= set(page.texts) and not page.tags & {"script", "r"}
    cells = [cell for sheet in workbook_of(record) for row in sheet for cell in row]
    assert shown <= {cell.value for cell in cells}
    assert not any(cell.data_type == "f" or cell.hyperlink for cell in cells)
    terminal.show_report(report_of(record))
    terminal.Notes().note(" ".join(HOSTILE))
    printed = capsys.readouterr().out
    assert "\x1b" not in printed and all(printed.count(text) >= 2 for text in shown)


def test_the_workbook_holds_the_numbers_of_the_tables():
    def numbers(rows):
        cells = (cell for row in rows for cell in row)
        return [c for c in cells if isinstance(c, int | float) and not isinstance(c, bool)]

    record = frozen("evaluate-exact")
    book = workbook_of(record)
    rows = [row for sheet in book for row in sheet.values]
    for table in Result(record).tables.values():
        if table.title in book:
            found = list(book[table.title].values)[1:]
        else:
            first = [row[:2] for row in rows].index((table.title, None)) + 2
            found = rows[first : first + len(table)]
        assert numbers(found) == pytest.approx(numbers(table.rows), rel=1e-14)


def test_the_workbook_has_each_jobs_charts():
    def charts(name):
        return sum(len(sheet._charts) for sheet in workbook_of(frozen(name)))

    assert [charts(name) for name in ("evaluate", "stability", "screen-raw")] == [10, 2, 0]


def test_the_workbooks_curves_draw_on_their_own_cells_and_differ_in_dash():
    record = frozen("evaluate")
    book = workbook_of(record)
    curves = book["Charts"]._charts[0].series
    for curve, model in zip(curves, (record.gain.baseline, leading(record)), strict=True):
        sheet, cells = curve.yVal.numRef.f.split("!")
        assert [cell.value for (cell,) in book[sheet][cells]] == [bads for _, bads in model.roc]
    assert [curve.spPr.ln.prstDash for curve in curves] == ["dash", "solid"]


def test_a_table_too_wide_for_a_page_is_split_with_nothing_lost():
    months = [Field(f"m{n}", f"20{20 + n // 12}-{n % 12 + 1:02}", "3") for n in range(36)]
    table = Table("PSI", [Field("name", "Feature"), *months], [["x" * 60, *range(36)]])
    parts = table.parts()
    assert len(parts) == 3 and {part.rows[0][0] for part in parts} == {"x" * 60}
    assert [cell for part in parts for cell in part.rows[0][1:]] == list(range(36))
    assert parts[0].parts() == parts[:1]


@pytest.mark.parametrize(
    ("values", "ticks"),
    [
        ([0.012, 0.028, None], [0, 0.01, 0.02, 0.03]),
        ([-13, 41], [-20, 0, 20, 40, 60]),
        ([-0.3], [-0.3, -0.2, -0.1, 0]),
        ([None], [0, 0.005]),
    ],
)
def test_an_axis_has_round_ticks_and_holds_zero(values, ticks):
    axis = Axis.around(values)
    assert axis.ticks == ticks and (axis.at(ticks[0]), axis.at(ticks[-1])) == (0, 100)


def test_a_wide_correlation_matrix_is_a_picture_with_a_pixel_for_each_pair():
    size = 25
    matrix = [[float(i == j) for j in range(size)] for i in range(size)]
    matrix[3][7] = matrix[7][3] = -1.0
    record = frozen("screen-open")
    record.correlations = Correlations([f"x{i}" for i in range(size)], ["initiator"] * size, matrix)
    (link,) = page_of(record).links
    png = base64.b64decode(link.removeprefix("data:image/png;base64,"))
    assert png.startswith(b"\x89PNG\r\n\x1a\n")
    chunks = {}
    rest = png[8:]
    while rest:
        end = 8 + int.from_bytes(rest[:4])
        assert zlib.crc32(rest[4:end]) == int.from_bytes(rest[end : end + 4])
        chunks[rest[4:8]] = rest[8:end]
        rest = rest[end + 4 :]
    assert struct.unpack(">IIBBBBB", chunks[b"IHDR"]) == (size, size, 8, 3, 0, 0, 0)
    pixels = zlib.decompress(chunks[b"IDAT"])

    def colour(row, column):
        index = pixels[row * (size + 1) + 1 + column]
        return chunks[b"PLTE"][3 * index : 3 * index + 3].hex()

    assert [colour(3, 3), colour(3, 4), colour(3, 7)] == ["b23a2e", "ffffff", "2166ac"]


def test_the_terminal_lists_features_then_remarks_then_the_verdict(capsys):
    terminal.show_report(report_of(stored("sealed")))
    lines = [" ".join(line.split()) for line in capsys.readouterr().out.splitlines()]
    expected = [
        "Feature Party Local VIF Joint VIF Final VIF Kept Reason",
        "income you 1.003 23.442 no collinear",
        "rare: VIF not assessed: too few rows differ from its commonest value (support guard)",
        "Dropped for VIF, in order: income (23.442)",
        "Keep 3 of 4 features, including 2 of the vendor's 2.",
    ]
    assert [line for line in lines if line in expected] == expected


@pytest.mark.parametrize(
    ("width", "expected"),
    [
        (40, ["Name             Joint VIF", "收入_last_month        1.5"]),
        (22, ["Name            Joint", "                  VIF", "收入_last_month   1.5"]),
        (16, ["Name      Joint", "            VIF", "收入_last   1.5", "_month"]),
    ],
)
def test_a_table_folds_at_spaces_before_it_breaks_a_name(width, expected, monkeypatch, capsys):
    monkeypatch.setattr(terminal, "_UNBOUNDED", width)
    fields = [Field("name", "Name"), Field("vif", "Joint VIF", "1")]
    terminal.show([Listing(Table("", fields, [["收入_last_month", 1.5]]))])
    lines = textwrap.dedent(capsys.readouterr().out).splitlines()
    assert [line.rstrip() for line in lines if line.strip("─ ")] == expected


def test_a_narrow_terminal_gets_the_periods_in_several_tables():
    def periods(width):
        _, *by_period = report_of(frozen("stability")).summary(width)
        return [len(listing.table.fields) - 1 for listing in by_period]

    assert (periods(100), periods(35)) == ([3], [2, 1])
