"""Both parties in one process, each on a thread, with every frame between them recorded."""

import queue
import threading
from contextlib import nullcontext
from dataclasses import dataclass, field
from pathlib import Path
from typing import get_args

import msgspec
import numpy as np
import pandas as pd

from fedscreen.config import loading, settings
from fedscreen.errors import explain
from fedscreen.link.channel import Channel, Pipe
from fedscreen.mpc.session import greet
from fedscreen.observer import Observer
from fedscreen.party import initiator, participant
from fedscreen.party.route import Route
from fedscreen.privacy.disclosure import LEARNT, REQUEST
from fedscreen.store import pool

ROLES = ("initiator", "participant")


@dataclass
class Transcript:
    """`tamper(sender, number, frame)` gives the frames that arrive in a frame's place."""

    tamper: object = None
    frames: list = field(default_factory=list)

    def pipes(self):
        ours, theirs = Pipe(), Pipe()
        ours.outbox, theirs.outbox = _Wire(self, ROLES[0], theirs), _Wire(self, ROLES[1], ours)
        return ours, theirs

    def messages(self, sender=None):
        return [msgspec.msgpack.decode(f)[1] for who, f in self.frames if sender in (None, who)]

    def payload(self, step, sender=None):
        """All the bytes of the arrays that were sent for a step."""
        return b"".join(m["data"] for m in self.messages(sender) if m.get("step") == step)

    def kinds(self, sender):
        return {m.get("step", m["type"]) for m in self.messages(sender)}

    def everything(self, sender=None):
        return b"".join(frame for who, frame in self.frames if sender in (None, who))


class _Wire(queue.Queue):
    def __init__(self, transcript, sender, far_end):
        super().__init__()
        self.transcript, self.sender, self.far_end, self.count = transcript, sender, far_end, 0

    def put(self, frame, block=True, timeout=None):
        if frame is None:
            self.far_end.ended.set()
            return
        if b"Waiting" in frame[:20]:
            self.far_end.inbox.put(frame)
            return
        self.transcript.frames.append((self.sender, frame))
        tamper = self.transcript.tamper
        self.count += 1
        for arriving in tamper(self.sender, self.count - 1, frame) if tamper else [frame]:
            self.far_end.inbox.put(arriving, timeout=timeout)


class Notes(Observer, list):
    def note(self, text):
        self.append(text)


def side_by_side(*functions):
    """What each function returned, or the exception that it raised."""
    outcomes = [None, None]

    def run(index):
        try:
            outcomes[index] = functions[index]()
        except Exception as error:
            outcomes[index] = error

    threads = [threading.Thread(target=run, args=(i,), name=ROLES[i], daemon=True) for i in (0, 1)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join(120)
    assert not any(thread.is_alive() for thread in threads), "a party hangs"
    return outcomes


def raise_any(outcomes):
    errors = [outcome for outcome in outcomes if isinstance(outcome, Exception)]
    if errors:
        raise min(errors, key=lambda error: "other side stopped" in str(error))
    return outcomes


def protocol(first, second=None, transcript=None):
    """Run a function of a session for each role."""

    def party(role, pipe, function):
        def run():
            channel = Channel(pipe, role, {*LEARNT, REQUEST})
            try:
                with pool.start(settings.Compute(threads=1)) as workers:
                    value = function(greet(channel, role, workers, Observer()))
            except Exception as error:
                channel.close(explain(error))
                raise
            channel.close()
            return value

        return run

    pipes = (transcript or Transcript()).pipes()
    return raise_any(side_by_side(*map(party, ROLES, pipes, (first, second or first))))


@dataclass
class Job:
    result: object
    answered: object
    transcript: Transcript
    notes: Notes
    peer_notes: Notes

    def __getitem__(self, name):
        bare = name.removeprefix("participant:")
        matches = [f for f in self.result.features if f.name == bare]
        return matches[-1 if name != bare else 0]

    def values(self, key):
        pairs = ((f.name, getattr(f, key)) for f in self.result.features)
        return {name: value for name, value in pairs if value is not None}

    @property
    def steps(self):
        return [step.name for step in self.result.steps]


def attempt(job, ours, theirs, peer=None, policy=None, own_policy=None, tamper=None, **options):
    """A whole job. The outcomes may be exceptions. Data is a path, a frame or a dict of columns.

    For the oracles' sake counts are exact wherever the policy allows it, unless `exact=False`.
    With `noise_seed`, the noise is the same whatever the other secrets are.
    """
    transcript, notes = Transcript(tamper), (Notes(), Notes())
    noise_seed = options.pop("noise_seed", None)
    rehearsal = participant.Rehearsal(seed=noise_seed and (lambda: noise_seed))
    if job != "stability":
        options.setdefault("id", "id")
    inherited = {"id": options.get("id"), "special": options.get("special")}
    inherited["time"] = options.get("time") if job == "stability" else None
    policy = {"allow": get_args(settings.Output), "finest_period": "day"} | (policy or {})

    options.setdefault("exact", "exact-counts" in policy["allow"])

    def prepare(data, given, rules, pipe):
        is_path = isinstance(data, str | Path)
        if isinstance(data, dict):
            data = pd.DataFrame(data)
            if job != "stability" and given["id"] == "id" and "id" not in data:
                data["id"] = [f"person-{row:07}" for row in range(len(data))]
        secret = given.pop("secret", b"of the participant")
        party = loading.load(None, {"threads": 1, "path": data if is_path else None} | given)
        party = msgspec.structs.replace(party, policy=msgspec.convert(rules, settings.Policy))
        route = Route(
            lambda: nullcontext(pipe), "test", secret=secret, peer_aliases=frozenset({"test"})
        )
        return party, None if is_path else data, lambda: nullcontext(route)

    pipes = transcript.pipes()
    first = prepare(ours, options, own_policy or {}, pipes[0])
    second = prepare(theirs, inherited | (peer or {}), policy, pipes[1])

    def ending(function, far_end):
        def run():
            try:
                return function()
            finally:
                far_end.ended.set()

        return run

    outcomes = side_by_side(
        ending(lambda: initiator.run(job, *first, notes[0]), pipes[1]),
        ending(lambda: participant.rehearse(*second, notes[1], rehearsal), pipes[0]),
    )
    return Job(*outcomes, transcript, *notes)


def _succeeding(job):
    def run(*args, **options):
        done = attempt(job, *args, **options)
        errors = [e for e in (done.result, done.answered) if isinstance(e, Exception)]
        raise_any([e for e in errors if "was lost" not in str(e)] or errors)
        return done

    return run


screen, evaluate, stability = map(_succeeding, ("screen", "evaluate", "stability"))


def normal(names, rows=600, seed=0):
    rng = np.random.default_rng([seed, *names.encode()])
    return {name: rng.standard_normal(rows) for name in names.split()}


def repeated(*runs):
    """repeated((1, 500), (2, 500)) is 500 ones and 500 twos."""
    return [value for value, count in runs for _ in range(count)]
