"""How the two sides find each other, and find each other again."""

import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing

import msgspec
import pytest
from links import BANK, VENDOR, can_meet, carries, connector, identity, job, listening, port
from parties import Notes
from processes import Relay, wait_until

from fedscreen.errors import LinkError
from fedscreen.link import certificates, network, tcp, tls
from fedscreen.link.certificates import Credentials


def greeted(listener):
    """A connection of the real partner's, on which the test makes the call."""
    context = tls.context(Credentials(*BANK, VENDOR[1]), is_listener=False)
    connection = tls.Connection(tcp.dial(listener.address, None, 30), context)
    connection.shake_hands(VENDOR[1])
    connection.receive()
    return closing(connection)


def test_strangers_that_stall_or_talk_nonsense_do_not_block_the_partner(monkeypatch):
    monkeypatch.setattr(network, "MOST_UNPROVEN", 5)
    with listening() as listener, ExitStack() as stack:
        strangers = [stack.enter_context(tcp.dial(listener.address, None, 10)) for _ in range(9)]
        strangers[-1].sendall(b"GET / HTTP/1.1\r\n\r\n")
        strangers[-2].sendall(b"\x16\x03\x01")  # the start of a handshake
        assert strangers[0].recv(1) == b""
        assert can_meet(listener, connector(listener.address))


def test_a_stranger_is_dropped_when_its_time_is_up(monkeypatch):
    monkeypatch.setattr(network, "PROOF_SECONDS", 0.2)
    with listening() as listener, tcp.dial(listener.address, None, 30) as stranger:
        assert stranger.recv(99) == tls._HANDSHAKE_FAILURE and stranger.recv(1) == b""


def test_a_flood_of_strangers_is_counted_in_a_few_lines():
    notes = Notes()
    with listening(observer=notes) as listener:
        for _ in range(50):
            with tcp.dial(listener.address, None, 30) as stranger:
                stranger.shutdown(socket.SHUT_WR)
                stranger.recv(99)
    assert notes[0] == "Refused a connection from 127.0.0.1: the other end hung up."
    assert len(notes) == 12 and notes[-1] == "Further connections refused: 40."


def test_partners_of_the_same_name_are_told_apart_and_do_not_wait_for_each_other():
    twin = certificates.generate("bank")
    with listening(pinned=(None, BANK[1] + twin[1])) as listener:
        callers = [connector(listener.address, own=own) for own in (BANK, twin)]
        with job(listener, callers[0]) as first, job(listener, callers[1]) as second:
            assert list(listener._running) == [BANK[1], twin[1]]
            assert carries(first) and carries(second)


def test_no_refusal_shows_who_is_pinned(monkeypatch):
    """OpenSSL's own alerts would be encrypted, and would differ between some of these."""
    monkeypatch.setattr(network, "PROOF_SECONDS", 1)
    expired = identity("expired", days=(-9, -1))
    callers = [certificates.generate("nobody"), identity("issued", issuer=BANK), expired]

    def heard(own):
        context = tls.context(Credentials(*own, VENDOR[1]), is_listener=False)
        with tcp.dial(listener.address, None, 30) as plain:
            tls.Connection(plain, context).shake_hands(VENDOR[1])
            return plain.recv(999)

    with (
        listening(pinned=(None, BANK[1] + expired[1])) as listener,
        ThreadPoolExecutor() as threads,
    ):
        assert set(threads.map(heard, callers)) == {tls._HANDSHAKE_FAILURE}


@pytest.mark.parametrize(
    "call", [b"\xc1", b"x" * 200, msgspec.msgpack.encode({"job": "a", "received": "many"})]
)
def test_a_malformed_call_costs_only_its_connection(call):
    with listening() as listener:
        with greeted(listener) as connection:
            connection.send(call)
            with pytest.raises(ConnectionError):
                connection.receive()
        assert can_meet(listener, connector(listener.address))


def test_a_second_job_waits_its_turn_and_one_that_gave_up_is_skipped():
    with listening() as listener, ThreadPoolExecutor() as threads, ExitStack() as stack:
        caller = connector(listener.address)
        with job(listener, caller) as first:
            with pytest.raises(LinkError, match="busy with another job"), caller.pipe(1):
                pass
            wait_until(lambda: not any(waiting.line.is_up for waiting in listener._waiting))
            second = threads.submit(stack.enter_context, caller.pipe(30))
            assert carries(first) and not second.done()
        with listener.pipe(30) as pipe:
            assert carries((pipe, second.result()))
            pipe.outbox.put(None)


def test_an_admission_that_is_lost_on_its_way_comes_again():
    with (
        listening() as listener,
        Relay(port(listener)) as relay,
        ThreadPoolExecutor() as threads,
        ExitStack() as stack,
    ):
        calling = threads.submit(stack.enter_context, connector(relay.address).pipe(30))
        wait_until(lambda: any(waiting.line.is_up for waiting in listener._waiting))
        relay.stall(0)
        with listener.pipe(30) as pipe:
            relay.cut(0)
            assert carries((pipe, calling.result()))
            pipe.outbox.put(None)


def test_a_listener_that_has_restarted_ends_the_job():
    with (
        listening() as listener,
        listening() as restarted,
        Relay(port(listener)) as relay,
        job(listener, connector(relay.address)) as (_, pipe),
    ):
        relay.target = port(restarted)
        relay.cut(0)
        assert pipe.ended.wait(30) and "restarted without this job" in pipe.why


def test_a_caller_that_has_restarted_ends_the_job_and_gets_a_new_one(monkeypatch):
    monkeypatch.setattr(network, "_RESTART_SECONDS", 0.1)
    with (
        listening() as listener,
        Relay(port(listener)) as relay,
        ThreadPoolExecutor() as threads,
        ExitStack() as stack,
    ):
        with job(listener, connector(relay.address)) as (pipe, _):
            relay.cut(60)
            again = threads.submit(stack.enter_context, connector(listener.address).pipe(30))
            assert pipe.ended.wait(30) and "restarted without this job" in pipe.why
        with listener.pipe(30) as pipe:
            assert carries((pipe, again.result()))
            pipe.outbox.put(None)


def test_a_forwarder_whose_peer_is_not_yet_up_is_waited_for():
    with listening() as listener, Relay(port(listener)) as forwarder:
        forwarder.cut(0.4)
        assert can_meet(listener, connector(forwarder.address))


def test_each_end_says_when_nobody_came():
    with listening() as listener, pytest.raises(LinkError, match="Nobody"), listener.pipe(0.1):
        pass
    with socket.create_server(("127.0.0.1", 0)) as mute:
        caller = connector(f"127.0.0.1:{mute.getsockname()[1]}")
        with pytest.raises(LinkError, match=r"No answer from .* in the way\.$"), caller.pipe(0.3):
            pass


def test_a_partner_that_greets_otherwise_is_of_another_release(monkeypatch):
    send = tls.Connection.send
    monkeypatch.setattr(tls.Connection, "send", lambda connection, _: send(connection, b"hello"))
    with (
        listening() as listener,
        pytest.raises(LinkError, match="release of fedscreen"),
        connector(listener.address).pipe(1),
    ):
        pass
