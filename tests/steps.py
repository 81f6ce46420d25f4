"""Small jobs that between them send every kind of message, and the kinds that each side sends."""

from parties import attempt, normal

_TRANSFERS = "base offer, code corrections", "base replies, tags"
_SCREEN = (
    f"Hello, InitiatorScreen, InitiatorStart, {_TRANSFERS[0]}, matched rows, InitiatorColumns, "
    "InitiatorEntering, InitiatorKept",
    f"Hello, ParticipantOffer, {_TRANSFERS[1]}, ParticipantCoverage, "
    "ParticipantBlocks, ParticipantDone",
)
_PRODUCT = "ciphertexts, reply polynomials, masked sums"
_SHARES = f"{_PRODUCT}, base offer, base replies, masked choices, pad corrections, masked values"
_CIRCUITS = (
    "dependence and blinded pivot, blinded pivots, lone rows, worst feature, companions, "
    "rounded VIFs"
)
_TRAINING = f"{_PRODUCT}, prediction lengths, masked gradient, loss and step scalars"
_LISTS = {
    "open": (
        f"{_SCREEN[0]}, {_PRODUCT}",
        f"{_SCREEN[1]}, BinShape, {_PRODUCT}, rounded counts, "
        "rounded correlations, own correlations",
    ),
    "sealed": (
        f"{_SCREEN[0]}, {_SHARES}, InitiatorBlocks, InitiatorGoesOn",
        f"{_SCREEN[1]}, {_SHARES}, ParticipantDigits, local VIFs, padded rows, {_CIRCUITS}",
    ),
    "alone": (
        f"{_SCREEN[0]}, {_SHARES}, InitiatorBlocks",
        f"{_SCREEN[1]}, {_SHARES}, ParticipantDigits, local VIFs, padded rows, {_CIRCUITS}",
    ),
    "mismatch": (
        f"Hello, InitiatorScreen, InitiatorStart, {_TRANSFERS[0]}, matched rows, KeyShapes",
        f"Hello, ParticipantOffer, {_TRANSFERS[1]}, KeyShapes",
    ),
    "regression": (
        f"{_SCREEN[0]}, {_TRAINING}, InitiatorDrop",
        f"{_SCREEN[1]}, {_TRAINING}, local VIFs, cross term",
    ),
    "stability": (
        "Hello, InitiatorStability, InitiatorAsking, InitiatorBins, ciphertexts, InitiatorDone",
        "Hello, ParticipantColumns, ParticipantAnswers, reply polynomials, masked sums, "
        "rounded PSI, ParticipantDone",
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
    if method == "open":
        ours["y"] = (ours["a"] + ours["b"] + theirs["c"] > 0.5).astype(int)
        return attempt(
            "screen", ours | days, theirs, method=method, label="y", time="day", tamper=tamper
        )
    if method == "alone":
        return attempt("screen", ours, theirs, exclude=["a", "b"], tamper=tamper)
    if method == "mismatch":
        return attempt("screen", ours | {"id": range(600)}, theirs, tamper=tamper)
    if method == "sealed":  # with enough features for the rounds to be able to end early
        theirs |= normal("d e f g h")
    return attempt("screen", ours, theirs, method=method, tamper=tamper)
