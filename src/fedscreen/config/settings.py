"""One party's settings: what each may be, and what it means. `loading.py` reads them.

To add a setting, add a field with an `Option` to its section; `declaration.py` makes the rest.
"""

import ipaddress
import math
import re
from datetime import date
from pathlib import Path
from typing import Annotated, Any, Literal
from urllib.parse import urlsplit

import msgspec
from msgspec import Meta
from msgspec.structs import replace

from fedscreen.config.declaration import FilePath, Option
from fedscreen.config.limits import (
    DEVIATION,
    MAX_BINS,
    MAX_BUNDLES,
    MAX_KEY_PARTS,
    MAX_MODELS,
    MAX_NAME,
    MAX_NOISE,
    MAX_ROWS,
    MAX_SEGMENT_COLUMNS,
)
from fedscreen.errors import InputError

PATIENCE = 300.0  # seconds for which a job outlives a lost link
COVER = 20  # the default of --cover
HOLDOUT = 0.3  # the default of --holdout

# Groups of commands, for a setting to say which of them take it.
SCREEN = ("screen",)
EVALUATE = ("evaluate",)
STABILITY = ("stability",)
MATCHED = SCREEN + EVALUATE  # those that match people by their IDs
JOBS = MATCHED + STABILITY  # those that need a partner
READERS = (*JOBS, "baseline")  # those that read a sample
SELECTORS = (*MATCHED, "select")  # those that keep or drop features
BINNERS = (*READERS, "select")  # those that put values in bins
VALUERS = (*EVALUATE, "compare")  # those that turn a gain into money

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
Sizes = Annotated[
    tuple[Annotated[int, Meta(ge=1)] | Literal["all"], ...], Meta(max_length=MAX_MODELS)
]
CoverRatio = Annotated[int, Meta(ge=2, le=1_000_000)]
Share = Annotated[float, Meta(ge=0, le=1)]
Ridge = Share
VifLimit = Annotated[float, Meta(ge=1, lt=999_000)]
DivergenceLimit = Annotated[float, Meta(ge=0, le=100)]
CorrelationLimit = Annotated[float, Meta(gt=0, le=1)]
Weight = Annotated[float, Meta(gt=0, le=1e6)]
Threads = Annotated[int, Meta(ge=1, le=256)]
Deviation = Annotated[float, Meta(ge=DEVIATION, le=MAX_NOISE)]
Address = Annotated[str, Meta(pattern=r"^\S+:\d{1,5}$")]
Separator = Annotated[str, Meta(pattern=r"^([ -!#-~\t]|tab)$")]  # ASCII, but not a quote
Key = Annotated[tuple[str, ...], Meta(max_length=MAX_KEY_PARTS)]
Names = tuple[str, ...]
BundleName = Annotated[str, Meta(min_length=1, max_length=MAX_NAME)]
Bundles = Annotated[dict[BundleName, Names], Meta(max_length=MAX_BUNDLES)]
Amount = Annotated[float, Meta(ge=0, le=1e12)]  # of money, in any one currency
PartnerName = Annotated[str, Meta(min_length=1, max_length=MAX_NAME)]
Line = Annotated[int, Meta(ge=1)]
Hashing = Annotated[str, Meta(pattern=r"^(.+=)?(?i:md5|sha256|sm3)$")]  # of every part, or of one


