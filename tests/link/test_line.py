"""A job's frames arrive once and in order, whatever happens to its connections."""

import threading
import time
from contextlib import contextmanager

import pytest
from links import carries, connector, job, listening, port
from parties import Notes
from processes import Relay, wait_until

from fedscreen.link import line, tls
from fedscreen.link.channel import MAX_FRAME


@contextmanager
def relayed(bits_a_second=None, patience=60):
    """The relay, the listener's and the connector's pipes, and what the connector said."""
    notes = Notes()
    with (
        listening(patience=patience) as listener,
        Relay(port(listener), bits_a_second=bits_a_second) as relay,
        job(listener, connector(relay.address, patience=patience, observer=notes)) as pipes,
    ):
        yield relay, pipes, notes


def feed(pipe, frames):
    threading.Thread(target=lambda: [*map(pipe.outbox.put, frames)], daemon=True).start()


@pytest.fixture
def short_silence(monkeypatch):
    monkeypatch.setattr(tls, "SILENCE_SECONDS", 2)
    monkeypatch.setattr(line, "_HEARTBEAT_SECONDS", 0.1)


def test_both_ways_at_once_through_many_cuts():
    sizes = [1, 70_000, 16_380, 300_000, 9] * 20 + [MAX_FRAME]
    frames = [bytes([number + 1]) * size for number, size in enumerate(sizes)]
    with relayed() as (relay, pipes, _):
        for pipe in pipes:
            feed(pipe, frames)
        for number, frame in enumerate(frames):
            assert all(pipe.inbox.get(timeout=30) == frame for pipe in pipes)
            if number % 10 == 0:
                relay.cut(0)
        assert carries(pipes)


def test_a_sender_stops_at_its_window_until_frames_are_taken():
    frames = [bytes([number + 1]) * (1 << 20) for number in range(40)]
    with relayed() as (relay, (receiver, sender), notes):
        feed(sender, frames)
        wait_until(lambda: receiver.inbox.qsize() >= 32)
        relay.cut(0)
        wait_until(lambda: len(notes) == 2)
        time.sleep(0.3)
        assert receiver.inbox.qsize() == 32
        assert all(receiver.inbox.get(timeout=30) == frame for frame in frames)


def test_silence_is_an_outage_and_what_it_swallowed_comes_again(short_silence):
    with relayed() as (relay, pipes, notes):
        relay.stall(0)
        assert carries(pipes)
        wait_until(lambda: len(notes) == 2)
    assert "Waiting up to 60 seconds" in notes[0] and "The link is back" in notes[1]


def test_neither_an_idle_job_nor_a_slow_frame_is_silence(short_silence):
    frame = b"x" * 30_000  # three seconds' worth, in which the other way has only heartbeats
    with relayed(bits_a_second=80_000) as (_, (receiver, sender), notes):
        sender.outbox.put(frame)
        assert receiver.inbox.get(timeout=30) == frame and notes == []


def test_both_sides_give_up_when_patience_runs_out():
    with relayed(patience=0.3) as (relay, pipes, _):
        relay.cut(60)
        for pipe in pipes:
            assert pipe.ended.wait(30) and "patience under [link] (0.3 seconds)" in pipe.why


def test_the_end_follows_the_last_frame():
    with relayed() as (_, (receiver, sender), notes):
        feed(sender, [b"last", None])
        assert receiver.ended.wait(30) and list(receiver.inbox.queue) == [b"last"]
    assert receiver.why == "the other side ended the job" and notes == []


def test_a_sender_that_ignores_the_window_ends_the_job(monkeypatch):
    monkeypatch.setattr(line, "_MOST_HELD", 1 << 20)
    with relayed() as (_, (receiver, sender), _):
        feed(sender, [b"x" * (1 << 20)] * 3)
        assert receiver.ended.wait(30) and receiver.inbox.qsize() == 1
