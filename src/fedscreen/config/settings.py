"""One party's settings. Flags, TOML and the Python API all end up here, validated once."""

import ipaddress
import math
import os
import re
import tomllib
from collections.abc import Mapping
from datetime import date
from pathlib import Path
from typing import Annotated, Any, Literal
from urllib.parse import urlsplit

import msgspec
from msgspec import Meta

from fedscreen.config.limits import (
    DEVIATION,
    MAX_BINS,
    MAX_KEY_PARTS,
    MAX_MODELS,
    MAX_NAME,
    MAX_NOISE,
    MAX_ROWS,
)
from fedscreen.errors import InputError

PATIENCE = 300.0  # seconds for which a job outlives a lost link
Role = Literal["initiator", "participant"]
Method = Literal["sealed", "open", "regression"]
MatchKind = Literal["hidden", "cover", "shared"]
# What a participant may allow, and what an initiator may forbid its own analysts.
Output = Literal[
    "vif",
    "correlation",
    "regression",
    "bin-counts",
    "bin-edges",
    "gain",
    "stability",
    "drift-bins",
    "exact-counts",
]
Forbidden = Literal["cover", "shared", "regression", "tell-kept", "entering-list"]
Period = Literal["day", "week", "month", "quarter", "year"]
Baseline = Literal["fixed", "same-period"]
Binning = Literal["optimal", "quantile"]
ValueKind = Literal["woe", "raw"]
Cuts = dict[str, list[float | list[str | float]]]
Alarm = Literal["shifted", "watch"]
Language = Literal["en", "zh"]
BinCount = Annotated[int, Meta(ge=2, le=100)]
COVER = 20
HOLDOUT = 0.3
Sizes = Annotated[
    tuple[Annotated[int, Meta(ge=1)] | Literal["all"], ...], Meta(max_length=MAX_MODELS)
]
CoverRatio = Annotated[int, Meta(ge=2, le=1_000_000)]
Ridge = Annotated[float, Meta(ge=0, le=1)]
Deviation = Annotated[float, Meta(ge=DEVIATION, le=MAX_NOISE)]
Address = Annotated[str, Meta(pattern=r"^\S+:\d{1,5}$")]
Line = Annotated[int, Meta(ge=1)]
Hashing = Annotated[str, Meta(pattern=r"^(.+=)?(?i:md5|sha256|sm3)$")]  # of every part, or of one


