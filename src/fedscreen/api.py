"""The public functions. Heavy libraries load late, so that a local peer can start meanwhile."""

import math
import os
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Any

from fedscreen.config import settings
from fedscreen.config.settings import MatchKind, Method
from fedscreen.errors import InputError, explaining
from fedscreen.link import certificates
from fedscreen.observer import Observer
from fedscreen.party.rehearsal import peer
from fedscreen.report import comparison, files
from fedscreen.report.result import Result
from fedscreen.results.audit import AuditLog
from fedscreen.results.records import Answered, Comparison, Evaluation, JobName

if TYPE_CHECKING:
    from fedscreen.jobs.baseline import Frozen

PathLike = str | os.PathLike[str]
Names = str | Sequence[str]


@explaining()
def screen(
    data: Any,
    *,
    id: Names | None = None,
    config: PathLike | None = None,
    local_peer: Any = None,
    peer_id: Names = (),
    out: PathLike | None = None,
    observer: Observer | None = None,
    columns: Names | None = None,
    exclude: Names | None = None,
    special: float | str | Sequence[float | str] | None = None,
    time: str | None = None,
    period: settings.Period | None = None,
    bins: int | None = None,
    cuts: PathLike | settings.Cuts | None = None,
    label: str | None = None,
    bad: str | float | None = None,
    match: MatchKind | None = None,
    cover: int | None = None,
    person: Names | None = None,
    key_month: str | None = None,
    binning: settings.Binning | None = None,
    min_iv: float | None = None,
    max_psi: float | None = None,
    max_vif: float | None = None,
    keep: Names | None = None,
    good_weight: float | None = None,
    tell_kept: bool | None = None,
    exact: bool | None = None,
    method: Method | None = None,
    values: settings.ValueKind | None = None,
    lang: settings.Language | None = None,
    **options: Any,
) -> Result:
    """Screen this side's features together with the other side's, for the people both know.

    `data` and `local_peer` are paths, or pandas, polars or Arrow tables. Give `config` for a real
    partner, or `local_peer` to rehearse. With `out`, the result and both reports are written there.
    The settings are the command's flags, and `options` the rarer ones, as for reading a file.
    """
    return _run("screen", **_given(locals()))


@explaining()
def evaluate(
    data: Any,
    *,
    id: Names | None = None,
    config: PathLike | None = None,
    local_peer: Any = None,
    peer_id: Names = (),
    out: PathLike | None = None,
    observer: Observer | None = None,
    columns: Names | None = None,
    exclude: Names | None = None,
    special: float | str | Sequence[float | str] | None = None,
    time: str | None = None,
    period: settings.Period | None = None,
    bins: int | None = None,
    cuts: PathLike | settings.Cuts | None = None,
    label: str | None = None,
    bad: str | float | None = None,
    match: MatchKind | None = None,
    cover: int | None = None,
    person: Names | None = None,
    key_month: str | None = None,
    binning: settings.Binning | None = None,
    min_iv: float | None = None,
    max_psi: float | None = None,
    max_vif: float | None = None,
    keep: Names | None = None,
    good_weight: float | None = None,
    tell_kept: bool | None = None,
    exact: bool | None = None,
    score: str | None = None,
    holdout: float | None = None,
    holdout_from: str | None = None,
    holdout_where: str | None = None,
    sizes: int | str | Sequence[int | str] | None = None,
    lang: settings.Language | None = None,
    **options: Any,
) -> Result:
    """What the other side's features add to this side's own model, on held-out rows.

    It needs `label`. The arguments are as in `screen`.
    """
    return _run("evaluate", **_given(locals()))


@explaining()
def stability(
    data: Any,
    *,
    config: PathLike | None = None,
    local_peer: Any = None,
    out: PathLike | None = None,
    observer: Observer | None = None,
    columns: Names | None = None,
    exclude: Names | None = None,
    special: float | str | Sequence[float | str] | None = None,
    time: str | None = None,
    period: settings.Period | None = None,
    bins: int | None = None,
    cuts: PathLike | settings.Cuts | None = None,
    baseline: settings.Baseline | None = None,
    history: PathLike | None = None,
    fail_on: settings.Alarm | None = None,
    exact: bool | None = None,
    lang: settings.Language | None = None,
    **options: Any,
) -> Result:
    """The PSI of each feature, from this side's sample to the other's. Arguments as in `screen`.

    `data` may also be a frozen baseline, or its file. Under `fail_on`, see `.record.alarms`
    for the features, and `.record.feed_alarms` for the feed.
    """
    return _run("stability", **_given(locals()))


