"""Each variant of each job gives the stored result, through the stored sequence of messages.

A change that is meant to alter either rewrites the files, with FEDSCREEN_FREEZE=1. If the messages
changed, it also needs a new protocol VERSION.
"""

import hashlib
import json
import math
import os
from pathlib import Path

import msgspec
import numpy as np
import pandas as pd
import parties
import pytest

FROZEN = Path(__file__).with_name("frozen")
OF_THE_RUN = ("version", "finished", "job_id", "traffic", "settings", "input")
LABELLED = {"label": "y", "time": "day"}
UNLABELLED = {"exclude": ["y", "day"]}
DEFAULT_JOBS = {
    "evaluate": ("evaluate", {"label": "y", "exclude": ["day"]}),
    "screen-woe": ("screen", LABELLED | {"tell_kept": True}),
    "screen-raw": ("screen", UNLABELLED),
    "screen-raw-shared": ("screen", UNLABELLED | {"match": "shared"}),
    "stability": ("stability", {"time": "day", "columns": ["balance", "region"]}),
}
OTHER_JOBS = {
    "evaluate-exact": (
        "evaluate",
        LABELLED | {"exact": True, "match": "shared", "holdout_from": "2024-03", "sizes": 1},
    ),
    "evaluate-score": ("evaluate", LABELLED | {"match": "cover", "score": "income"}),
    "screen-woe-shared": ("screen", LABELLED | {"match": "shared", "keep": "participant:echo"}),
    "screen-raw-labelled": ("screen", LABELLED | {"values": "raw", "match": "cover"}),
    "screen-raw-shared-labelled": ("screen", LABELLED | {"values": "raw", "match": "shared"}),
    "screen-raw-exact": ("screen", UNLABELLED | {"exact": True, "keep": "income"}),
    "screen-open": ("screen", LABELLED | {"method": "open", "max_correlation": 0.9}),
    "screen-regression": ("screen", UNLABELLED | {"method": "regression"}),
    "stability-exact": (
        "stability",
        {"time": "day", "columns": ["balance"], "baseline": "same-period", "exact": True},
    ),
}


def files():
    """Unequal files with partial coverage, blanks, text and a collinear pair."""
    rng = np.random.default_rng(23)
    people = 3_000
    income, age, arrears, balance, wobble = rng.standard_normal((5, people)).round(3)
    shared = {
        "id": [f"person-{row:07}" for row in range(people)],
        "day": rng.choice(["2024-01-09", "2024-02-09", "2024-03-09"], people),
        "balance": np.where(rng.random(people) < 0.1, np.nan, balance),
        "region": rng.choice(["north", "south", "east"], people),
    }
    is_bad = income + age / 2 + arrears + rng.logistic(size=people) > 1
    bank = pd.DataFrame(shared | {"income": income, "age": age, "y": is_bad.astype(int)})
    vendor = pd.DataFrame(
        shared
        | {
            "arrears": np.where(rng.random(people) < 0.05, np.nan, arrears),
            "echo": (income + 0.2 * wobble).round(3),
            "balance": rng.standard_normal(people).round(2),
            "region": np.where(arrears + wobble > 0.5, "north", shared["region"][::-1]),
        }
    )
    return bank[:2_200], vendor[300:]


def sequence(transcript, sender):
    """How often each step was sent, and a digest of all the steps and shapes in order."""
    sent = [(m.get("step", m["type"]), m.get("shape")) for m in transcript.messages(sender)]
    steps = [step for step, _ in sent]
    return {
        "counts": {step: steps.count(step) for step in steps},
        "digest": hashlib.sha256(json.dumps(sent).encode()).hexdigest(),
    }


def differences(found, frozen, place=""):
    if isinstance(frozen, dict) and isinstance(found, dict) and frozen.keys() == found.keys():
        for key in frozen:
            yield from differences(found[key], frozen[key], f"{place}.{key}")
    elif isinstance(frozen, list) and isinstance(found, list) and len(frozen) == len(found):
        for index, pair in enumerate(zip(found, frozen, strict=True)):
            yield from differences(*pair, f"{place}[{index}]")
    elif isinstance(frozen, float) and isinstance(found, float | int):
        if not math.isclose(found, frozen, rel_tol=1e-6, abs_tol=1e-8):
            yield f"{place} is {found}, not {frozen}"
    elif found != frozen:
        yield f"{place} is {found}, not {frozen}"


@pytest.mark.parametrize(
    "name", [*DEFAULT_JOBS, *(pytest.param(n, marks=pytest.mark.thorough) for n in OTHER_JOBS)]
)
def test_results_and_messages_are_as_frozen(name):
    job, options = (DEFAULT_JOBS | OTHER_JOBS)[name]
    peer = {} if job == "stability" else {"exclude": ["day"]}
    options = {"exact": False, "noise_seed": b"frozen"} | options
    done = getattr(parties, job)(*files(), peer, **options)
    result = json.loads(msgspec.json.encode(done.result))
    found = {
        "result": {key: value for key, value in result.items() if key not in OF_THE_RUN},
        "messages": {role: sequence(done.transcript, role) for role in parties.ROLES},
    }
    path = FROZEN / f"{name}.json"
    if os.environ.get("FEDSCREEN_FREEZE"):
        path.write_text(json.dumps(found) + "\n")
    assert not list(differences(found, json.loads(path.read_text())))
