"""Ways to spoil one frame of a real job."""

import math

import msgspec

ODD_VALUES = [
    None,
    True,
    -1,
    0,
    1,
    3,
    2999,
    2**31,
    2**63,
    0.5,
    math.nan,
    math.inf,
    "",
    "x",
    "y" * 5000,
    b"",
    [],
    [[]],
    [0] * 5000,
    {},
]


def _edit(frame, **changes):
    turn, message = msgspec.msgpack.decode(frame)
    return [msgspec.msgpack.encode((turn, message | changes))]


def _spoil(value, rng):
    """Replace, remove or repeat something, at any depth."""
    if not isinstance(value, dict | list) or not value or rng.random() < 0.15:
        return rng.choice(ODD_VALUES)
    if isinstance(value, list) and rng.random() < 0.3:
        return rng.choice([value[:-1], value + value[-1:], value[::-1]])
    key = rng.choice(
        [k for k in value if k != "type"] or ["type"]
        if isinstance(value, dict)
        else range(len(value))
    )
    value[key] = _spoil(value[key], rng)
    return value


def mutate(kind, frame, others, rng):
    """The frames that arrive instead, or None if this kind does not apply to the frame."""
    message = msgspec.msgpack.decode(frame)[1]
    step, data = message.get("step"), message.get("data")
    match kind:
        case "truncated":
            return [frame[: rng.randrange(len(frame))]]
        case "reordered":
            return [rng.choice(others), frame]
        case "dropped":
            return []
        case "oversized":
            return _edit(frame, data=bytes(5 << 20))
        case "extra field":
            return _edit(frame, extra=1)
        case "wrong shape" if step:
            shapes = [[2**40, 2**40], [*message["shape"], 1], [n + 1 for n in message["shape"]]]
            return rng.choice(
                [_edit(frame, shape=rng.choice(shapes)), _edit(frame, data=data[:-1])]
            )
        case "non-finite" if step in FLOAT_STEPS:
            return _edit(frame, data=rng.choice([b"\xff" * 8, b"\0\0\0\0\0\0\xf0\x7f"]) + data[8:])
        case "off curve" if step in ("base offer", "base replies"):
            return _edit(frame, data=data[:-32] + (2).to_bytes(32, "little"))
        case "odd field" if not step:
            turn = msgspec.msgpack.decode(frame)[0]
            return [msgspec.msgpack.encode((turn, _spoil(message, rng)))]
        case "random content" if step:
            return _edit(frame, data=rng.choice([rng.randbytes(len(data)), bytes(len(data))]))
    return None


FLOAT_STEPS = ("own correlations", "local VIFs", "prediction lengths", "loss and step scalars")
MALFORMED = [
    "truncated",
    "reordered",
    "dropped",
    "oversized",
    "extra field",
    "wrong shape",
    "non-finite",
    "off curve",
]
# These can leave a message that is well formed but false, which no check can always tell.
PLAUSIBLE = ["odd field", "random content"]


def tampering(kind, transcript, rng):
    """A tamper function for one random frame, with every kind of message equally likely."""
    by_step = {}
    for sender in ("initiator", "participant"):
        frames = [frame for who, frame in transcript.frames if who == sender]
        for number, message in enumerate(transcript.messages(sender)):
            others = frames[:number] + frames[number + 1 :]
            if mutate(kind, frames[number], others, rng) is not None:
                by_step.setdefault((sender, message.get("step", message["type"])), []).append(
                    (number, others)
                )
    if not by_step:
        return None, None
    place = rng.choice(sorted(by_step))
    target, others = rng.choice(by_step[place][:3])

    def tamper(sender, number, frame):
        arriving = (
            mutate(kind, frame, others, rng) if (sender, number) == (place[0], target) else None
        )
        return [frame] if arriving is None else arriving

    return tamper, place
