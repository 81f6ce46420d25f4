"""Who gets a connection."""

import socket
import ssl
from contextlib import closing
from pathlib import Path

import pytest
from cryptography import x509
from links import BANK, VENDOR, can_meet, connector, identity, listening
from parties import side_by_side

from fedscreen.errors import LinkError
from fedscreen.link import certificates, network, tcp, tls
from fedscreen.link.certificates import Credentials
from fedscreen.link.channel import MAX_FRAME

AUTHORITY = identity("authority", extensions=[x509.BasicConstraints(ca=True, path_length=None)])


@pytest.fixture(autouse=True)
def quick_refusals(monkeypatch):
    monkeypatch.setattr(network, "PROOF_SECONDS", 1)


def impostor(kind, victim, name):
    if kind == "of the same name":
        return certificates.generate(name)
    key, certificate = identity("impostor", issuer=victim)
    return key, certificate + victim[1] if kind == "with its chain" else certificate


def contexts(listener=VENDOR, caller=BANK):
    return (
        tls.context(Credentials(*listener, caller[1]), is_listener=True),
        tls.context(Credentials(*caller, listener[1]), is_listener=False),
    )


def shake(listener_context, caller_context, pins=(BANK[1], VENDOR[1]), then=lambda end: "met"):
    """What the listener and the caller each returned or raised."""

    def run(plain, context, pinned):
        with closing(tls.Connection(plain, context)) as end:
            end.limit(30)
            end.shake_hands(pinned)
            return then(end)

    with tcp.listen("127.0.0.1:0") as server:
        return side_by_side(
            lambda: run(server.accept()[0], listener_context, pins[0]),
            lambda: run(socket.create_connection(server.getsockname()), caller_context, pins[1]),
        )


@pytest.mark.parametrize("kind", ["of the same name", "signed by the pinned key", "with its chain"])
def test_each_end_refuses_an_impostor(kind):
    with listening() as listener:
        caller = connector(listener.address, own=impostor(kind, BANK, "bank"))
        with pytest.raises(LinkError, match="refused: this side's is not"), caller.pipe(30):
            pass
        assert can_meet(listener, connector(listener.address))
    with (
        listening(own=impostor(kind, VENDOR, "vendor")) as listener,
        pytest.raises(LinkError, match="refused: its own is not"),
        connector(listener.address).pipe(30),
    ):
        pass


@pytest.mark.parametrize("end", [0, 1], ids=["listener", "caller"])
def test_the_pin_is_exact_even_where_openssl_accepts_the_chain(end):
    issued = identity("issued", issuer=AUTHORITY)
    own = [issued, issued]
    own[end] = VENDOR
    pins = [VENDOR[1], VENDOR[1]]
    pins[end] = AUTHORITY[1]
    both = [tls.context(Credentials(*own[i], pins[i]), is_listener=i == 0) for i in (0, 1)]
    assert "not the pinned certificate" in str(shake(*both, pins)[end])


@pytest.mark.parametrize("end", [0, 1], ids=["listener", "caller"])
def test_each_end_needs_tls_1_3(end):
    both = contexts()
    assert shake(*both) == ["met", "met"]
    older = both[1 - end]
    older.minimum_version = older.maximum_version = ssl.TLSVersion.TLSv1_2
    outcomes = shake(*both)
    assert "PROTOCOL" in outcomes[0].reason and isinstance(outcomes[1], OSError)


def test_a_caller_without_a_certificate_is_refused():
    anonymous = ssl.create_default_context(cadata=VENDOR[1].decode())
    anonymous.verify_flags = ssl.VERIFY_DEFAULT
    assert shake(contexts()[0], anonymous)[0].reason == "PEER_DID_NOT_RETURN_A_CERTIFICATE"


def test_a_certificate_that_expires_while_serving_is_named():
    expired = identity("expired", days=(-9, -1))
    for listener_options, caller_options, words in (
        ({"own": expired}, {"pinned": expired}, "its own is out of date"),
        ({"pinned": expired}, {"own": expired}, "this side's is not .* or is out of date"),
    ):
        with listening(**listener_options) as listener:
            caller = connector(listener.address, **caller_options)
            with pytest.raises(LinkError, match=words), caller.pipe(30):
                pass


def test_the_server_name_is_the_same_at_any_address():
    names = []
    both = contexts()
    both[0].sni_callback = lambda _, name, __: names.append(name)
    shake(*both)
    assert names == ["fedscreen.invalid"]


def test_a_frame_that_is_too_long_is_refused_from_its_length():
    both = contexts()

    def announce_or_read(end):
        if end._tls.server_side:
            return end.receive()
        end._tls.write((MAX_FRAME + 1).to_bytes(4))
        return end._flush()

    assert "too long" in str(shake(*both, then=announce_or_read)[0])


def test_the_key_reaches_the_disk_only_encrypted_and_does_not_stay(monkeypatch):
    written = {}
    load = ssl.SSLContext.load_cert_chain

    def watching(context, file, **options):
        written[file] = Path(file).read_bytes()
        load(context, file, **options)

    monkeypatch.setattr(ssl.SSLContext, "load_cert_chain", watching)
    contexts()
    assert len(written) == 2
    for file, content in written.items():
        assert content.startswith(b"-----BEGIN ENCRYPTED PRIVATE KEY") and not file.exists()
