"""The specification says what the declarations do. FEDSCREEN_REWRITE=1 rewrites its messages."""

import os
import re
import threading
from collections import defaultdict
from pathlib import Path

import msgspec
import pytest
from steps import small_job

from fedscreen.link.channel import Channel, Message
from fedscreen.privacy.disclosure import LEARNT, REQUEST

DOCS = Path(__file__).parents[2] / "docs" / "specification"
# The small job that each table is made from.
TABLES = {
    "`evaluate`": "gain",
    "`screen` on WOE": "woe",
    "`screen` on raw values": "sealed",
    "`stability`": "stability",
}
OTHERS = {
    "The join, against a far longer file": "join",
    "`--match cover`": "cover",
    "`--match shared`, on raw values": "alone",
    "`--method open`": "open",
    "`--method regression`": "regression",
    "Too few matches": "mismatch",
}


def test_the_security_page_says_what_each_party_learns():
    page = (DOCS / "security.md").read_text("utf-8")
    section = page.split("## What each party learns")[1].split("\n## ")[0]
    rows = re.findall(r"^\| `(.*?)` \| (.*?) \| (.*?) \|$", section, re.MULTILINE)
    current = {name: learnt for name, learnt in LEARNT.items() if "-0." not in name}
    assert rows == [(name, told.initiator, told.participant) for name, told in current.items()]


@pytest.fixture
def steps_of(monkeypatch):
    """Runs a small job, and gives who sent each step, in the order of first use."""
    sent = []
    order = []
    admit = Channel._admit

    def recording(channel, step):
        sent.append((step, threading.current_thread().name, set(channel._logged)))
        admit(channel, step)

    def in_turn(method):
        """Threads interleave, but the initiator's own order of events is always the same."""

        def call(channel, message, *more, **options):
            received = method(channel, message, *more, **options)
            if threading.current_thread().name == "initiator":
                passed = received or message
                order.append(getattr(passed, "step", type(passed).__name__))
            return received

        return call

    monkeypatch.setattr(Channel, "_admit", recording)
    monkeypatch.setattr(Channel, "_put", in_turn(Channel._put))
    monkeypatch.setattr(Channel, "receive", in_turn(Channel.receive))

    def run(job):
        sent.clear()
        order.clear()
        transcript = small_job(job).transcript
        assert {step.name for step, *_ in sent} == {
            kind for role in ("initiator", "participant") for kind in transcript.kinds(role)
        } - {"Abort"}, "a frame left without its declaration"
        senders = defaultdict(set)
        opens = defaultdict(set)
        for step, sender, logged in sent:
            senders[step.name, step.carries].add(sender)
            opens[step.name, step.carries] |= logged.intersection(step.opens)
        keys = sorted(senders, key=lambda key: (order.index(key[0]), key))
        return {key: (senders[key], opens[key]) for key in keys}

    return run


def row(name, carries, senders, opens, is_new):
    """A message's fields are listed where it first appears."""
    (message,) = [m for m in Message.__subclasses__() if m.__name__ == name] or [None]
    fields = [f"`{field.name}`" for field in msgspec.structs.fields(message)] if message else []
    listed = f" ({', '.join(fields)})" if is_new and len(fields) > 1 else ""
    sender = "Both" if len(senders) > 1 else next(iter(senders)).title()
    logged = ", ".join("The request" if key == REQUEST else f"`{key}`" for key in sorted(opens))
    sentence = carries[0].upper() + carries[1:].rstrip(".")
    return f"| `{name}` | {sender} | {sentence}{listed} | {logged} |"


def table(steps, seen):
    rows = [row(*key, *sent, key not in seen) for key, sent in steps.items()]
    seen.update(steps)
    return "\n".join(["| Step | Sender | Carries | Opens |", "|---|---|---|---|", *rows])


def test_the_page_of_messages_has_every_step_of_every_job(steps_of):
    path = DOCS / "messages.md"
    page = path.read_text("utf-8")
    sections = []
    seen = set()
    for title, job in TABLES.items():
        steps = steps_of(job)
        sections.append(f"## {title}\n\n{table(steps, seen)}\n")
    sections.append("## What other settings add\n")
    for title, job in OTHERS.items():
        steps = {key: sent for key, sent in steps_of(job).items() if key not in seen}
        sections.append(f"### {title}\n\n{table(steps, seen)}\n")
    made = page[: page.index("\n## ") + 1] + "\n".join(sections)
    if os.environ.get("FEDSCREEN_REWRITE"):
        path.write_text(made, "utf-8")
    assert path.read_text("utf-8") == made
