"""report.xlsx: the verdict, the tables on a few sheets, and the charts."""

import io
from collections import defaultdict
from itertools import islice
from typing import Any

import xlsxwriter
from rich.cells import cell_len

from fedscreen.report.contents import Cells, Chart, Report
from fedscreen.report.table import Rounded, Table
from fedscreen.report.words import Voice, localise, say

# By a field's style, or by a rounded number's prefix or decimals.
_NUMBER_FORMATS = {
    "text": "General",
    "count": "#,##0",
    "amount": "General",
    "whole percent": "0%",
    "percent": "0.0%",
    "fine percent": "0.00%",
    "> ": '"> "#,##0',
    "0": "#,##0",
    **{str(decimals): f"{0:.{decimals}f}" for decimals in range(1, 5)},
}
_OWN_SHEETS = ("own_model", "features", "bins")  # tables long enough to sort and filter
_SHEET_ROWS = 2**20  # Excel's limit
_MOST_CHARTS = 60
_CHARTS_ACROSS = 3
_CHART_ROWS = 15  # the cells that a chart of the default size covers
_CHART_COLUMNS = 8
_WIDEST = 44  # characters in a column, past which its text wraps
_SENTENCE_COLUMNS = 5
_SENTENCE_WIDTH = 90  # characters that so many columns surely hold
_LINE_HEIGHT = 15  # points
_TALLEST = 409  # Excel's limit for a row
_A4 = 9
_HEADING = {"bold": True, "bg_color": "#E8EDF3", "bottom": 1}

Places = dict[str, tuple[str, int]]  # each table's sheet, and the row of its headings


def render(report: Report) -> bytes:
    buffer = io.BytesIO()
    # In memory, since the library's temporary files would outlive a crash.
    with xlsxwriter.Workbook(buffer, {"in_memory": True}) as book:
        formats = _formats(book)
        tables = report.tables
        first = [name for name in report.verdict_tables if name in tables]
        alone = [name for name in _OWN_SHEETS if name in tables]
        rest = [name for name in tables if name not in (*first, *alone)]
        places: Places = {}

        def add_sheet(title: str) -> _Sheet:
            return _Sheet(book.add_worksheet(report.say(title)), formats, report.voice)

        verdict = add_sheet("Verdict")
        verdict.add_sentences(report.sentences)
        for name in first:
            verdict.add_titled(tables[name].filled())
        for name in alone:
            places[name] = add_sheet(tables[name].title).fill(tables[name])
        if rest:
            details = add_sheet("Details")
            for name in rest:
                places[name] = details.add_titled(tables[name])
        if charts := list(islice(report.charts(), _MOST_CHARTS)):
            sheet = add_sheet("Charts").sheet
            for number, chart in enumerate(charts):
                down, across = divmod(number, _CHARTS_ACROSS)
                drawn = _draw(book, chart, places)
                sheet.insert_chart(down * _CHART_ROWS, across * _CHART_COLUMNS, drawn)
    return buffer.getvalue()


def _formats(book: Any) -> dict[str, Any]:
    styles: dict[str, dict[str, Any]] = {
        **{style: {"num_format": code} for style, code in _NUMBER_FORMATS.items()},
        "prose": {"text_wrap": True},
        "headline": {"text_wrap": True, "bold": True},
        "title": {"bold": True, "font_size": 13},
        "left": _HEADING,
        "right": _HEADING | {"align": "right"},
    }
    return {name: book.add_format(style | {"valign": "top"}) for name, style in styles.items()}


