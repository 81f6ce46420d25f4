"""What a job discloses, declared once.

The policy's checks and template, the audit log, the result and the reports all read this, and a
test holds the security page to it. Each step on the link names the keys that it opens.
"""

from dataclasses import dataclass
from typing import cast, get_args

from fedscreen.config.settings import Forbidden, MatchKind, Method, Output

METHOD_OUTPUT: dict[Method, Output] = {
    "sealed": "vif",
    "open": "correlation",
    "regression": "regression",
}
MATCH_OUTPUT: dict[MatchKind, str] = {
    "hidden": "hidden-match",
    "cover": "covered-ids",
    "shared": "matched-ids",
}
REQUEST = "request"  # the request and the offer, which a log lists on a line of their own
NOTHING = "Nothing more."
_OF_THE_OFFER = (
    "Which of its own IDs matched. The participant's row count, min_rows and form of ID. The "
    "names, types and level counts of its offered columns, which are constant, and their "
    "coverage to 0.1%. Why a column was left out."
)
_OF_THE_REQUEST = (
    "The method, the bin count and the period. The initiator's row, column and level counts. "
    "Which of its own features --keep names. If too few matched, the form of the initiator's IDs."
)


@dataclass(frozen=True)
class Learnt:
    initiator: str
    participant: str


LEARNT: dict[str, Learnt] = {
    "hidden-match": Learnt(
        _OF_THE_OFFER,
        "Nothing of who is in the initiator's sample, nor how many matched: only whether enough "
        "did. " + _OF_THE_REQUEST,
    ),
    "covered-ids": Learnt(
        f"{_OF_THE_OFFER} How many people the participant has, and how many were covered.",
        "A list of its own people that holds all who matched, and --cover or more for each of the "
        "initiator's if it has so many. It can test any other ID against that list too. Not who on "
        "that list matched, nor how many: only whether enough did. How many people the initiator "
        f"has. {_OF_THE_REQUEST}",
    ),
    "matched-ids": Learnt(
        _OF_THE_OFFER,
        f"Exactly which of its people are in the initiator's sample. {_OF_THE_REQUEST}",
    ),
    "hidden-guards": Learnt(
        "Of the participant's rows as a whole: how many common values, levels and codes each "
        "feature has, whether it has blanks or extreme values, and which features are blank "
        "together. Of the match, with no count: which levels and codes are rare, which level is "
        "commonest, whether an extreme value is in it, and whether it holds unusually little of a "
        "feature's variation.",
        NOTHING,
    ),
    "vif": Learnt(
        "Each feature's joint, local and final VIF, rounded to 1 to 3 digits. Which columns are "
        "dependent. For each drop, the feature and its companion, and the rounded VIFs of the "
        "worst and of the one that went. Pivots under a blind of up to 65,536 times, which many "
        "rounds thin out. In each round, which VIFs are over the ceiling. Which local VIFs cost a "
        "digit. The participant's 30th highest leverage, to a factor of 2, and which of the "
        "initiator's VIFs rest on one row and are hardly raised by the participant.",
        "The sweep order and block sizes. The number of rounds, padded to a power of two of at "
        "least 8, and how many of each side's columns passed, padded to one of at least 64. With a "
        "shared match, the initiator's number is exact.",
    ),
    "correlation": Learnt(
        "Every correlation to nine digits, those of dummies included. People's "
        "rows can be worked out from these.",
        NOTHING,
    ),
    "regression": Learnt(
        "Every correlation and VIF, to nine digits. People's rows can be worked out from these.",
        "The same, and which features were dropped, in order.",
    ),
    "bin-counts": Learnt(
        "Rows per bin of each participant feature, by label and period, with noise. Which bins "
        "hold missing values, codes or other levels. The most periods that one person can be in.",
        "Whether there is a label, and the padded number of groups. No label, date or WOE.",
    ),
    "bin-edges": Learnt(
        "The participant's special codes, words for a blank, level names and about 30 cut points, "
        "which are round numbers near known ranks of its whole file.",
        NOTHING,
    ),
    "gain": Learnt(
        "The order in which the participant's features enter, and which are too collinear to. "
        "Each one's χ² and each model's coefficients, to two digits. Pivots under a blind of up "
        "to 65,536 times, which many rounds thin out. With noise: each model's held-out AUC, and "
        "one model's goods and bads in ten bands of score. No score. Whether the participant has "
        "many rows with no value, and if so which feature has the fewest blanks.",
        "The number of models. The number of rounds, padded to a power of two of at least 8, and "
        "how many of its features passed, padded to one of at least 64. No score, split or "
        "coefficient.",
    ),
    "bundles": Learnt(
        "The names and features of the participant's bundles. For each bundle, what gain gives of "
        "one model, with more noise on its AUC and no bands of score.",
        "How many bundles the initiator named, and not their names or features. For all bundles "
        "together, the most rounds that any took, padded in the same way.",
    ),
    "segments": Learnt(
        "The headline's held-out AUC within each segment and run of periods, with more noise.",
        "How many levels each column of --segment has. Not their names, sizes or people, nor "
        "which periods are held out.",
    ),
    "entering-list": Learnt(NOTHING, "Which of its features passed the IV and PSI tests."),
    "kept-list": Learnt(NOTHING, "Which of its features were kept."),
    "stability": Learnt(
        "The names of the participant's offered columns. One PSI per feature and period, from "
        "counts with noise. Which periods were answered, and their rows to a factor of 2. Which "
        "others have 10 rows or more, and whether many rows are undated.",
        "For the columns that it offers: cut points, which are real values at known ranks, special "
        "codes and level names. With the same-period baseline, the initiator's periods. No count "
        "and no result.",
    ),
    "drift-bins": Learnt(
        "In stability, the participant's share of rows in each bin, with the same noise and in "
        "whole percent, for each period of 300 rows or more. A bin of a few rows shows none.",
        NOTHING,
    ),
    "exact-counts": Learnt(
        "All counts, PSIs and AUCs with no noise, for groups of any size, and cut points that are "
        "real values. People's rows can be worked out from these.",
        NOTHING,
    ),
    # For results that earlier releases stored, whose reports must claim no less than they opened.
    "counts-0.2": Learnt(
        "Under release 0.2 or earlier, every count, PSI and AUC was exact, with no noise.", NOTHING
    ),
    "screen-0.1": Learnt(
        "Under release 0.1: exact coverage, and counts for groups of any size. With the sealed "
        "method, every VIF after each step to 0.001, and each pivot to 1%.",
        "Under release 0.1: which of its features entered each step, were dropped and were kept.",
    ),
    "stability-0.1": Learnt(
        NOTHING, "Under release 0.1: the same for the columns that it did not offer."
    ),
}


