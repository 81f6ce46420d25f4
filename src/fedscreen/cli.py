"""The command line."""

import csv
import os
import signal
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any, get_args

import click

from fedscreen import api
from fedscreen.config import settings
from fedscreen.config.settings import MatchKind, Method
from fedscreen.errors import explain
from fedscreen.report import terminal
from fedscreen.report.result import Result
from fedscreen.results.records import Stability

Decorator = Callable[[Callable[..., None]], Callable[..., None]]


def _listed(
    flag: str, text: str, item: Callable[[str], Any] = str, metavar: str = "A,B"
) -> Decorator:
    """A comma-separated option. It may be repeated, and a name that holds a comma may be quoted."""

    def split(_context: click.Context, _option: click.Parameter, given: tuple[str, ...]) -> Any:
        cells = [cell.strip() for row in csv.reader(given, skipinitialspace=True) for cell in row]
        try:
            values = [item(cell) for cell in cells if cell]
        except ValueError:
            raise click.BadParameter("it takes numbers, separated by commas") from None
        if flag == "--id" and given and not values:
            raise click.BadParameter("a column with no name goes by its position, as --id '#1'")
        return None if not given else "all" if (flag, values) == ("--columns", ["all"]) else values

    return click.option(flag, multiple=True, callback=split, metavar=metavar, help=text)


def _partner(flag: str, metavar: str, text: str) -> Decorator:
    def only(_context: click.Context, _option: click.Parameter, given: tuple[str, ...]) -> Any:
        if len(set(given)) > 1:
            raise click.BadParameter("a job has one partner. Run one for each, and `compare` them")
        return next(iter(given), None)

    return click.option(flag, multiple=True, callback=only, metavar=metavar, help=text)


def _code(entry: str) -> float | str:
    code = float(entry.rpartition("=")[2])
    return entry if "=" in entry else code


def _size(entry: str) -> int | str:
    return "all" if entry.lower() == "all" else int(entry)


def _choice(flag: str, choices: tuple[str, ...], text: str) -> Decorator:
    return click.option(flag, type=click.Choice(choices, case_sensitive=False), help=text)


def _options(*options: Decorator) -> Decorator:
    def decorate(command: Callable[..., None]) -> Callable[..., None]:
        for option in reversed(options):
            command = option(command)
        return command

    return decorate


