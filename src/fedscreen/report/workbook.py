"""report.xlsx: the verdict, then a sheet for each table."""

import io
from itertools import accumulate
from typing import Any

import xlsxwriter

from fedscreen.report import contents, gains, verdict
from fedscreen.report.table import Rounded, Table
from fedscreen.report.words import Voice, localise, say
from fedscreen.results.records import Evaluation, Finished, Screening, Stability

_NUMBER_FORMATS = {
    "text": "General",
    "count": "#,##0",
    "whole percent": "0%",
    "percent": "0.0%",
    "fine percent": "0.00%",
    "> ": '"> "#,##0',
    "0": "#,##0",
    "1": "0.0",
    "2": "0.00",
    "3": "0.000",
    "4": "0.0000",
}
_CHARTS = 60
_SHEET_ROWS = 1_048_575


def render(record: Finished, voice: Voice) -> bytes:
    buffer = io.BytesIO()
    # In memory, since the library's temporary files would outlive a crash.
    with xlsxwriter.Workbook(buffer, {"in_memory": True}) as book:
        formats = {
            style: book.add_format({"num_format": code}) for style, code in _NUMBER_FORMATS.items()
        }
        formats["heading"] = book.add_format({"bold": True, "bg_color": "#E8EDF3", "bottom": 1})
        summary = book.add_worksheet(say("Verdict", voice))
        summary.set_column(0, 0, 100)
        for row, sentence in enumerate(verdict.sentences(record, voice.lang)):
            _write_text(summary, row, 0, sentence, formats["text" if row else "heading"])
        for table in contents.of(record).values():
            _fill(book.add_worksheet(say(table.title, Voice(voice.lang))), table, formats, voice)
        if isinstance(record, Screening) and any(f.iv is not None for f in record.features):
            _chart_woe(book, record, voice)
        if isinstance(record, Evaluation):
            _chart_gain(book, summary, record, voice)
        if isinstance(record, Stability) and record.periods:
            _chart_trends(book, record, voice)
    return buffer.getvalue()


def _chart_gain(book: Any, sheet: Any, record: Evaluation, voice: Voice) -> None:
    """Under the verdict: both ROC curves, and the bad rates."""
    if not (model := gains.leading(record)) or not model.features:
        return
    tables = gains.tables(record)
    sizes, last = [row[0] for row in tables["roc"].rows], len(tables["approval"])
    starts = (sizes.index(size) + 1 for size in (0, len(model.features)))
    curves = [(at, at + sizes.count(sizes[at - 1]) - 1, 1, 2) for at in starts]
    plots = (("roc", curves), ("approval", [(1, last, 0, 1), (1, last, 0, 2)]))
    for place, (name, lines) in enumerate(plots):
        chart, source = (
            book.add_chart({"type": "scatter", "subtype": "straight"}),
            say(tables[name].title, Voice(voice.lang)),
        )
        for column, (first, last, x, y) in enumerate(lines, 1):
            legend = [say(tables["approval"].title, Voice(voice.lang)), 0, column]
            chart.add_series(
                {
                    "name": legend,
                    "categories": [source, first, x, last, x],
                    "values": [source, first, y, last, y],
                }
            )
        chart.set_title({"name": source, "name_font": {"size": 11}})
        chart.set_x_axis({"name": [source, 0, lines[0][2]], "max": 1})
        chart.set_legend({"position": "bottom"})
        sheet.insert_chart(8 + 15 * place, 0, chart)


def _chart_trends(book: Any, record: Stability, voice: Voice) -> None:
    """The highest PSI first."""
    sheet, source = book.add_worksheet(say("Trend", voice)), say("PSI by period", voice)
    series = [drift.periods for drift in record.features if drift.periods]
    rows, last = (
        sorted(range(len(series)), key=lambda row: -max(series[row].values())),
        len(set().union(*series)),
    )
    for place, row in enumerate(rows[:_CHARTS]):
        chart = book.add_chart({"type": "line"})
        chart.add_series(
            {
                "categories": [source, 0, 1, 0, last],
                "values": [source, row + 1, 1, row + 1, last],
                "marker": {"type": "circle"},
            }
        )
        chart.set_title({"name": [source, row + 1, 0], "name_font": {"size": 11}})
        chart.set_legend({"none": True})
        sheet.insert_chart(place // 3 * 15, place % 3 * 8, chart)


def _chart_woe(book: Any, record: Screening, voice: Voice) -> None:
    """The kept features first. Names and labels stay in the cells of the sheet of bins."""
    sheet, source = book.add_worksheet(say("WOE charts", voice)), say("Bins", voice)
    keys = [column.key for column in contents.BIN_FIELDS]
    label, woe, rate = (2 + keys.index(key) for key in ("label", "woe", "bad_rate"))
    starts = accumulate((len(feature.bins or ()) for feature in record.features), initial=1)
    binned = [(f, start) for f, start in zip(record.features, starts, strict=False) if f.bins]
    binned.sort(key=lambda pair: (not pair[0].kept, -(pair[0].iv or 0)))
    for place, (feature, first) in enumerate(binned[:_CHARTS]):
        last = first + len(feature.bins or ()) - 1
        chart, line = book.add_chart({"type": "column"}), book.add_chart({"type": "line"})
        for part, column, colour in ((chart, woe, "#7A9CC6"), (line, rate, "#B23A2E")):
            part.add_series(
                {
                    "name": [source, 0, column],
                    "categories": [source, first, label, last, label],
                    "values": [source, first, column, last, column],
                    "fill" if part is chart else "line": {"color": colour},
                    "y2_axis": part is line,
                }
            )
        chart.combine(line)
        chart.set_title({"name": [source, first, 0], "name_font": {"size": 11}})
        chart.set_x_axis({"label_position": "low"})
        chart.set_legend({"position": "bottom"})
        sheet.insert_chart(place // 3 * 15, place % 3 * 8, chart)


def _fill(sheet: Any, table: Table, formats: dict[str, Any], voice: Voice) -> None:
    for place, (column, heading) in enumerate(
        zip(table.fields, table.headings(voice), strict=True)
    ):
        _write_text(sheet, 0, place, heading, formats["heading"])
        widest = len(heading.encode()) + 2
        for row, cells in enumerate(table.rows[:_SHEET_ROWS], 1):
            cell = localise(cells[place], voice)
            if isinstance(cell, str) and cell:
                _write_text(sheet, row, place, cell, formats["text"])
                widest = max(widest, len(cell.encode()))
            elif isinstance(cell, Rounded):
                sheet.write_number(row, place, cell, formats[cell.prefix or f"{cell.decimals}"])
            elif isinstance(cell, int | float):
                sheet.write_number(row, place, cell, formats[column.style])
        sheet.set_column(place, place, min(max(widest + 2, 10), 70))
    sheet.freeze_panes(1, 1)
    sheet.autofilter(0, 0, min(len(table.rows), _SHEET_ROWS), len(table.fields) - 1)


def _write_text(sheet: Any, row: int, place: int, text: str, style: Any) -> None:
    """Never with `write`, which makes formulas and links of some text."""
    if text.startswith("<r>"):  # which older XlsxWriters take for their own markup
        sheet.write_rich_string(row, place, text[0], text[1], text[2:], style)
    else:
        sheet.write_string(row, place, text, style)
