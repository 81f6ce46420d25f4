"""The page, the workbook and the terminal, on every job's result."""

import base64
import struct
import zlib

import pytest
from reports import FROZEN, HOSTILE, Page, frozen, page_of, stored, workbook_of

import fedscreen
from fedscreen import Result
from fedscreen.report import terminal
from fedscreen.report.compare import side_by_side
from fedscreen.report.jobs import report_of
from fedscreen.report.words import Voice, say
from fedscreen.results.drift import UNANSWERED, Drift
from fedscreen.results.features import UNASSESSED
from fedscreen.results.records import Correlations

ONE_OF_EACH = ("evaluate-exact", "screen-open", "screen-regression", "screen-woe", "stability")


@pytest.mark.parametrize("lang", ["en", "zh"])
@pytest.mark.parametrize(
    "name", [n if n in ONE_OF_EACH else pytest.param(n, marks=pytest.mark.thorough) for n in FROZEN]
)
def test_every_result_renders_offline_with_a_sheet_for_each_table(name, lang):
    record = frozen(name)
    page = page_of(record, lang)
    assert not page.tags & {"script", "link", "iframe"} and not page.links
    assert ("双方各自获知的信息" if lang == "zh" else "What each side learnt") in page.texts
    assert report_of(record, lang).sentences[0] in page.texts
    sheets = workbook_of(record, lang).worksheets[1:]
    assert sum(not sheet._charts for sheet in sheets) == len(Result(record).tables)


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
        said = say(reason, Voice(lang))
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

    record = frozen("screen-open")
    book = workbook_of(record)
    for table in Result(record).tables.values():
        found = numbers(book[table.title].iter_rows(2, values_only=True))
        assert found == pytest.approx(numbers(table.rows), rel=1e-14)


def test_the_workbook_has_each_jobs_charts():
    def charts(record):
        return {sheet.title: len(sheet._charts) for sheet in workbook_of(record) if sheet._charts}

    assert charts(frozen("evaluate")) == {"Verdict": 2, "WOE charts": 8}
    assert charts(frozen("stability")) == {"Trend": 2}
    assert charts(frozen("screen-raw")) == {}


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
        "income initiator 1.003 23.442 no collinear",
        "rare: VIF not assessed: too few rows differ from its commonest value (support guard)",
        "Dropped for VIF, in order: income (23.442)",
        "Keep 3 of 4 features, including 2 of the participant's 2.",
    ]
    assert [line for line in lines if line in expected] == expected


def test_a_narrow_terminal_gets_the_periods_in_several_tables():
    def periods(width):
        _, *by_period = report_of(frozen("stability")).summary(width)
        return [len(listing.table.fields) - 1 for listing in by_period]

    assert (periods(100), periods(35)) == ([3], [2, 1])