@explaining()
def baseline(
    data: Any,
    *,
    out: PathLike | None = None,
    config: PathLike | None = None,
    observer: Observer | None = None,
    columns: Names | None = None,
    exclude: Names | None = None,
    special: float | str | Sequence[float | str] | None = None,
    time: str | None = None,
    period: settings.Period | None = None,
    bins: int | None = None,
    cuts: PathLike | settings.Cuts | None = None,
    **options: Any,
) -> "Frozen":
    """Freeze the bins and counts of a sample, or of a result, for `stability` to use in its place.

    `options` are the flags for reading a file.
    """
    options = _given(locals())
    for name in ("data", "out", "config", "observer"):
        del options[name]

    settings.require_of_job("baseline", options)

    from fedscreen.jobs import baseline
    from fedscreen.party import monitoring
    from fedscreen.store import durable
    from fedscreen.tables.dataset import Needs

    (path, frame), told = _split(data), observer or _default_observer()
    ours = settings.load(Path(config) if config else None, options | {"path": path})
    if out is not None and not os.fspath(out).lower().endswith(".json"):
        raise InputError("--out must name a .json file, by which `stability` knows a baseline.")
    if out is not None and Path(out).exists():
        try:
            baseline.load(Path(out))
        except InputError:
            raise InputError(f"{out} exists and is not a baseline. Choose another --out.") from None
    if isinstance(frame, Result) or (path or "").lower().endswith(".json"):
        record = (frame or Result.load(path or "")).record
        if isinstance(record, Comparison):
            raise InputError("A comparison has no bins. Give one vendor's result.")
        if unused := [name for name in ("bins", "cuts", "special", "time") if options.get(name)]:
            raise InputError(
                f"A result has its own bins and rows, so --{unused[0]} cannot apply. Merge its "
                f"bins with `select` first, or freeze the data."
            )
        frozen = baseline.of_result(record, ours.data, told)
    else:
        frozen = monitoring.freeze(ours, frame, told, Needs(keys=False))
    if out is not None:
        durable.write_json(Path(out), frozen)
    return frozen


@explaining()
def audit(log: PathLike) -> AuditLog:
    """Read an audit log, and check its chain: see `.is_whole`, `.faults` and `.lines`."""
    from fedscreen.party import chain

    found = chain.parse(Path(log).read_bytes())
    if found.faults and not found.lines:
        raise InputError(f"{log} is not an audit log of fedscreen.")
    return found


@explaining()
def select(
    result: PathLike | Result,
    *,
    out: PathLike | None = None,
    min_iv: float | None = None,
    max_psi: float | None = None,
    max_vif: float | None = None,
    keep: Names | None = None,
    binning: settings.Binning | None = None,
    bins: int | None = None,
    cuts: PathLike | settings.Cuts | None = None,
    good_weight: float | None = None,
    lang: settings.Language | None = None,
) -> Result:
    """`Result.select` on a saved result. With `out`, the new one and its reports are written."""
    options = {name: value for name, value in locals().items() if name not in ("result", "out")}
    selected = (result if isinstance(result, Result) else Result.load(result)).select(**options)
    if out is not None:
        selected.save(out)
    return selected


@explaining()
def compare(
    results: Sequence[PathLike | Result] | Mapping[str, PathLike | Result],
    *,
    out: PathLike | None = None,
    lang: settings.Language | None = None,
) -> Result:
    """Several vendors' results of `evaluate`, side by side. A mapping gives their names."""
    if isinstance(results, str | os.PathLike | Result) or len(results) < 2:
        raise InputError("Give the results of `evaluate` for two or more vendors.")
    pairs = results.items() if isinstance(results, Mapping) else [("", given) for given in results]
    found: dict[str, Evaluation] = {}
    for number, (name, given) in enumerate(pairs, 1):
        record = (given if isinstance(given, Result) else Result.load(given)).record
        path = None if isinstance(given, Result) else Path(given).resolve()
        if not isinstance(record, Evaluation):
            raise InputError(f"{path or f'Result {number}'} is not a result of `evaluate`.")
        path = path.parent if path and path.name == "result.json" else path
        if out is not None and path == Path(out).resolve():
            raise InputError(
                f"{out} holds one of these results, which would be lost. Choose another --out."
            )
        name = (
            name or record.peer_name or (path.name.removesuffix(".json") if path else str(number))
        )
        found[f"{name} ({number})" if name in found else name] = record
    result = Result(comparison.compare(found))
    if out is not None:
        result.save(out, lang)
    return result


