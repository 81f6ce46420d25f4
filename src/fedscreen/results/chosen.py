"""The one list of the features that a result chose, for its report and for all that follows it."""

from fedscreen.errors import InputError
from fedscreen.results.features import Feature, qualified_names
from fedscreen.results.gain import Model, headline_size
from fedscreen.results.records import Evaluation, Finished, Screening


def screening(record: Finished) -> Screening:
    if not isinstance(record, Screening):
        job = record.__struct_config__.tag
        raise InputError(f"This needs a result of `screen` or `evaluate`, not of `{job}`.")
    return record


def leading(record: Evaluation) -> Model | None:
    """The model in the headline, if any was measured."""
    added = sorted((f.entry.rank, f.entry.chi2) for f in record.features if f.entry)
    by_size = {len(model.features): model for model in record.gain.models}
    return by_size[headline_size([chi2 for _, chi2 in added], list(by_size))] if by_size else None


def features(record: Screening) -> list[Feature]:
    """Those that were kept. Of the participant's in `evaluate`, only those of the headline's model.

    These are the ones to buy, since any that entered later add little.
    """
    if not isinstance(record, Evaluation):
        return [feature for feature in record.features if feature.kept]
    model = leading(record)
    bought = len(model.features) if model else 0
    return [
        feature
        for feature in record.features
        if feature.party == "initiator" or (feature.entry and feature.entry.rank <= bought)
    ]


def names(record: Screening) -> list[str]:
    """Of its `features`, with `participant:NAME` where both sides use NAME."""
    everyone = [(feature.name, feature.party) for feature in record.features]
    name_of = dict(zip(everyone, qualified_names(everyone), strict=True))
    return [name_of[feature.name, feature.party] for feature in features(record)]
