"""Jobs and channels that are fed bad frames."""

import random
from functools import cache

from mutations import MALFORMED, tampering
from parties import ROLES
from steps import small_job

from fedscreen.errors import FedscreenError, LinkError, ProtocolError
from fedscreen.link.channel import Channel, Pipe


@cache
def real_transcript(method):
    return small_job(method).transcript


def check(method, kind, seed):
    """Whether a frame was spoilt."""
    tamper, place = tampering(kind, real_transcript(method), random.Random(f"{method}{kind}{seed}"))
    if tamper is None:
        return False
    job = small_job(method, tamper)
    outcomes = dict(zip(ROLES, (job.result, job.answered), strict=True))
    for outcome in outcomes.values():
        if isinstance(outcome, Exception) and not isinstance(outcome, FedscreenError):
            raise AssertionError(f"{kind} {place}, seed {seed}") from outcome
    if kind in MALFORMED:
        assert isinstance(job.result, LinkError), place
        # A dropped last frame looks like a lost link, which it is.
        is_last = (kind, place[1]) == ("dropped", "ParticipantDone")
        assert is_last or any(
            isinstance(outcome, ProtocolError) for outcome in outcomes.values()
        ), place
    return True


def feed(*frames):
    pipe = Pipe()
    for frame in frames:
        pipe.inbox.put(frame)
    pipe.ended.set()
    return Channel(pipe, "initiator", logged=())
