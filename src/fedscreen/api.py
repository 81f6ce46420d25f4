"""The public functions. Heavy libraries load late, so that a local peer can start meanwhile."""

import os
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, nullcontext, suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from fedscreen.config import loading, urls
from fedscreen.config.keywords import with_settings
from fedscreen.config.settings import Job, Language, Party, Role
from fedscreen.errors import InputError, explaining
from fedscreen.link import certificates
from fedscreen.observer import Observer
from fedscreen.party.rehearsal import peer
from fedscreen.report import files
from fedscreen.report.result import Result
from fedscreen.results.audit import AuditLog
from fedscreen.results.chosen import screening
from fedscreen.results.records import Answered, Comparison, Finished, JobName, Overview, Stability

if TYPE_CHECKING:
    from fedscreen.features.reference import ReferenceSample
    from fedscreen.party.standing import Status

PathLike = str | os.PathLike[str]


def _initiate(
    job: JobName,
    data: Any,
    *,
    config: PathLike | None = None,
    local_peer: Any = None,
    peer_id: str | Sequence[str] = (),
    out: PathLike | None = None,
    observer: Observer | None = None,
    **options: Any,
) -> Result:
    """Check all that can be checked alone, run a job with the partner, and save its result."""
    if (config is None) == (local_peer is None):
        raise InputError("Give either --config, for a real partner, or --local-peer, to rehearse.")
    observer = _printing_observer() if observer is None else observer
    path, frame = _path_or_frame(data)
    if config is None and out is not None and not options.get("audit_log"):
        options["audit_log"] = Path(out, "audit.jsonl").absolute()
    ours = loading.load(Path(config) if config else None, options | {"path": path})
    if job != "stability" and not ours.data.id:
        raise InputError("Screening needs an ID column. Set --id, or id under [data].")
    if out is not None:
        files.prepare(Path(out), ours.job.history)
    with ExitStack() as stack:
        second = None
        if local_peer is not None:
            file = _peer_file(local_peer, ours, stack)
            ids = (peer_id,) if isinstance(peer_id, str) else tuple(peer_id)
            second = stack.enter_context(peer.start(file, ours, ids, job, observer))
        result = Result(_run(job, ours, frame, observer, second))
        if out is not None:
            result.save(out)
    if fault := getattr(result.record, "history_fault", None):
        if out is not None:
            raise InputError(f"{fault} The result and its reports are in {out}.")
        observer.note(fault)
    return result


@with_settings(passed_to=_initiate)
def screen(data: Any, **options: Any) -> Result:
    """Screen this side's features together with the other side's, for the people both know.

    `data` and `local_peer` are paths, or pandas, polars or Arrow tables. Give `config` for a real
    partner, or `local_peer` to rehearse. With `out`, the result and both reports are written there.
    """
    return _initiate("screen", data, **options)


@with_settings(passed_to=_initiate)
def evaluate(data: Any, **options: Any) -> Result:
    """What the other side's features add to this side's own model, on held-out rows.

    It needs `label`. The arguments are as in `screen`.
    """
    return _initiate("evaluate", data, **options)


@with_settings(passed_to=_initiate)
def stability(data: Any, **options: Any) -> Result:
    """The PSI of each feature, from this side's sample to the other's. Arguments as in `screen`.

    `data` may also be a frozen baseline, or its file. Under `fail_on`, see `.record.alarms`
    for the features, and `.record.feed_alarms` for the feed.
    """
    return _initiate("stability", data, **options)


