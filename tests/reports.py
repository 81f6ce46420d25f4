"""Stored results to make reports of, and readers of those reports."""

import io
import json
from html.parser import HTMLParser
from pathlib import Path

import msgspec
import openpyxl

from fedscreen import Result
from fedscreen.report import page, workbook
from fedscreen.report.jobs import report_of
from fedscreen.results.chosen import leading
from fedscreen.results.gain import Holdout
from fedscreen.results.records import Finished
from fedscreen.stats.value import terms_of, worth

_TESTS = Path(__file__).parent
FROZEN = sorted(path.stem for path in _TESTS.glob("system/frozen/*.json"))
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
    "\x1b[31mred",
]


def frozen(name, renamed=None):
    """The record of a frozen job, with any of its features or levels renamed."""
    text = json.dumps(json.loads((_TESTS / f"system/frozen/{name}.json").read_text())["result"])
    for old, new in (renamed or {}).items():
        text = text.replace(json.dumps(old), json.dumps(new))
    return msgspec.json.decode(text, type=Finished)


def stored(name):
    """The record of an earlier release. Its figures never change, so a test may quote them."""
    return Result.load(_TESTS / f"stored/1/{name}.json").record


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags = set()
        self.texts = []
        self.links = []
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.links += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.texts.append(data.strip())


def page_of(record, lang="en"):
    return Page(page.render(report_of(record, lang)))


def workbook_of(record, lang="en"):
    return openpyxl.load_workbook(io.BytesIO(workbook.render(report_of(record, lang))))


def valued(**terms):
    """The stored evaluation, as if its job had been given these terms and 70% approval.

    It has ten times the held-out rows, so that its intervals can decide a purchase.
    """
    record = stored("evaluate")
    record.holdout = Holdout("", 10_480, 2_480, "", matched=8_920, matched_bads=2_120)
    record.settings["job"] |= {"approval": 0.7, **terms}
    record.value = worth(record, leading(record), terms_of(record.settings["job"]))
    return record