class Section(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    pass


class Link(Section, frozen=True):
    """How to reach the other side. It is set only in a TOML."""

    key: FilePath
    certificate: FilePath
    peer_certificate: FilePath = ""  # empty where [[partners]] names them
    listen: Address | None = None
    connect: Address | None = None
    proxy: Annotated[str, Meta(pattern=r"^http://\S+$")] | None = None
    wait: Annotated[float, Meta(gt=0)] | None = None
    peer_name: PartnerName | None = None
    patience: Annotated[float, Meta(ge=0, le=86_400)] = PATIENCE

    @property
    def partner_name(self) -> str:
        return self.peer_name or Path(self.peer_certificate).stem

    def __post_init__(self) -> None:
        if (self.listen is None) == (self.connect is None):
            raise ValueError("set exactly one of listen and connect")
        for address in (self.listen, self.connect, self.proxy):
            if (port := re.search(r":(\d+)/?$", address or "")) and int(port[1]) > 65_535:
                raise ValueError(f"{address} has a port above 65535")


def _reading(meaning: str, metavar: str | None = None) -> Option:
    return Option(READERS, meaning, metavar, is_for_reading=True)


def _check_bundles(bundles: Bundles) -> None:
    seen: dict[frozenset[str], str] = {}
    for name, features in bundles.items():
        if not features:
            raise ValueError(f"the bundle {name!r} has no features")
        if (first := seen.setdefault(frozenset(features), name)) != name:
            raise ValueError(f"the bundles {first!r} and {name!r} have the same features")


class Data(Section, frozen=True):
    """A party's file, and what its columns are."""

    path: FilePath | None = None  # with `query`, a database's URL
    query: Annotated[
        str | None, Option((*READERS, "serve"), "Read these rows; DATA is a database URL.", "SQL")
    ] = None
    id: Annotated[Key, Option(MATCHED, "The ID column, or the columns of a key.")] = ()
    person: Annotated[
        Names, Option(MATCHED, "The parts of the key that name a person. Default: all but dates.")
    ] = ()
    columns: Annotated[
        Names | Literal["all"] | None,
        Option(READERS, "Own features. Default: all but the ID, label, time and identifiers."),
    ] = None
    exclude: Annotated[Names, Option(READERS, "Own columns to leave out.")] = ()
    special: Annotated[
        tuple[float | str, ...],
        Option(READERS, "Codes that are not quantities, for one column or all.", "COL=98,-999"),
    ] = ()
    cuts: Annotated[
        FilePath | Cuts | None, Option(BINNERS, "Cut points or level groups, or a result.", "FILE")
    ] = None
    time: Annotated[str | None, Option(READERS, "Date column to group by period.", "COL")] = None
    label: Annotated[str | None, Option(MATCHED, "The outcome, which IV needs.", "COL")] = None
    score: Annotated[
        str | None, Option(EVALUATE, "The baseline is this score, and any --columns.", "COL")
    ] = None
    segment: Annotated[
        Names,
        Meta(max_length=MAX_SEGMENT_COLUMNS),
        Option(EVALUATE, "Also the gain within each level. It is then no feature.", "COL"),
    ] = ()
    bundles: Bundles = {}  # a participant's packages, whose gains `evaluate` measures too
    bad: Annotated[
        str | int | float | bool | None, Option(MATCHED, "The bad label. Default: 1.", "VALUE")
    ] = None
    id_hash: Annotated[
        tuple[Hashing, ...],
        Option(MATCHED, "Hash own IDs, or one part, to match hashed ones.", "[COL=]md5|sha256|sm3"),
    ] = ()
    key_month: Annotated[
        str | None,
        Option(MATCHED, "Cut the key's date to its month, LAG months back.", "COL[:LAG]"),
    ] = None
    duplicates: Annotated[
        Literal["refuse", "first", "last"], Option(MATCHED, "For a repeated key.")
    ] = "refuse"
    encoding: Annotated[str | None, _reading("The text's encoding, such as gbk.", "NAME")] = None
    sheet: Annotated[str | None, _reading("Which sheet of a workbook.", "NAME")] = None
    separator: Annotated[Separator | None, _reading("Between cells, or 'tab'.", "CHAR")] = None
    header_line: Annotated[Line | None, _reading("The line that holds the column names.")] = None
    skip_lines: Annotated[
        tuple[Line, ...], _reading("Lines to leave out, such as a totals row.", "N,M")
    ] = ()
    short_rows: Annotated[Literal["refuse", "pad"], _reading("Rows with too few cells.")] = "refuse"
    empty_rows: Annotated[Literal["skip", "keep"] | None, _reading("Wholly blank rows.")] = None
    last_row: Annotated[
        Literal["check", "data"],
        _reading("Give data if the last row only looks like a totals row."),
    ] = "check"
    decimal: Annotated[Literal["point", "comma"] | None, _reading("The decimal mark.")] = None
    date_order: Annotated[Literal["dmy", "mdy"] | None, _reading("For dates like 01/02/2024.")] = (
        None
    )
    missing: Annotated[
        Names,
        _reading(
            "Words for a missing value, in one column or all number columns.", "COL=WORD,WORD"
        ),
    ] = ()
    text: Annotated[Names, _reading("Columns to read as text, whatever they hold.")] = ()
    names: Annotated[Names, _reading("Column names for a file with no header.")] = ()
    day_numbers: Annotated[
        Literal["excel", "sas"] | None, _reading("The time column counts days.")
    ] = None

    def __post_init__(self) -> None:
        codes = [float(str(entry).rpartition("=")[2]) for entry in self.special]
        if not all(map(math.isfinite, codes)) or len(set(self.special)) < len(self.special):
            raise ValueError("special codes must be finite and distinct")
        _check_bundles(self.bundles)


class Job(Section, frozen=True):
    """What the initiator asks for. These fields, in this order, seed a rehearsal's noise."""

    method: Annotated[
        Method, Option(SCREEN, "How VIFs are computed. All but sealed can give rows away.")
    ] = "sealed"
    max_vif: Annotated[VifLimit, Option(SELECTORS, "The highest VIF to keep.")] = 5.0
    keep: Annotated[
        Names, Option(SELECTORS, "Features that no test drops; participant:NAME where names clash.")
    ] = ()
    min_iv: Annotated[DivergenceLimit, Option(SELECTORS, "The lowest IV to keep.")] = 0.02
    max_psi: Annotated[DivergenceLimit, Option(SELECTORS, "The highest PSI to keep.")] = 0.25
    max_correlation: Annotated[
        CorrelationLimit | None, Option(SCREEN, "Off by default; needs --method open.")
    ] = None
    ridge: Annotated[Ridge, Option(SCREEN, "Penalty of --method regression. It lowers VIFs.")] = 0.0
    bins: Annotated[BinCount, Option(BINNERS, "The most bins of values.")] = 10
    period: Annotated[Period, Option(READERS, "What --time is grouped by.")] = "month"
    baseline: Annotated[Baseline, Option(STABILITY, "What each period is compared with.")] = "fixed"
    lang: Annotated[Language, Option((*JOBS, "select", "compare"), "The reports' language.")] = "en"
    tell_kept: Annotated[
        bool, Option(MATCHED, "Tell the participant which of its features were kept.")
    ] = False
    exact: Annotated[bool, Option(JOBS, "Counts with no noise, if the participant allows.")] = False
    match: Annotated[
        MatchKind | None,
        Option(
            MATCHED,
            "What the participant learns of who matched: nothing (the default), "
            "a superset, or all.",
        ),
    ] = None
    cover: Annotated[
        CoverRatio | None,
        Option(
            MATCHED,
            f"Under --match cover, how many of the participant's people hide each of "
            f"yours. Default: {COVER}.",
        ),
    ] = None
    binning: Annotated[Binning | None, Option(SELECTORS, "Default: optimal, with a label.")] = None
    values: Annotated[
        ValueKind | None, Option(SCREEN, "What VIF is on. Default: woe, with a label.")
    ] = None
    good_weight: Annotated[
        Weight, Option((*SELECTORS, "compare"), "Goods were sampled one in N.")
    ] = 1.0
    holdout: Annotated[
        Share | None, Option(EVALUATE, f"The share of the IDs to hold out. Default: {HOLDOUT}.")
    ] = None
    holdout_from: Annotated[
        str | int | None, Option(EVALUATE, "Or hold out by --time, from this period on.", "PERIOD")
    ] = None
    holdout_where: Annotated[
        str | None, Option(EVALUATE, "Or hold out by a column.", "COL=VALUE")
    ] = None
    sizes: Annotated[
        Sizes, Option(EVALUATE, "Feature counts to measure. Default: shortlist and all.", "1,3,all")
    ] = ()
    bundle: Annotated[
        Bundles, Option(EVALUATE, "Also the gain from these features alone.", "NAME=A,B")
    ] = {}
    approval: Annotated[
        Annotated[float, Meta(gt=0, lt=1)] | None,
        Option(VALUERS, "The share of applicants approved, such as 0.7."),
    ] = None
    loss: Annotated[Amount | None, Option(VALUERS, "The loss on a bad loan.")] = None
    profit: Annotated[Amount | None, Option(VALUERS, "The profit on a good loan.")] = None
    price: Annotated[Amount | None, Option(VALUERS, "The vendor's price for a hit.")] = None
    history: Annotated[
        FilePath | None, Option(STABILITY, "Keep earlier runs' periods, and report all.", "FILE")
    ] = None
    fail_on: Annotated[
        Alarm | None,
        Option(
            STABILITY,
            "Exit 1 if the latest period has such a feature, one has vanished, "
            "or the feed is broken.",
        ),
    ] = None

    @property
    def holdout_column(self) -> str:
        return (self.holdout_where or "").partition("=")[0].strip()

    @property
    def holds_out_at_random(self) -> bool:
        return self.holdout_from is None and self.holdout_where is None

    @property
    def counts_exactly(self) -> bool:
        """Whether the counts of `screen` or `evaluate` go without noise."""
        return self.exact or self.method != "sealed"

    @property
    def match_kind(self) -> MatchKind:
        return self.match or ("hidden" if self.method == "sealed" else "shared")

    def __post_init__(self) -> None:
        if self.method != "sealed" and self.match_kind != "shared":
            raise ValueError(f"--method {self.method} works only with --match shared")
        if self.method != "sealed" and self.values == "woe":
            raise ValueError(f"--method {self.method} works only with --values raw")
        holdout_rules = (self.holdout, self.holdout_from, self.holdout_where)
        if sum(rule is not None for rule in holdout_rules) > 1:
            raise ValueError("give only one of --holdout, --holdout-from and --holdout-where")
        if self.holdout_where is not None and not (
            self.holdout_column and "=" in self.holdout_where
        ):
            raise ValueError("--holdout-where takes COLUMN=VALUE")
        _check_bundles(self.bundle)
        if self.cover and self.match != "cover":
            raise ValueError("--cover applies only to --match cover")
        if self.max_correlation is not None and self.method != "open":
            raise ValueError("--max-correlation needs the correlations, so add --method open")
        if self.ridge and self.method != "regression":
            raise ValueError("--ridge applies only to --method regression")


class Policy(Section, frozen=True):
    """What this side consents to. It is set only in a TOML, so no flag can loosen it."""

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
    """Where the work is done."""

    threads: Threads | None = None
    scratch: Annotated[
        FilePath | None, Option((*READERS, "serve"), "For the private working folder.", "DIR")
    ] = None
    scheduler: Annotated[
        str | None, Option((*MATCHED, "serve"), "This party's Dask cluster.", "ADDRESS")
    ] = None
    scheduler_ca: FilePath | None = None
    scheduler_certificate: FilePath | None = None
    scheduler_key: FilePath | None = None


class Partner(Section, frozen=True):
    """One of those whom a participant answers."""

    name: PartnerName
    certificate: FilePath
    columns: Names | Literal["all"] | None = None  # by default those under [data]
    policy: Policy = Policy()  # `load` takes each key that it lacks from [policy]


class Party(Section, frozen=True):
    format: Literal[1] = 1
    audit_log: FilePath | None = None
    link: Link | None = None
    data: Data = Data()
    job: Job = Job()
    policy: Policy = Policy()
    compute: Compute = Compute()
    partners: tuple[Partner, ...] = ()

    def __post_init__(self) -> None:
        if len({partner.name for partner in self.partners}) < len(self.partners):
            raise ValueError("two [[partners]] have the same name")
        if self.link and bool(self.link.peer_certificate) == bool(self.partners):
            raise ValueError("set either peer_certificate under [link], or [[partners]]")
        if self.link and self.link.connect and len(self.partners) > 1:
            raise ValueError("connect reaches one partner, so with several set listen")

    @property
    def required_link(self) -> Link:
        if self.link is None:
            raise InputError(
                "The settings have no [link]. `fedscreen init` writes one to start from."
            )
        return self.link

    def for_each_partner(self) -> list["Party"]:
        """The settings that would hold if each partner were the only one, and named no other."""
        return [self._for_only(partner) for partner in self.partners] or [self]

    def _for_only(self, partner: Partner) -> "Party":
        link = self.link and replace(
            self.link, peer_certificate=partner.certificate, peer_name=partner.name
        )
        columns = self.data.columns if partner.columns is None else partner.columns
        data = replace(self.data, columns=columns)
        return replace(self, link=link, data=data, policy=partner.policy, partners=())

    @property
    def is_on_woe(self) -> bool:
        """Whether VIFs are of the features' weights of evidence, and not of their raw values."""
        return bool(self.data.label) and self.job.method == "sealed" and self.job.values != "raw"

    @property
    def defaults_chosen(self) -> dict[str, str]:
        """The settings of a screening whose defaults depend on others."""
        return {
            "match": self.job.match_kind,
            "binning": self.job.binning or ("optimal" if self.data.label else "quantile"),
            "values": "woe" if self.is_on_woe else "raw",
        }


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