_LANG = _choice("--lang", get_args(settings.Language), "Language of the reports. Default: en.")
_RULES = _options(
    click.option("--min-iv", type=float, help="Default: 0.02."),
    click.option("--max-psi", type=float, help="Default: 0.25."),
    click.option("--max-vif", type=float, help="Default: 5."),
    _listed("--keep", "Features that no test drops; participant:NAME where names clash."),
    _choice("--binning", get_args(settings.Binning), "Default: optimal, with a label."),
    click.option("--good-weight", type=float, metavar="W", help="Goods were sampled one in W."),
)
_PARTNER = _options(
    _partner("--config", "PARTY.toml", "This party's settings, for a real partner."),
    _partner("--local-peer", "FILE", "Rehearse with a second process on FILE."),
    click.option("--out", required=True, metavar="DIR", help="For result.json and the reports."),
    click.option(
        "--exact",
        is_flag=True,
        default=None,
        help="Counts with no noise, if the participant allows.",
    ),
    _LANG,
)
_SAMPLE = _options(
    click.argument("data"),
    _listed("--columns", "Own features; by default all but ID, label, time and identifiers."),
    _listed("--exclude", "Own columns to leave out."),
    _listed(
        "--special",
        "Codes that are not quantities, for one column or for all.",
        _code,
        "COL=98,-999",
    ),
    click.option("--time", metavar="COL", help="Date column to group by period."),
    _choice("--period", get_args(settings.Period), "Default: month."),
    click.option("--bins", type=int, help="The most bins of values. Default: 10."),
    click.option(
        "--cuts", metavar="FILE", help="Cut points or level groups for own columns, or a result."
    ),
)
_JOB = _options(_PARTNER, _SAMPLE)
_READING = _options(
    click.option("--encoding", help="Where the file does not settle it, such as gbk."),
    click.option("--sheet", help="Which sheet of a workbook."),
    click.option("--separator", metavar="CHAR", help="Between cells; 'tab' for a tab."),
    click.option("--header-line", type=int, help="The line that holds the column names."),
    _listed("--skip-lines", "Lines to leave out, such as a totals row.", int, "N,M"),
    _choice("--short-rows", ("refuse", "pad"), "Rows with too few cells. Default: refuse."),
    _choice("--empty-rows", ("skip", "keep"), "Rows whose every cell is blank."),
    _choice("--last-row", ("check", "data"), "'data' if it only looks like a totals row."),
    _choice("--decimal", ("point", "comma"), "The decimal mark."),
    _choice("--date-order", ("dmy", "mdy"), "For dates such as 01/02/2024."),
    _listed(
        "--missing",
        "Words for a missing value, in one column or all number columns.",
        metavar="COL=WORD,WORD",
    ),
    _choice("--day-numbers", ("excel", "sas"), "The time column counts days."),
    _listed("--names", "Column names for a file with no header."),
    _listed("--text", "Columns to read as text, whatever they hold."),
)
_SCRATCH = click.option("--scratch", metavar="DIR", help="Where the private working folder goes.")
_SCHEDULER = click.option("--scheduler", metavar="ADDRESS", help="This party's Dask cluster.")
_MATCHED_JOB = _options(
    _listed("--id", "The ID column, or the columns of a composite key.", metavar="COL[,COL]"),
    _JOB,
    _listed(
        "--person",
        "The parts of the key that name a person. Default: all but dates.",
        metavar="COL[,COL]",
    ),
    _listed("--peer-id", "The local peer's ID; by default --id.", metavar="COL[,COL]"),
    _choice(
        "--match",
        get_args(MatchKind),
        "What the participant learns of who matched: nothing (the default), a superset, or all.",
    ),
    click.option(
        "--cover",
        type=int,
        help="Its people beside each of ours, under --match cover. Default: 20.",
    ),
    click.option("--label", metavar="COL", help="The outcome. In screen, it turns on IV."),
    click.option("--bad", metavar="VALUE", help="The label's bad value. Default: 1."),
    _RULES,
    click.option(
        "--tell-kept",
        is_flag=True,
        default=None,
        help="Tell the participant which of its features were kept.",
    ),
    click.option(
        "--key-month", metavar="COL[:LAG]", help="Cut the key's date to its month, LAG months back."
    ),
    _listed(
        "--id-hash",
        "Hash own IDs, or one part of the key, to match hashed ones.",
        metavar="[COL=]md5|sha256|sm3",
    ),
    _choice("--duplicates", ("refuse", "first", "last"), "For a repeated ID. Default: refuse."),
    _SCHEDULER,
    _SCRATCH,
)


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.version_option(package_name="fedscreen")
def commands() -> None:
    """Screen credit-risk features with another organisation, without sharing a row."""


@commands.command()
@_MATCHED_JOB
@click.option("--score", metavar="COL", help="The baseline is this score, and any --columns.")
@click.option("--holdout", type=float, metavar="SHARE", help="Of the IDs. Default: 0.3.")
@click.option("--holdout-from", metavar="PERIOD", help="Hold out by --time, from this period on.")
@click.option("--holdout-where", metavar="COL=VALUE", help="Hold out by a column.")
@_listed("--sizes", "Feature counts to measure. Default: the shortlist and all.", _size, "1,3,all")
@_READING
def evaluate(peer_id: list[str] | None, **options: Any) -> None:
    """What does the partner's data add to this side's own model?"""
    _job(api.evaluate, peer_id=peer_id or (), **options)


@commands.command()
@click.argument("results", nargs=-1, required=True, metavar="RESULT.json...")
@click.option("--out", required=True, metavar="DIR", help="For result.json and the reports.")
@_LANG
def compare(**options: Any) -> None:
    """Several vendors' results of evaluate side by side, with no partner."""
    _finish(api.compare(**options), options["out"])


@commands.command()
@_MATCHED_JOB
@_choice("--method", get_args(Method), "Default: sealed. The others can give rows away.")
@_choice("--values", get_args(settings.ValueKind), "What VIF is on. Default: woe, with a label.")
@click.option("--max-correlation", type=float, help="Off by default; needs --method open.")
@click.option("--ridge", type=float, help="Penalty of --method regression. Default: 0.")
@_READING
def screen(peer_id: list[str] | None, **options: Any) -> None:
    """Which features are worth keeping? Same people, different columns."""
    _job(api.screen, peer_id=peer_id or (), **options)