@with_settings()
def baseline(
    data: Any,
    *,
    out: PathLike | None = None,
    party: Role | None = None,
    config: PathLike | None = None,
    observer: Observer | None = None,
    **options: Any,
) -> "ReferenceSample":
    """Freeze the bins and counts of a sample, or of a result, for `stability` to take as data.

    Of a result, `party="participant"` takes only the vendor's chosen features.
    """
    from fedscreen.features import reference
    from fedscreen.jobs import baseline
    from fedscreen.party import monitoring
    from fedscreen.store import durable
    from fedscreen.tables.dataset import Needs

    observer = _printing_observer() if observer is None else observer
    path, frame = _path_or_frame(data)
    ours = loading.load(Path(config) if config else None, options | {"path": path})
    if out is not None and not _is_json(out):
        raise InputError("--out must name a .json file, by which `stability` knows a baseline.")
    if out is not None and Path(out).exists():
        try:
            reference.load(Path(out))
        except InputError:
            raise InputError(f"{out} exists and is not a baseline. Choose another --out.") from None
    if isinstance(frame, Result) or (path and _names_a_result(path)):
        record = _result(data).record
        if isinstance(record, Comparison | Overview):
            raise InputError("A comparison has no bins. Give one vendor's result.")
        if unused := [name for name in ("bins", "cuts", "special", "time") if options.get(name)]:
            raise InputError(
                f"A result has its own bins and rows, so --{unused[0]} cannot apply. Merge its "
                f"bins with `select` first, or freeze the data."
            )
        frozen = baseline.of_result(record, party, ours.data, observer)
    elif party:
        raise InputError("--party picks among the features of a result, and this is a sample.")
    else:
        frozen = monitoring.freeze(ours, frame, observer, Needs(keys=False))
    if out is not None:
        durable.write_json(Path(out), frozen)
    return frozen


@with_settings()
def select(result: PathLike | Result, *, out: PathLike | None = None, **options: Any) -> Result:
    """`Result.select` on a saved result. With `out`, the new one and its reports are written."""
    selected = _result(result).select(**options)
    if out is not None:
        selected.save(out)
    return selected


@explaining()
def export(
    result: PathLike | Result,
    *,
    format: Literal["sql", "json"],
    out: PathLike | None = None,
    party: Role | None = None,
    missing: str | Sequence[str] = (),
    observer: Observer | None = None,
) -> str:
    """The bins and WOE of the chosen features, as a query or as JSON. With `out`, written there.

    `party` and `missing` are as in `Result.transform`.
    """
    from fedscreen.jobs.export import as_json, as_sql, rules
    from fedscreen.store import durable

    if format not in ("sql", "json"):
        raise InputError(f"--format takes sql or json, not {format!r}.")
    if out is not None and _holds_a_result(Path(out)):
        raise InputError(f"{out} is a result, which would be lost. Choose another --out.")
    record = screening(_result(result).record)
    found = rules.of(record, party, loading.load(None, {"missing": missing}).data.missing)
    key = record.settings.get("data", {}).get("id", ())
    text = as_sql.render(found, key) if format == "sql" else as_json.render(found)
    if found.undefined:
        observer = _printing_observer() if observer is None else observer
        observer.note(found.absence(found.undefined))
    if out is not None:
        durable.write(Path(out), text.encode())
    return text


@explaining()
def compare(
    results: PathLike | Result | Sequence[PathLike | Result] | Mapping[str, PathLike | Result],
    *,
    out: PathLike | None = None,
    lang: Language | None = None,
    approval: float | None = None,
    loss: float | None = None,
    profit: float | None = None,
    price: float | Mapping[str, float] | None = None,
    good_weight: float | None = None,
) -> Result:
    """Partners' results of `evaluate`, or of `stability`, side by side.

    A mapping gives their names. The terms of a gain's value are by default each result's own, and
    `price` may map each vendor's name to its own.
    """
    from fedscreen.report.compare import side_by_side

    if isinstance(results, str | os.PathLike | Result):
        results = [results]
    if not results:
        raise InputError("Give one or more results of `evaluate`, or of `stability`.")
    pairs = results.items() if isinstance(results, Mapping) else [("", given) for given in results]
    records: dict[str, Finished] = {}
    for number, (name, given) in enumerate(pairs, 1):
        record = _result(given).record
        path = None if isinstance(given, Result) else Path(given).resolve()
        if path and path.name == "result.json":
            path = path.parent
        if out is not None and path == Path(out).resolve():
            raise InputError(
                f"{out} holds one of these results, which would be lost. Choose another --out."
            )
        name_of_file = path.name.removesuffix(".json") if path else str(number)
        name = name or record.peer_name or name_of_file
        records[f"{name} ({number})" if name in records else name] = record
    terms = {"approval": approval, "loss": loss, "profit": profit, "good_weight": good_weight}
    result = Result(side_by_side(records, _on_terms(records, terms, price)))
    if out is not None:
        result.save(out, lang)
    return result


@explaining()
def audit(log: PathLike, *more: PathLike) -> AuditLog:
    """Read an audit log, or its files, and check it: see `.is_whole`, `.faults` and `.lines`."""
    from fedscreen.party import chain

    return chain.read([Path(file) for file in (log, *more)])


