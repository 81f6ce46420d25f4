"""Small jobs that between them send every kind of message, and the kinds that each side sends."""

from functools import partial

import numpy as np
import parties
from parties import normal

attempt = partial(parties.attempt, exact=False)

_PRODUCT = "ciphertexts, reply polynomials, masked sums"
_ALIGNMENT = (
    "Hello, InitiatorScreen, InitiatorStart, base replies, masked choices, code corrections, "
    "ciphertexts, enough rows",
    "Hello, ParticipantOffer, base offer, masked choices, tags, reply polynomials, masked sums, "
    "match size",
)
_ENDING = "InitiatorEntering, InitiatorKept", "ParticipantDone"
_SCREEN = (
    f"{_ALIGNMENT[0]}, matched rows, InitiatorColumns, {_ENDING[0]}",
    f"{_ALIGNMENT[1]}, ParticipantBlocks, {_ENDING[1]}",
)
_SCALING = f"{_PRODUCT}, pad corrections"
_SHARES = f"{_SCALING}, masked values"
_SWEEP = (
    f"{_SHARES}, masked factors, InitiatorBlocks",
    f"{_SHARES}, padded rows, dependence and blinded pivot, blinded pivots, lone rows, "
    "VIFs over, worst feature, companions, rounded VIFs",
)
_HIDDEN = (
    f"{_ALIGNMENT[0]}, {_SWEEP[0]}, {_ENDING[0]}",
    f"{_ALIGNMENT[1]}, {_SWEEP[1]}, {_ENDING[1]}, ParticipantCells, constant features, coverage, "
    "support, blinded counts, ParticipantSpread, effective supports, precision, "
    "ParticipantPatterns, masked rows, blinded variances",
)
_TRAINING = f"{_PRODUCT}, prediction lengths, masked gradient, loss and step scalars"
_GAIN = (
    "BinShape, noisy counts, padded rows, VIF limit, blinded pivots, best feature, "
    "rounded statistics, rounded coefficients, rounded AUC, ROC bands, moved rows"
)
_LISTS = {
    "open": (
        f"{_SCREEN[0]}, chosen rows",
        f"{_SCREEN[1]}, BinShape, noisy counts, moved rows, rounded correlations, own correlations",
    ),
    "sealed": (f"{_HIDDEN[0]}, InitiatorGoesOn", f"{_HIDDEN[1]}, small levels, moved rows"),
    "cover": (f"{_HIDDEN[0]}, covered buckets", f"{_HIDDEN[1]}, ParticipantCovered"),
    "woe": (
        f"{_ALIGNMENT[0]}, {_SWEEP[0]}, {_ENDING[0]}, table ciphertexts",
        f"{_ALIGNMENT[1]}, {_SWEEP[1]}, {_ENDING[1]}, BinShape, noisy counts, masked lookups, "
        "blinded variances, moved rows",
    ),
    "gain": (
        f"{_ALIGNMENT[0]}, {_SCALING}, InitiatorKept, InitiatorSlots, table ciphertexts, masked "
        f"scores",
        f"{_ALIGNMENT[1]}, {_SCALING}, {_ENDING[1]}, {_GAIN}, moved scores, masked lookups",
    ),
    "join": (
        f"{_ALIGNMENT[0]}, {_SCALING}, InitiatorKept, InitiatorSlots, padded entries, "
        "masked scores",
        f"{_ALIGNMENT[1]}, {_SCALING}, {_ENDING[1]}, {_GAIN}, joined rows",
    ),
    "alone": (
        f"{_SCREEN[0]}, {_SWEEP[0]}",
        f"{_SCREEN[1]}, {_SWEEP[1]}, ParticipantCoverage, ParticipantDigits, local VIFs",
    ),
    "mismatch": (f"{_ALIGNMENT[0]}, InitiatorKeys", _ALIGNMENT[1]),
    "regression": (
        f"{_SCREEN[0]}, {_TRAINING}, InitiatorDrop",
        f"{_SCREEN[1]}, {_TRAINING}, ParticipantCoverage, local VIFs, cross term",
    ),
    "stability": (
        "Hello, InitiatorStability, InitiatorAsking, InitiatorBins, ciphertexts, InitiatorDone, "
        "base replies, masked choices",
        "Hello, ParticipantColumns, ParticipantAnswers, reply polynomials, masked sums, "
        "rounded PSI, shares by bin, ParticipantDone, base offer, masked choices",
    ),
}
STEPS = [
    (method, sender, step)
    for method, lists in _LISTS.items()
    for sender, listed in zip(("initiator", "participant"), lists, strict=True)
    for step in dict.fromkeys(listed.split(", "))
]
METHODS = [method for method in _LISTS if method != "mismatch"]  # those that end in a result


def small_job(method, tamper=None):
    ours, theirs = normal("a b"), normal("a c")
    theirs["a"] = ours["a"] + 0.2 * theirs["a"]
    days = {"day": ["2024-01-09", "2024-02-09"] * 300}
    if method == "stability":
        return attempt("stability", ours | days, theirs | days, time="day", tamper=tamper)
    label = {"y": (ours["a"] + ours["b"] + theirs["c"] > 0.5).astype(int)}
    if method == "woe":
        return attempt("screen", {"a": ours["a"]} | label, theirs, label="y", tamper=tamper)
    if method == "join":
        theirs = {name: np.resize(column, 6_000) for name, column in theirs.items()}
    if method in ("gain", "join"):
        return attempt(
            "evaluate", {"a": ours["a"]} | label, theirs, label="y", sizes=1, tamper=tamper
        )
    if method == "open":
        ours |= label
        return attempt(
            "screen", ours | days, theirs, method=method, label="y", time="day", tamper=tamper
        )
    if method == "alone":
        return attempt("screen", ours, theirs, exclude=["a", "b"], match="shared", tamper=tamper)
    if method == "cover":
        return attempt("screen", ours, theirs, match="cover", tamper=tamper)
    if method == "mismatch":
        return attempt("screen", ours | {"id": range(600)}, theirs, tamper=tamper)
    if method == "sealed":  # with enough features for the rounds to be able to end early
        theirs |= normal("d e f g") | {"t": ["x", "y", "z"] * 200}
    return attempt("screen", ours, theirs, method=method, tamper=tamper)