@dataclass(frozen=True)
class ScreenDisclosure:
    """What one `screen` or `evaluate` job discloses, step by step."""

    method: Method
    match: MatchKind
    counts_bins: bool
    tells_kept: bool
    names_bins: bool = False
    measures_gain: bool = False
    has_bundles: bool = False
    has_segments: bool = False
    is_exact: bool = False

    @property
    def lists_entering(self) -> bool:
        return self.counts_bins and self.method == "regression"

    @property
    def by_alignment(self) -> list[str]:
        guards = ["hidden-guards"] if self.match != "shared" else []
        # The other methods give more away, under consents of their own.
        exact = ["exact-counts"] if self.is_exact and self.method == "sealed" else []
        return [MATCH_OUTPUT[self.match], *guards, *exact]

    @property
    def by_counting(self) -> list[str]:
        if not self.counts_bins:
            return []
        return ["bin-counts", "bin-edges"] if self.names_bins else ["bin-counts"]

    @property
    def by_joint_step(self) -> list[str]:
        if self.measures_gain:
            return ["gain", *["bundles"] * self.has_bundles, *["segments"] * self.has_segments]
        if self.lists_entering:
            return ["entering-list", METHOD_OUTPUT[self.method]]
        return [METHOD_OUTPUT[self.method]]

    @property
    def by_ending(self) -> list[str]:
        return ["kept-list"] if self.tells_kept else []

    @property
    def learnt(self) -> list[str]:
        return [*self.by_alignment, *self.by_counting, *self.by_joint_step, *self.by_ending]

    @property
    def outputs(self) -> list[Output]:
        """Those that need the participant's consent."""
        learnt = (*self.by_joint_step, *self.by_counting, *self.by_alignment)
        return cast(list[Output], [name for name in learnt if name in get_args(Output)])

    @property
    def choices(self) -> dict[Forbidden, str]:
        """Those that an initiator's policy can forbid, each with what brings it about."""
        found: list[tuple[Forbidden, bool, str]] = [
            ("regression", self.method == "regression", "--method regression"),
            ("cover", self.match == "cover", "--match cover"),
            (
                "shared",
                self.match == "shared",
                "--match shared, and so --method open or regression",
            ),
            ("tell-kept", self.tells_kept, "--tell-kept"),
            ("entering-list", self.lists_entering, "--method regression with a label or periods"),
        ]
        return {name: cause for name, applies, cause in found if applies}
