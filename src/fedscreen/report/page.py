"""report.html: one file, with no script and nothing to fetch. Each job has a template."""

import re
from functools import lru_cache, partial

import jinja2

from fedscreen.report import charts
from fedscreen.report.contents import Report
from fedscreen.report.table import LONGEST_WORD, Style, noisy, show
from fedscreen.report.words import printable
from fedscreen.stats.divergence import band


def render(report: Report) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("fedscreen.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "show": partial(show, voice=report.voice),
        "printable": printable,
        "noisy": noisy,
        "brief": _brief,
        "classes": _classes,
    }
    environment.globals |= {
        "report": report,
        "t": report.say,
        "voice": report.voice,
        "charts": charts,
        "band": band,
        "zip": zip,
    }
    template = environment.get_template(f"{report.record.__struct_config__.tag}.html")
    return template.render(record=report.record, tables=report.tables)


@lru_cache(maxsize=4096)
def _classes(text: str, style: Style = "text") -> str:
    """Of a table's cell. A long name may break anywhere, and a date or a short name nowhere."""
    longest = max(map(len, text.split()), default=0)
    alignment = "" if style == "text" else "n "
    if longest > LONGEST_WORD:
        return f"{alignment}long"
    return f"{alignment}short" if longest == len(text) and text.isascii() else alignment


def _brief(label: str) -> str:
    """A bin's label with long decimals cut short, for a chart's axis."""
    return re.sub(r"(\.0*\d{4})\d+", r"\1", label)
