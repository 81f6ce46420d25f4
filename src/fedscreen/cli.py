"""The command line. The flags for settings are made from their declarations in `config/`."""

import csv
import os
import signal
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, get_args

import click

from fedscreen import api
from fedscreen.config import loading
from fedscreen.config.declaration import Setting
from fedscreen.config.settings import Role
from fedscreen.errors import InputError, Terminated, explain
from fedscreen.observer import Observer
from fedscreen.report import audit as audit_report
from fedscreen.report import terminal
from fedscreen.report.jobs import report_of
from fedscreen.report.result import Result
from fedscreen.report.words import printable
from fedscreen.results.records import Stability


def _flag(setting: Setting, command: str) -> click.Option:
    """A flag that is not given has the value None, so that the TOML or the default holds."""
    kind: dict[str, Any]
    if setting.is_list:
        kind = {"multiple": True, "callback": lambda _, __, given: _list(setting, given)}
    elif setting.is_table:
        kind = {"multiple": True, "callback": lambda _, __, given: given or None}
    elif setting.is_switch:
        kind = {"is_flag": True, "default": None}
    elif setting.choices:
        kind = {"type": click.Choice(setting.choices, case_sensitive=False)}
    else:
        kind = {"type": next(type_ for type_ in (str, float, int) if type_ in setting.types)}
    return click.Option([setting.flag], metavar=setting.metavar, help=setting.help(command), **kind)


def _split(given: Sequence[str]) -> list[str]:
    """A list is separated by commas. Its flag may be repeated, and an item may be quoted."""
    items = (item.strip() for row in csv.reader(given, skipinitialspace=True) for item in row)
    return [item for item in items if item]


def _list(setting: Setting, given: Sequence[str]) -> list[Any] | str | None:
    if not given:
        return None
    items = _split(given)
    if setting.name == "id" and not items:
        raise click.BadParameter("a column with no name goes by its position, as --id '#1'")
    if len(items) == 1 and items[0] in setting.choices:
        return items[0]
    try:
        return [_item(setting, item) for item in items]
    except ValueError:
        raise click.BadParameter("it takes numbers, separated by commas") from None


def _item(setting: Setting, text: str) -> int | float | str:
    if int in setting.types:
        return "all" if text.lower() == "all" else int(text)
    if float in setting.types:  # NUMBER, or COLUMN=NUMBER
        number = float(text.rpartition("=")[2])
        return text if "=" in text else number
    return text


def _partner(flag: str, metavar: str, meaning: str) -> click.Option:
    def only_one(_context: click.Context, _option: click.Parameter, given: Sequence[str]) -> Any:
        if len(set(given)) > 1:
            raise click.BadParameter("a job has one partner. Run one for each, and `compare` them")
        return given[0] if given else None

    return click.Option([flag], multiple=True, callback=only_one, metavar=metavar, help=meaning)


def _prices(given: Sequence[str]) -> float | dict[str, float] | None:
    entries = [item.rpartition("=") for item in _split(given)]
    try:
        prices = {name.strip(): float(price) for name, _, price in entries}
    except ValueError:
        raise click.BadParameter("a price is a number, as in 0.5 or acme=0.5") from None
    if len(prices) < len(entries) or ("" in prices and len(prices) > 1):
        raise click.BadParameter("give one price for all vendors, or NAME=PRICE once for each")
    return prices.get("", prices or None)


_OUT = click.Option(
    ["--out"], required=True, metavar="DIR", help="For result.json and the reports."
)
_PARTY = click.Argument(["config"], metavar="PARTY.toml")
_RESULT = click.Argument(["result"], metavar="RESULT.json")
_SIDE = click.Option(
    ["--party"],
    type=click.Choice(get_args(Role)),
    help="Of a result, only your own features (initiator) or only the vendor's (participant).",
)
_OF_A_JOB = (
    click.Argument(["data"]),
    _partner("--config", "PARTY.toml", "This party's settings, for a real partner."),
    _partner("--local-peer", "FILE", "Rehearse with a second process on FILE."),
    _OUT,
)
_PEER_ID = click.Option(
    ["--peer-id"],
    multiple=True,
    callback=lambda _, __, given: _split(given),
    metavar="A,B",
    help="The local peer's ID. Default: --id.",
)


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.version_option(package_name="fedscreen")
def commands() -> None:
    """Screen credit-risk features with another organisation, without sharing a row."""


def _command(*own: click.Parameter) -> Callable[[Callable[..., None]], click.Command]:
    """Make a function a command, with these parameters and then a flag for each of its settings."""

    def register(function: Callable[..., None]) -> click.Command:
        name = function.__name__
        taken = {parameter.name for parameter in own}
        flags = [_flag(s, name) for s in loading.of_command(name) if s.name not in taken]
        return commands.command(params=[*own, *flags])(function)

    return register


@_command(*_OF_A_JOB, _PEER_ID)
def evaluate(**options: Any) -> None:
    """What does the partner's data add to this side's own model?"""
    _run(api.evaluate, options)


@_command(*_OF_A_JOB, _PEER_ID)
def screen(**options: Any) -> None:
    """Which features of either side are worth keeping?"""
    _run(api.screen, options)


@_command(*_OF_A_JOB)
def stability(**options: Any) -> None:
    """Has the partner's population drifted?

    DATA is a sample, or a frozen baseline.
    """
    record = _run(api.stability, options).record
    if not isinstance(record, Stability) or not record.settings["job"]["fail_on"]:
        return
    if causes := [*(f"the feed ({alarm})" for alarm in record.feed_alarms), *record.alarms]:
        terminal.say(f"Exit 1, under --fail-on, for: {', '.join(causes)}")
        sys.exit(1)


