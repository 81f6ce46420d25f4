"""report.xlsx: the verdict, a sheet for each table, and the charts."""

import io
from itertools import islice
from typing import Any

import xlsxwriter

from fedscreen.report.contents import Chart, Report
from fedscreen.report.table import Rounded, Table
from fedscreen.report.words import Voice, localise

# By a field's style, or by a rounded number's prefix or decimals.
_NUMBER_FORMATS = {
    "text": "General",
    "count": "#,##0",
    "whole percent": "0%",
    "percent": "0.0%",
    "fine percent": "0.00%",
    "> ": '"> "#,##0',
    "0": "#,##0",
    **{str(decimals): f"{0:.{decimals}f}" for decimals in range(1, 5)},
}
_SHEET_ROWS = 2**20 - 1  # Excel's limit, less the headings
_MOST_CHARTS = 60
_CHARTS_ACROSS = 3
_CHART_ROWS = 15  # the cells that a chart of the default size covers
_CHART_COLUMNS = 8
_VERDICT_ROWS = 8


def render(report: Report) -> bytes:
    buffer = io.BytesIO()
    # In memory, since the library's temporary files would outlive a crash.
    with xlsxwriter.Workbook(buffer, {"in_memory": True}) as book:
        formats = {
            style: book.add_format({"num_format": code}) for style, code in _NUMBER_FORMATS.items()
        }
        formats["heading"] = book.add_format({"bold": True, "bg_color": "#E8EDF3", "bottom": 1})
        verdict = book.add_worksheet(report.sheet_name("Verdict"))
        verdict.set_column(0, 0, 100)
        for row, sentence in enumerate(report.sentences):
            _write_text(verdict, row, 0, sentence, formats["text" if row else "heading"])
        for table in report.tables.values():
            _fill(book.add_worksheet(report.sheet_name(table.title)), table, formats, report.voice)
        if charts := list(islice(report.charts(), _MOST_CHARTS)):
            sheet = book.add_worksheet(report.sheet_name(report.charts_sheet))
            for number, chart in enumerate(charts):
                down, across = divmod(number, _CHARTS_ACROSS)
                sheet.insert_chart(down * _CHART_ROWS, across * _CHART_COLUMNS, _draw(book, chart))
        for number, chart in enumerate(report.verdict_charts()):
            verdict.insert_chart(_VERDICT_ROWS + number * _CHART_ROWS, 0, _draw(book, chart))
    return buffer.getvalue()


def _draw(book: Any, chart: Chart) -> Any:
    drawn = book.add_chart(chart.kind)
    for series in chart.series:
        drawn.add_series(series)
    if chart.line:
        line = book.add_chart({"type": "line"})
        line.add_series(chart.line)
        drawn.combine(line)
    drawn.set_title({"name": chart.title, "name_font": {"size": 11}})
    drawn.set_x_axis(chart.x_axis or {})
    has_several_series = chart.line or len(chart.series) > 1
    drawn.set_legend({"position": "bottom"} if has_several_series else {"none": True})
    return drawn


def _fill(sheet: Any, table: Table, formats: dict[str, Any], voice: Voice) -> None:
    rows = table.rows[:_SHEET_ROWS]
    for column, heading in enumerate(table.headings(voice)):
        _write_text(sheet, 0, column, heading, formats["heading"])
        widest = len(heading.encode()) + 2  # in bytes, so that Chinese counts for more
        for row, cells in enumerate(rows, 1):
            cell = localise(cells[column], voice)
            if isinstance(cell, str) and cell:
                _write_text(sheet, row, column, cell, formats["text"])
                widest = max(widest, len(cell.encode()))
            elif isinstance(cell, Rounded):
                sheet.write_number(row, column, cell, formats[cell.prefix or f"{cell.decimals}"])
            elif isinstance(cell, int | float):
                sheet.write_number(row, column, cell, formats[table.fields[column].style])
        sheet.set_column(column, column, min(max(widest + 2, 10), 70))
    sheet.freeze_panes(1, 1)
    sheet.autofilter(0, 0, len(rows), len(table.fields) - 1)


def _write_text(sheet: Any, row: int, column: int, text: str, style: Any) -> None:
    """Never with `write`, which makes formulas and links of some text."""
    if text.startswith("<r>"):  # which older XlsxWriters take for their own markup
        sheet.write_rich_string(row, column, text[0], text[1], text[2:], style)
    else:
        sheet.write_string(row, column, text, style)
