"""For the privacy tests: what the participant sees of a job, and ways to take a protection away."""

import json

import numpy as np
import pandas as pd
import pytest
from parties import ROLES, attempt, normal

from fedscreen.crypto.randomness import Stream
from fedscreen.link.steps import Step
from fedscreen.protocols.match import enough
from fedscreen.store.scratch import fetch

protected = pytest.mark.parametrize("is_protected", [True, False])
RANDOM = {
    *("base offer", "base replies", "code corrections", "masked choices", "pad corrections"),
    *("ciphertexts", "reply polynomials", "masked sums", "masked values", "enough rows"),
    *("table ciphertexts", "masked scores", "padded entries", "masked factors"),
}
PEOPLE = 4000
Z = normal("a b c d e f noise", PEOPLE)
VENDOR = pd.DataFrame(
    {name: Z[name] for name in "abcd"}
    | {
        "twin": np.where(np.arange(PEOPLE) < 1000, Z["a"] + Z["b"], Z["f"]),
        "flag": (np.arange(PEOPLE) % 20 == 0) & (np.arange(PEOPLE) > 900),
        "sparse": np.where(np.arange(PEOPLE) < 1500, np.nan, Z["e"]),
        "plan": np.char.mod("P%d", np.arange(PEOPLE) // 700 + (Z["e"] > 1)),
        "id": range(PEOPLE),
    }
)


def bank(people, drivers, own):
    """Always 2,000 rows, three months, and the same columns. The rest are strangers."""
    rows = np.resize(people, 2000)
    return pd.DataFrame(
        {
            "id": [*people, *range(10**6, 10**6 + 2000 - len(people))],
            "y": (sum(Z[name] for name in drivers) + Z["noise"] > 0.8)[rows],
            "day": [f"2024-0{1 + row % 3}-01" for row in range(2000)],
            "own": own[rows],
            "other": Z["f"][rows],
            "branch": np.char.mod("B%d", np.arange(2000) // 400),
        }
    )


BANKS = [
    bank(range(1000), "ab", Z["a"] + 0.1 * Z["noise"]),
    bank(range(2000, 4000), "cde", Z["noise"]),
    bank(range(0, 4000, 11), "f", np.zeros(PEOPLE)),
]


def participants_view(data, tmp_path, name="screen", **options):
    """All that it receives in the clear, prints and logs, and every frame's name and size."""
    log = tmp_path / f"{len(list(tmp_path.iterdir()))}.jsonl"
    options = {
        "label": "y",
        "time": "day",
        "min_iv": 0.15,
        "keep": "flag",
        "exact": False,
    } | options
    job = attempt(name, data, VENDOR, peer={"audit_log": log}, **options)
    frames = [[len(f) for who, f in job.transcript.frames if who == role] for role in ROLES]
    names = [
        [(m["type"], m.get("step"), m.get("shape")) for m in job.transcript.messages(r)]
        for r in ROLES
    ]
    plain = [m for m in job.transcript.messages("initiator")[1:] if m.get("step") not in RANDOM]
    lines = [
        json.loads(line) | dict.fromkeys(("when", "job_id", "previous", "hash"))
        for line in log.read_text().splitlines()
    ]
    job_id = json.loads(log.read_text().splitlines()[0])["job_id"]
    notes = [note.replace(job_id, "") for note in job.peer_notes]
    return job, (frames, names, plain, notes, lines, repr(job.answered))


def send_the_bitmap(monkeypatch):
    has_enough = enough.has_enough
    bitmap = Step("matched rows", "initiator", "what must not be sent")

    def leaky(session, row_order, part):
        if session.initiating:
            session.channel.send_array(bitmap, fetch(row_order.mask, np.uint8))
        else:
            session.channel.receive_array(bitmap, (row_order.positions,), np.uint8)
        return has_enough(session, row_order, part)

    monkeypatch.setattr(enough, "has_enough", leaky)


def zeroed(monkeypatch, method, dtype):
    """One of the samplers gives only zeros."""
    monkeypatch.setattr(Stream, method, lambda self, *shape: np.zeros(shape, dtype))