@_command(
    click.Argument(["results"], nargs=-1, required=True, metavar="RESULT.json..."),
    _OUT,
    click.Option(
        ["--price"],
        multiple=True,
        callback=lambda _, __, given: _prices(given),
        metavar="[NAME=]N",
        help="The price for a hit: of every vendor, or of each by its name.",
    ),
)
def compare(**options: Any) -> None:
    """Rank partners' saved results. It takes those of evaluate, at any prices, or of stability."""
    _show(api.compare(**options), options["out"])


@_command(_RESULT, _OUT)
def select(**options: Any) -> None:
    """Other limits or bins for a saved result, with no partner. The defaults are the result's."""
    _show(api.select(**options), options["out"])


class _Aside(Observer):
    """Keeps notes out of what is piped."""

    def note(self, text: str) -> None:
        click.echo(printable(text), err=True)


@_command(
    _RESULT,
    click.Option(["--format"], type=click.Choice(["sql", "json"]), required=True),
    click.Option(["--out"], metavar="FILE", help="Default: standard output."),
    _SIDE,
    click.Option(
        ["--missing"],
        multiple=True,
        callback=lambda _, __, given: _split(given),
        metavar="COL=WORD,WORD",
        help="Words for a missing value, beside those that each side declared.",
    ),
)
def export(out: str | None, **options: Any) -> None:
    """The bins and WOE of the chosen features, as a query or as JSON."""
    text = api.export(out=out, observer=_Aside(), **options)
    if out:
        terminal.say(f"Wrote {out}")
    elif sys.stdout.isatty():
        terminal.say(text)
        _Aside().note("Control characters are spelt out here, so use --out for a copy to run.")
    else:
        click.echo(text.encode(), nl=False)


@_command(
    click.Argument(["data"]),
    click.Option(["--out"], required=True, metavar="FILE.json", help="For stability, as DATA."),
    _SIDE,
)
def baseline(out: str, **options: Any) -> None:
    """Freeze a reference for stability. DATA is a development sample, or a saved result."""
    with terminal.live() as observer:
        frozen = api.baseline(out=out, observer=observer, **options)
    terminal.say(f"Wrote {out}: {len(frozen.features)} features over {frozen.rows:,} rows.")


@_command(click.Argument(["logs"], nargs=-1, required=True, metavar="LOG..."))
def audit(logs: Sequence[str]) -> None:
    """Print an audit log, and check that it is whole. Exit 1 if it is not."""
    found = api.audit(*logs)
    terminal.show(audit_report.summary(found, terminal.width()))
    if not found.is_whole:
        sys.exit(1)


@_command(
    _PARTY,
    click.Option(
        ["--jobs"],
        type=int,
        help="How many to answer. Default: 1 a partner, or no end under expires or max_jobs.",
    ),
)
def serve(**options: Any) -> None:
    """Answer jobs as the participant, within this party's policy."""
    api.serve(**options)


@_command(_PARTY)
def status(config: str) -> None:
    """Show each partner's policy, jobs left and days to expiry."""
    from fedscreen.report import standing

    found = api.status(config)
    terminal.show(standing.summary(found))
    if any(partner.faults for partner in found.partners):
        sys.exit(InputError.exit_code)


@_command(_PARTY)
def renew(config: str) -> None:
    """Add a new certificate, with history and quota kept."""
    from fedscreen.report import standing

    terminal.show(standing.renewed(api.renew(config)))


@_command(click.Argument(["name"]))
def init(name: str) -> None:
    """Write a private key, a certificate and a settings file."""
    from fedscreen.party import identity

    (key, certificate, config), fingerprint = identity.create(Path(name))
    terminal.say(
        f"Wrote {key} (keep it private), {certificate} (hand it over) and {config} (edit it)."
    )
    terminal.say(f"Compare this fingerprint with the other side by phone:\n  {fingerprint}")


@_command(click.Option(["--out"], default="demo", metavar="DIR", help="Default: demo."))
def demo(out: str) -> None:
    """Run each job on made-up data, between two local processes."""
    from fedscreen import demo

    for title, job, options in demo.jobs(Path(out)):
        terminal.say(f"\n{title}")
        _run(job, options | {"out": Path(out, job.__name__)})


def _run(job: Callable[..., Result], options: dict[str, Any]) -> Result:
    with terminal.live() as observer:
        result = job(observer=observer, **options)
    _show(result, options["out"])
    return result


def _show(result: Result, out: str) -> None:
    wrote = f"Wrote result.json, report.html and report.xlsx in {out}"
    terminal.show_report(report_of(result.record), wrote)


def run(arguments: Sequence[str] | None = None) -> None:
    """Run one command. A failure ends it with a sentence and an exit code."""
    try:
        commands(arguments, "fedscreen", standalone_mode=False, windows_expand_args=False)
    except click.ClickException as error:
        error.show()
        sys.exit(error.exit_code)
    except (Exception, KeyboardInterrupt) as error:
        if os.environ.get("FEDSCREEN_DEBUG"):
            raise
        failure = explain(KeyboardInterrupt() if isinstance(error, click.Abort) else error)
        terminal.complain(str(failure))
        sys.exit(failure.exit_code)


def _terminate(*_: object) -> None:
    raise Terminated


def main() -> None:
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # we run our own threads
    signal.signal(signal.SIGINT, signal.default_int_handler)
    signal.signal(signal.SIGTERM, _terminate)
    run()