class _Sheet:
    """Filled from the top down."""

    def __init__(self, sheet: Any, formats: dict[str, Any], voice: Voice) -> None:
        self.sheet = sheet
        self._formats = formats
        self._voice = voice
        self._row = 0
        self._lines: dict[int, int] = {}  # in each row that has more than one
        self._widths: dict[int, int] = defaultdict(lambda: 12)
        sheet.set_paper(_A4)
        sheet.set_landscape()
        sheet.fit_to_pages(1, 0)

    def add_sentences(self, sentences: list[str]) -> None:
        self._widths[0] = _WIDEST
        for column in range(_SENTENCE_COLUMNS):
            self.sheet.set_column(column, column, self._widths[column])
        for row, sentence in enumerate(sentences):
            style = self._formats["prose" if row else "headline"]
            self.sheet.merge_range(row, 0, row, _SENTENCE_COLUMNS - 1, "", style)
            _write_text(self.sheet, row, 0, sentence, style)
            self._make_room(row, cell_len(sentence) // _SENTENCE_WIDTH + 1)
        self._row = len(sentences) + 1

    def add_titled(self, table: Table) -> tuple[str, int]:
        title = say(table.title, self._voice)
        _write_text(self.sheet, self._row, 0, title, self._formats["title"])
        self._row += 1
        return self._add(table)

    def fill(self, table: Table) -> tuple[str, int]:
        self.sheet.freeze_panes(1, 1)
        self.sheet.autofilter(0, 0, min(len(table), _SHEET_ROWS - 1), len(table.fields) - 1)
        return self._add(table)

    def _add(self, table: Table) -> tuple[str, int]:
        top = self._row
        for column, heading in enumerate(table.headings(self._voice)):
            style = table.fields[column].style
            side = "left" if style == "text" else "right"
            _write_text(self.sheet, top, column, heading, self._formats[side])
            self._widths[column] = max(self._widths[column], cell_len(heading) + 3)
            for row, cells in enumerate(table.rows[:_SHEET_ROWS], top + 1):
                self._write(row, column, cells[column], style)
            self.sheet.set_column(column, column, min(self._widths[column], _WIDEST))
        self._row += len(table) + 2
        return self.sheet.name, top

    def _write(self, row: int, column: int, cell: object, style: str) -> None:
        cell = localise(cell, self._voice)
        if isinstance(cell, str) and cell:
            _write_text(self.sheet, row, column, cell, self._formats["prose"])
            self._widths[column] = max(self._widths[column], cell_len(cell) + 2)
            self._make_room(row, cell_len(cell) // _WIDEST + 1)
        elif isinstance(cell, int | float):
            if isinstance(cell, Rounded):
                style = cell.prefix or str(cell.decimals)
            self.sheet.write_number(row, column, cell, self._formats[style])

    def _make_room(self, row: int, lines: int) -> None:
        """Spreadsheets do not always fit a row to its wrapped text."""
        if lines > self._lines.get(row, 1):
            self._lines[row] = lines
            self.sheet.set_row(row, min(_LINE_HEIGHT * lines, _TALLEST))


def _draw(book: Any, chart: Chart, places: Places) -> Any:
    def placed(options: dict[str, Any]) -> dict[str, Any]:
        return {key: _range(v, places) if isinstance(v, Cells) else v for key, v in options.items()}

    drawn = book.add_chart(chart.kind)
    for series in chart.series:
        drawn.add_series(placed(series))
    if chart.line:
        line = book.add_chart({"type": "line"})
        line.add_series(placed(chart.line))
        drawn.combine(line)
    drawn.set_title(placed({"name": chart.title, "name_font": {"size": 11}}))
    drawn.set_x_axis(placed(chart.x_axis or {}))
    has_several_series = chart.line or len(chart.series) > 1
    drawn.set_legend({"position": "bottom"} if has_several_series else {"none": True})
    return drawn


def _range(cells: Cells, places: Places) -> list[Any]:
    sheet, top = places[cells.table]
    return [
        sheet,
        top + cells.first_row,
        cells.first_column,
        top + cells.last_row,
        cells.last_column,
    ]


def _write_text(sheet: Any, row: int, column: int, text: str, style: Any) -> None:
    """Never with `write`, which makes formulas and links of some text."""
    if text.startswith("<r>"):  # which older XlsxWriters take for their own markup
        sheet.write_rich_string(row, column, text[0], text[1], text[2:], style)
    else:
        sheet.write_string(row, column, text, style)