@commands.command()
@click.argument("result", metavar="RESULT.json")
@click.option("--out", required=True, metavar="DIR", help="For result.json and the reports.")
@_RULES
@click.option("--bins", type=int, help="The most bins of values.")
@click.option("--cuts", metavar="FILE", help="Cut points or groups, among any feature's fine bins.")
@_LANG
def select(**options: Any) -> None:
    """Other limits or bins for a saved result, with no partner. The defaults are the result's."""
    _finish(api.select(**options), options["out"])


@commands.command()
@_JOB
@_choice(
    "--baseline", get_args(settings.Baseline), "What each period is compared with. Default: fixed."
)
@click.option("--history", metavar="FILE", help="Keep earlier runs' periods, and report them all.")
@_choice(
    "--fail-on",
    get_args(settings.Alarm),
    "Exit 1 if the latest period has such a feature, one has vanished, or the feed is broken.",
)
@_SCRATCH
@_READING
def stability(**options: Any) -> None:
    """Has the partner's population drifted? DATA is a sample, or a frozen baseline."""
    record = _job(api.stability, **options).record
    if not isinstance(record, Stability) or not record.settings["job"]["fail_on"]:
        return
    if causes := [*(f"the feed ({alarm})" for alarm in record.feed_alarms), *record.alarms]:
        terminal.say(f"Exit 1, under --fail-on, for: {', '.join(causes)}")
        sys.exit(1)


@commands.command()
@_SAMPLE
@click.option("--out", required=True, metavar="FILE.json", help="For stability to use as DATA.")
@_SCRATCH
@_READING
def baseline(**options: Any) -> None:
    """Freeze the bins and shares of a development sample, or of a saved result."""
    with terminal.live() as observer:
        frozen = api.baseline(observer=observer, **options)
    terminal.say(
        f"Wrote {options['out']}: {len(frozen.features)} features over {frozen.rows:,} rows."
    )


@commands.command()
@click.argument("log")
def audit(log: str) -> None:
    """Print an audit log, and check that it is whole. Exit 1 if it is not."""
    found = api.audit(log)
    terminal.show_audit(found)
    if not found.is_whole:
        sys.exit(1)


@commands.command()
@click.argument("config", metavar="PARTY.toml")
@click.option(
    "--jobs", type=int, help="How many to answer. Default: 1, or no end under expires or max_jobs."
)
@_SCHEDULER
@_SCRATCH
def serve(**options: Any) -> None:
    """Answer jobs as the participant, within this party's policy."""
    with terminal.live() as observer:
        api.serve(observer=observer, **options)


@commands.command()
@click.argument("name")
def init(name: str) -> None:
    """Write a private key, a certificate and a settings file."""
    from fedscreen.party import identity

    (key, certificate, config), fingerprint = identity.create(Path(name))
    terminal.say(
        f"Wrote {key} (keep it private), {certificate} (hand it over) and {config} (edit it)."
    )
    terminal.say(f"Compare this fingerprint with the other side by phone:\n  {fingerprint}")


@commands.command()
@click.option("--out", default="demo", metavar="DIR", help="Default: demo.")
def demo(out: str) -> None:
    """Generate realistic data, and run each job between two local processes."""
    from fedscreen import demo

    for title, function, options in demo.jobs(Path(out)):
        terminal.say(f"\n{title}")
        _job(function, **options)


def _job(function: Callable[..., Result], **options: Any) -> Result:
    with terminal.live() as observer:
        result = function(observer=observer, **options)
    _finish(result, options["out"])
    return result


def _finish(result: Result, out: str) -> None:
    terminal.show(result.record)
    terminal.say(f"Wrote result.json, report.html and report.xlsx in {out}")


def main() -> None:
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # we run our own threads
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.default_int_handler)
    try:
        try:
            commands(prog_name="fedscreen", standalone_mode=False, windows_expand_args=False)
        except click.Abort:
            raise KeyboardInterrupt from None
    except click.ClickException as error:
        error.show()
        sys.exit(error.exit_code)
    except (Exception, KeyboardInterrupt) as error:
        if os.environ.get("FEDSCREEN_DEBUG"):
            raise
        failure = explain(error)
        terminal.complain(str(failure))
        sys.exit(failure.exit_code)
