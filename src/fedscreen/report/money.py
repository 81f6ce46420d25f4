"""What a gain is worth, in words and as tables, for `evaluate` and `compare`."""

from collections.abc import Iterator

from msgspec.structs import asdict

from fedscreen.report.gains import bought, interval
from fedscreen.report.table import Rounded, Row, Table, field
from fedscreen.report.words import MOST_NAMED, Voice, Word, joined, listed, printable, say
from fedscreen.results.gain import Model, Value

_AMOUNTS = ("per_applicant", "low", "high", "break_even_price", "break_even_low", "break_even_high")
_APPLICANTS = 1000  # for whom bads and approvals are counted


def amounts(value: Value | None) -> Row:
    """To the cent, or to two more places if the amounts are small. None without `--loss`."""
    if value is None or value.per_applicant is None:
        return {}
    found = {key: getattr(value, key) for key in _AMOUNTS}
    decimals = 2 if max(map(abs, found.values())) >= 1 else 4
    return {key: Rounded(amount, decimals) for key, amount in found.items()}


def decision(model: Model, value: Value | None, voice: Voice) -> str | None:
    """The sentence for the minutes, if the loss and the profit are known."""
    if not value or not (found := amounts(value)):
        return None
    said = {key: f"{amount:z,.{amount.decimals}f}" for key, amount in found.items()}
    said |= {
        "names": _purchase(model, voice),
        "approval": f"{100 * value.approval:.4g}%",
        "price": f"{value.price:,.10g}",
    }
    if not value.price:
        text = (
            "With {approval} approved, the participant's {names} would break even at "
            "{break_even_price} a hit (95%: {break_even_low} to {break_even_high})."
        )
        return say(text, voice, **said)
    if found["low"] > 0 and model.is_shown:
        text = "Buy the participant's {names} at {price} a hit: {worth}"
    elif found["high"] < 0:
        text = "Do not buy the participant's {names} at {price} a hit: {worth}"
    else:
        text = "The case for the participant's {names} at {price} a hit is not proven: {worth}"
    worth = say(
        "with {approval} approved, that earns {per_applicant} an applicant after the price "
        "(95%: {low} to {high}), and breaks even at {break_even_price} a hit.",
        voice,
        **said,
    )
    return say(text, voice, worth=worth, **said)


def _purchase(model: Model, voice: Voice) -> str:
    *first, last = bought(model) or [say("hit flag", voice)]
    if 0 < len(first) < MOST_NAMED:
        return say("{names} and {last}", voice, names=listed(first), last=printable(last))
    return listed([*first, last])


def effect(value: Value, voice: Voice) -> str:
    text = (
        "With {approval} approved, the bad rate goes from {before:.2%} to {after:.2%}. At the "
        "same bad rate, you could approve {most:.1%} instead."
    )
    return say(
        text,
        voice,
        approval=f"{100 * value.approval:.4g}%",
        before=value.baseline_bad_rate,
        after=value.bad_rate,
        most=value.approval + value.extra_approvals,
    )


def assumptions(value: Value, voice: Voice) -> str:
    """Those that are the lender's own, whoever the vendor is."""
    sentences = []
    if value.loss is not None:
        text = "A bad loan is taken to lose {loss:,.10g}, and a good one to earn {profit:,.10g}."
        sentences.append(say(text, voice, **asdict(value)))
    if value.good_weight != 1:
        text = "Each good in the file stands for {good_weight:g}."
        sentences.append(say(text, voice, **asdict(value)))
    text = "Applicants are taken to be like the held-out rows, all of whom have an outcome."
    return joined(voice, *sentences, say(text, voice))


def table(value: Value | None) -> Table:
    fields = [field("measure", "Measure"), field("estimate", "Estimate", "2"), *interval("2")]
    return Table("What it is worth", fields, list(_rows(value)) if value else [])


def _rows(value: Value) -> Iterator[list[object]]:
    for measure, key in (
        (Word("Bads avoided in 1,000 applicants, at the same approval rate"), "bads_avoided"),
        (Word("Or extra approvals in 1,000, at the same bad rate"), "extra_approvals"),
    ):
        shares = (getattr(value, key + end) for end in ("", "_low", "_high"))
        yield [measure, *(Rounded(round(_APPLICANTS * share, 3), decimals=1) for share in shares)]
    if found := list(amounts(value).values()):
        yield [Word("Value for each applicant, after the price of hits"), *found[:3]]
        yield [Word("Price of a hit at which it breaks even"), *found[3:]]