@explaining()
def status(config: PathLike) -> "Status":
    """For each of `.partners`: its policy, its jobs left, and the days to each expiry."""
    from fedscreen.party import standing

    return standing.of(loading.load(Path(config), {}))


@explaining()
def renew(config: PathLike) -> certificates.Identity:
    """Add a new certificate to this side's file, for the same key: see `.fingerprints`."""
    from fedscreen.party import identity

    return identity.renew(loading.load(Path(config), {}).required_link)


@explaining()
def serve(
    config: PathLike,
    *,
    data: Any = None,
    jobs: int | None = None,
    observer: Observer | None = None,
    **options: Any,
) -> list[Answered]:
    """Answer jobs as the participant: one, or under `expires` or `max_jobs` until it is stopped.

    `data` replaces the path in the settings, and `options` any other key of [data] or [compute].
    Without an `observer`, it reports to the logger `fedscreen`.
    """
    from fedscreen.party.service import Service
    from fedscreen.report import log

    if jobs is not None and jobs < 1:
        raise InputError("--jobs must be at least 1.")
    path, frame = _path_or_frame(data)
    load = partial(loading.load_participant, Path(config).absolute(), options | {"path": path})
    with log.observer() if observer is None else nullcontext(observer) as told:
        return Service(load, frame, told, jobs).run()


def _on_terms(
    records: Mapping[str, Finished],
    terms: Mapping[str, float | None],
    price: float | Mapping[str, float] | None,
) -> dict[str, Job]:
    """For each vendor, the terms of its own job, with any that were given in their place."""
    prices = price if isinstance(price, Mapping) else dict.fromkeys(records, price)
    if unknown := [name for name in prices if name not in records]:
        vendors = ", ".join(map(repr, records))
        raise InputError(f"--price names {unknown[0]!r}, but the vendors are {vendors}.")
    jobs = {}
    for name, record in records.items():
        offered = {**terms, "price": prices.get(name)}
        given = {key: value for key, value in offered.items() if value is not None}
        if given and isinstance(record, Stability):
            raise InputError(f"{name!r} is a result of `stability`, which has no gain to value.")
        stored = {key: record.settings.get("job", {}).get(key) for key in offered}
        jobs[name] = loading.load(None, stored | given).job
    return jobs


def _run(
    job: JobName, ours: Party, frame: Any, observer: Observer, second: peer.Peer | None
) -> Finished:
    from fedscreen.party import initiator, meeting, route

    if second is None:
        if ours.partners:
            raise InputError(
                "A job has one partner, and [[partners]] is for `serve`. Give a TOML with "
                "peer_certificate."
            )
        link = ours.required_link
        connect = partial(route.over_network, link, certificates.load(link), observer)
        meeting.warn_of_expiry(link, observer)
        return initiator.run(job, ours, frame, connect, observer)

    def call_peer() -> AbstractContextManager[route.Route]:
        return route.over_network(second.link(), second.credentials, Observer())

    return initiator.run(job, ours, frame, call_peer, observer, second.lacked_by_both, second.seed)


def _peer_file(local_peer: Any, ours: Party, stack: ExitStack) -> Path:
    """The local peer's file. A table in memory is written to one that lasts as long as `stack`."""
    path, frame = _path_or_frame(local_peer)
    if urls.is_url(path):
        raise InputError("For a peer that reads a database, name a TOML as --local-peer.")
    if path is not None:
        return Path(path)
    from fedscreen.store.scratch import private_folder
    from fedscreen.tables.frames import write_frame

    file = write_frame(frame, stack.enter_context(private_folder(ours.compute.scratch)))
    return file.rename(file.with_name("local_peer"))


def _path_or_frame(data: Any) -> tuple[str | None, Any]:
    return (os.fspath(data), None) if isinstance(data, str | os.PathLike) else (None, data)


def _is_json(path: PathLike) -> bool:
    return os.fspath(path).lower().endswith(".json") and not urls.is_url(os.fspath(path))


def _names_a_result(path: str) -> bool:
    return _is_json(path) or (not urls.is_url(path) and Path(path, "result.json").is_file())


def _holds_a_result(path: Path) -> bool:
    with suppress(InputError):
        return path.is_file() and bool(Result.load(path))
    return False


def _result(given: PathLike | Result) -> Result:
    return given if isinstance(given, Result) else Result.load(given)


def _printing_observer() -> Observer:
    from fedscreen.report.terminal import Notes

    return Notes()