class Section(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    pass


class Link(Section, frozen=True):
    key: str
    certificate: str
    peer_certificate: str
    listen: Address | None = None
    connect: Address | None = None
    proxy: Annotated[str, Meta(pattern=r"^http://\S+$")] | None = None
    wait: Annotated[float, Meta(gt=0)] | None = None
    peer_name: Annotated[str, Meta(min_length=1, max_length=MAX_NAME)] | None = None
    patience: Annotated[float, Meta(ge=0, le=86_400)] = PATIENCE

    def __post_init__(self) -> None:
        if (self.listen is None) == (self.connect is None):
            raise ValueError("set exactly one of listen and connect")
        for address in (self.listen, self.connect, self.proxy):
            if (port := re.search(r":(\d+)/?$", address or "")) and int(port[1]) > 65_535:
                raise ValueError(f"{address} has a port above 65535")


class Data(Section, frozen=True):
    path: str | None = None
    id: Annotated[tuple[str, ...], Meta(max_length=MAX_KEY_PARTS)] = ()
    person: tuple[str, ...] = ()  # the parts of the key that name one; by default all but dates
    columns: tuple[str, ...] | Literal["all"] | None = None
    exclude: tuple[str, ...] = ()
    special: tuple[float | str, ...] = ()  # a code for every column, or COLUMN=CODE
    cuts: str | Cuts | None = None  # a file, or what it would hold
    time: str | None = None
    label: str | None = None
    score: str | None = None
    bad: str | int | float | bool | None = None  # 1, unless that makes most rows bad
    id_hash: tuple[Hashing, ...] = ()
    key_month: str | None = None  # COLUMN or COLUMN:LAG
    duplicates: Literal["refuse", "first", "last"] = "refuse"
    # The rest is needed only where the file does not settle it.
    encoding: str | None = None
    sheet: str | None = None
    separator: Annotated[str, Meta(pattern=r"^([ -!#-~\t]|tab)$")] | None = None
    header_line: Line | None = None
    skip_lines: tuple[Line, ...] = ()
    short_rows: Literal["refuse", "pad"] = "refuse"
    empty_rows: Literal["skip", "keep"] | None = None
    last_row: Literal["check", "data"] = "check"
    decimal: Literal["point", "comma"] | None = None
    date_order: Literal["dmy", "mdy"] | None = None
    missing: tuple[str, ...] = ()
    text: tuple[str, ...] = ()
    names: tuple[str, ...] = ()
    day_numbers: Literal["excel", "sas"] | None = None

    def __post_init__(self) -> None:
        codes = [float(str(entry).rpartition("=")[2]) for entry in self.special]
        if not all(map(math.isfinite, codes)) or len(set(self.special)) < len(self.special):
            raise ValueError("special codes must be finite and distinct")


class Job(Section, frozen=True):
    method: Method = "sealed"
    max_vif: Annotated[float, Meta(ge=1, lt=999_000)] = 5.0
    keep: tuple[str, ...] = ()
    min_iv: Annotated[float, Meta(ge=0, le=100)] = 0.02
    max_psi: Annotated[float, Meta(ge=0, le=100)] = 0.25
    max_correlation: Annotated[float, Meta(gt=0, le=1)] | None = None
    ridge: Ridge = 0.0
    bins: BinCount = 10
    period: Period = "month"
    baseline: Baseline = "fixed"
    lang: Language = "en"
    tell_kept: bool = False
    exact: bool = False
    match: MatchKind | None = None
    cover: CoverRatio | None = None
    binning: Binning | None = None  # optimal wherever there is a label
    values: ValueKind | None = None
    good_weight: Annotated[float, Meta(gt=0, le=1e6)] = 1.0
    holdout: Annotated[float, Meta(ge=0, le=1)] | None = None
    holdout_from: str | int | None = None
    holdout_where: str | None = None  # COLUMN=VALUE
    sizes: Sizes = ()
    history: str | None = None
    fail_on: Alarm | None = None

    @property
    def holdout_column(self) -> str:
        return (self.holdout_where or "").partition("=")[0].strip()

    @property
    def holds_out_at_random(self) -> bool:
        return self.holdout_from is None and self.holdout_where is None

    @property
    def counts_exactly(self) -> bool:
        """In `screen` and `evaluate`."""
        return self.exact or self.method != "sealed"

    @property
    def match_kind(self) -> MatchKind:
        return self.match or ("hidden" if self.method == "sealed" else "shared")

    def __post_init__(self) -> None:
        if self.method != "sealed" and self.match_kind != "shared":
            raise ValueError(f"--method {self.method} works only with --match shared")
        if self.method != "sealed" and self.values == "woe":
            raise ValueError(f"--method {self.method} works only with --values raw")
        if (
            sum(rule is not None for rule in (self.holdout, self.holdout_from, self.holdout_where))
            > 1
        ):
            raise ValueError("give only one of --holdout, --holdout-from and --holdout-where")
        if self.holdout_where is not None and not (
            self.holdout_column and "=" in self.holdout_where
        ):
            raise ValueError("--holdout-where takes COLUMN=VALUE")
        if self.cover and self.match != "cover":
            raise ValueError("--cover applies only to --match cover")
        if self.max_correlation is not None and self.method != "open":
            raise ValueError("--max-correlation needs the correlations, so add --method open")
        if self.ridge and self.method != "regression":
            raise ValueError("--ridge applies only to --method regression")


class Policy(Section, frozen=True):
    allow: tuple[Output, ...] = ()
    min_rows: Annotated[int, Meta(ge=10, le=MAX_ROWS)] = 100
    finest_period: Period = "month"
    max_ids: Annotated[int, Meta(ge=1)] = MAX_ROWS
    noise: Deviation = DEVIATION
    never: tuple[Forbidden, ...] = ()
    expires: date | None = None  # the last day, in UTC
    max_jobs: Annotated[int, Meta(ge=0)] | None = None
    per: Period | None = None
    max_bins: Annotated[int, Meta(ge=2, le=MAX_BINS)] = MAX_BINS

    @property
    def is_standing(self) -> bool:
        return self.expires is not None or self.max_jobs is not None

    def __post_init__(self) -> None:
        if self.per and self.max_jobs is None:
            raise ValueError("per applies only to max_jobs")


class Compute(Section, frozen=True):
    threads: Annotated[int, Meta(ge=1, le=256)] | None = None
    scratch: str | None = None
    scheduler: str | None = None
    scheduler_ca: str | None = None
    scheduler_certificate: str | None = None
    scheduler_key: str | None = None


class Party(Section, frozen=True):
    format: Literal[1] = 1
    audit_log: str | None = None
    link: Link | None = None
    data: Data = Data()
    job: Job = Job()
    policy: Policy = Policy()
    compute: Compute = Compute()

    @property
    def is_on_woe(self) -> bool:
        return bool(self.data.label) and self.job.method == "sealed" and self.job.values != "raw"

    @property
    def defaults_chosen(self) -> dict[str, str]:
        """The settings of a screening whose defaults depend on others."""
        return {
            "match": self.job.match_kind,
            "binning": self.job.binning or ("optimal" if self.data.label else "quantile"),
            "values": "woe" if self.is_on_woe else "raw",
        }


_OPTION_SECTIONS: dict[str, type[Section]] = {"data": Data, "job": Job, "compute": Compute}
_LISTS = {
    "id",
    "id_hash",
    "person",
    "columns",
    "exclude",
    "special",
    "skip_lines",
    "missing",
    "text",
    "names",
    "keep",
    "sizes",
    "allow",
    "never",
}
_ONLY_OF = {
    ("evaluate",): ("score", "holdout", "holdout_from", "holdout_where", "sizes"),
    ("screen", "evaluate", "stability"): ("exact",),
    ("stability",): ("baseline", "history", "fail_on"),
    ("screen", "evaluate"): (
        *("method", "values", "max_correlation", "ridge", "match", "cover", "binning", "keep"),
        *("min_iv", "max_psi", "max_vif", "good_weight", "tell_kept", "id_hash", "key_month"),
        "person",
    ),
}
_PATHS = {
    *("audit_log", "key", "certificate", "peer_certificate", "path", "scratch", "cuts", "history"),
    *("scheduler_ca", "scheduler_certificate", "scheduler_key"),
}


def load(config: Path | None, options: Mapping[str, Any]) -> Party:
    """The settings in a TOML file, if any, overridden by the options that are not None."""
    tree = _read_toml(config) if config else {}
    for name, value in options.items():
        merged_bin_of = [
            key for key, kind in _OPTION_SECTIONS.items() if name in kind.__struct_fields__
        ]
        if not merged_bin_of and name != "audit_log":
            raise InputError(f"There is no setting named {name!r}. Check its spelling.")
        section = tree.setdefault(merged_bin_of[0], {}) if merged_bin_of else tree
        if value is not None and isinstance(section, dict):
            section[name] = value
    try:
        return msgspec.convert(_normalise(tree), Party)
    except msgspec.ValidationError as error:
        source = f" (flags or {config})" if config else ""
        problem, _, place = str(error).partition(" - at ")
        problem = re.sub(r"Expected `str` matching.*", "It is not in the right form", problem)
        place = f" {place.strip('`$.')}" if place else ""
        raise InputError(
            f"Bad setting{place}{source}: {problem}. See the reference page."
        ) from None


def require_of_job(job: str, options: Mapping[str, Any]) -> None:
    """One TOML can serve every job, but an argument that its job would ignore is a mistake."""
    for jobs, names in _ONLY_OF.items():
        for name in () if job in jobs else names:
            if options.get(name) is not None:
                raise InputError(
                    f"`{job}` does not take {name}, which is for {' and '.join(jobs)}."
                )


def load_participant(config: Path, options: Mapping[str, Any]) -> Party:
    settings = load(config, options)
    if settings.data.columns is None:
        raise InputError(
            f'{config} must list the features on offer. Set columns under [data], or "all".'
        )
    return settings


def legible(value: Any) -> Any:
    """Plain data that JSON can hold. A file's name may be bytes that are not UTF-8."""
    if isinstance(value, dict):
        return {key: legible(item) for key, item in value.items()}
    if isinstance(value, str):
        return value.encode(errors="surrogateescape").decode(errors="backslashreplace")
    return value


def is_loopback(address: str) -> bool:
    """Whether HOST:PORT, or a URL, stays on this machine."""
    try:
        host = urlsplit(address if "://" in address else f"//{address}").hostname or ""
        return host == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


def _read_toml(path: Path) -> dict[str, Any]:
    try:
        tree = tomllib.loads(path.read_text("utf-8-sig"))
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check the path.") from None
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise InputError(f"{path} is not valid TOML in UTF-8: {error}.") from None
    tree.setdefault("audit_log", f"{path.stem}.audit.jsonl")
    if isinstance(policy := tree.get("policy"), dict):
        policy.pop("allow_repeat", None)  # release 0.2 had a guard that this lifted
    for section in (tree, *(value for value in tree.values() if isinstance(value, dict))):
        for name in _PATHS & section.keys():
            if isinstance(section[name], str):
                section[name] = str(path.absolute().parent / Path(section[name]).expanduser())
    return tree


def _normalise(value: Any, name: str = "") -> Any:
    """Let a single value stand for a list of one, and a path or an array for its plain form."""
    if isinstance(value, dict):
        return {key: _normalise(item, key) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_normalise(item) for item in value]
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if hasattr(value, "tolist"):
        value = value.tolist()
    if name in _LISTS and isinstance(value, str | int | float):
        return value if (name, value) == ("columns", "all") else [value]
    return value