@explaining()
def serve(
    config: PathLike,
    *,
    data: Any = None,
    jobs: int | None = None,
    observer: Observer | None = None,
    **options: Any,
) -> list[Answered]:
    """Answer jobs as the participant. `data` replaces the path in the settings.

    By default it answers one, or under `expires` or `max_jobs` goes on until it is stopped.
    """
    from fedscreen.party import participant, route

    path, frame = _split(data)
    ours = settings.load_participant(Path(config), options | {"path": path})
    link, told = _link(ours), observer or _default_observer()
    credentials = certificates.load(link)
    if jobs is not None and jobs < 1:
        raise InputError("--jobs must be at least 1.")
    told.note(
        f"The policy allows: {', '.join(ours.policy.allow) or 'nothing, so every job is refused'}."
    )
    return participant.serve(
        ours,
        frame,
        lambda: route.over_network(link, credentials, "participant", told),
        told,
        jobs or (math.inf if ours.policy.is_standing else 1),
    )


def _given(arguments: dict[str, Any]) -> dict[str, Any]:
    """A function's arguments, with its `options` among the others."""
    return {
        name: value
        for name, value in (arguments | arguments["options"]).items()
        if name != "options"
    }


def _run(
    job: JobName,
    /,
    data: Any,
    config: PathLike | None,
    local_peer: Any,
    out: PathLike | None,
    observer: Observer | None,
    peer_id: Names = (),
    **options: Any,
) -> Result:
    if (config is None) == (local_peer is None):
        raise InputError("Give either --config, for a real partner, or --local-peer, to rehearse.")
    settings.require_of_job(job, options)
    path, frame = _split(data)
    if config is None and out is not None and not options.get("audit_log"):
        options["audit_log"] = Path(out, "audit.jsonl").absolute()
    ours = settings.load(Path(config) if config else None, options | {"path": path})
    if job != "stability" and not ours.data.id:
        raise InputError("Screening needs an ID column. Set --id, or id under [data].")
    told = observer or _default_observer()
    if out is not None:
        files.prepare(Path(out))
        if ours.job.history and any(
            Path(ours.job.history).resolve() == Path(out, name).resolve() for name in files.NAMES
        ):
            raise InputError(
                "--history names one of the files that --out replaces. Choose another."
            )
    with ExitStack() as stack:
        if local_peer is None:
            credentials = certificates.load(_link(ours))
        else:
            file = _peer_file(local_peer, ours, stack)
            ids = (peer_id,) if isinstance(peer_id, str) else tuple(peer_id)
            second = stack.enter_context(peer.start(file, ours, ids, job, told))

        from fedscreen.party import initiator, route

        def reach() -> AbstractContextManager[route.Route]:
            if local_peer is None:
                return route.over_network(_link(ours), credentials, "initiator", told)
            return route.over_network(second.link(), second.credentials, "initiator", Observer())

        of_peer = () if local_peer is None else (second.lacked_by_both, second.seed)
        result = Result(initiator.run(job, ours, frame, reach, told, *of_peer))
        if out is not None:
            result.save(out)
    if fault := getattr(result.record, "history_fault", None):
        if out is not None:
            raise InputError(f"{fault} The result and its reports are in {out}.")
        told.note(fault)
    return result


def _split(data: Any) -> tuple[str | None, Any]:
    """A path, or else a table in memory."""
    return (os.fspath(data), None) if isinstance(data, str | os.PathLike) else (None, data)


def _peer_file(local_peer: Any, ours: settings.Party, stack: ExitStack) -> Path:
    path, frame = _split(local_peer)
    if path is not None:
        return Path(path)
    from fedscreen.store.scratch import private_folder
    from fedscreen.tables.frames import write_frame

    file = write_frame(frame, stack.enter_context(private_folder(ours.compute.scratch)))
    return file.rename(file.with_name("local_peer"))


def _link(party: settings.Party) -> settings.Link:
    if party.link is None:
        raise InputError("The settings have no [link]. `fedscreen init` writes one to start from.")
    return party.link


def _default_observer() -> Observer:
    from fedscreen.report.terminal import Notes

    return Notes()
