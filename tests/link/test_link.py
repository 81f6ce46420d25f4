import datetime
import itertools
import socket
import ssl
import threading
from contextlib import closing

import grpc
import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from processes import Relay, free_port, wait_until

from fedscreen.config import settings
from fedscreen.errors import InputError, LinkError
from fedscreen.link import certificates, network
from fedscreen.link.certificates import HOST_NAME, Credentials
from fedscreen.link.line import Connection, Line
from fedscreen.observer import Observer


def files(organisation):
    names = (f"{organisation.name}.key", f"{organisation.name}.crt", "peer.crt")
    return Credentials(*((organisation.folder / name).read_bytes() for name in names))


def signed_by(issuer, is_authority=False):
    """Another key, whose certificate the pinned key has signed."""
    key, own = certificates.generate("impostor")
    own, now = x509.load_pem_x509_certificate(own), datetime.datetime.now(datetime.UTC)
    certificate = (
        x509.CertificateBuilder(
            x509.load_pem_x509_certificate(issuer.certificate).subject,
            own.subject,
            own.public_key(),
            1,
        )
        .not_valid_before(now - datetime.timedelta(1))
        .not_valid_after(now + datetime.timedelta(1))
        .add_extension(x509.SubjectAlternativeName([x509.DNSName(HOST_NAME)]), False)
        .add_extension(x509.BasicConstraints(is_authority, None), True)
        .sign(serialization.load_pem_private_key(issuer.key, None), hashes.SHA256())
    )
    return key, certificate.public_bytes(serialization.Encoding.PEM)


def test_only_the_pinned_certificate_gets_in_and_serve_stays_up(pair):
    pair.serve()
    address, bank = f"127.0.0.1:{pair.port}", files(pair.bank)
    key, signed = signed_by(bank)
    for identity in (
        certificates.generate("bank"),
        (key, signed),
        (key, signed + bank.certificate),
        (None, None),
    ):
        connector = network.Connector(address, Credentials(*identity, bank.peer_certificate))
        with pytest.raises(LinkError, match="certificate was refused"), connector.pipe(20):
            pass
    with (
        grpc.insecure_channel(address, [("grpc.enable_http_proxy", 0)]) as plain,
        pytest.raises(grpc.RpcError),
    ):
        next(plain.stream_stream("/fedscreen.Link/Job")(iter([b"hello"]), timeout=10))
    with socket.create_connection(("127.0.0.1", pair.port)) as noise:
        noise.sendall(b"GET / HTTP/1.1\r\n\r\n")
    assert pair.vendor.audit == []
    assert (pair.screen(), pair.vendor.finish()) == (0, 0)


@pytest.mark.parametrize("impostor", ["stranger", "signed", "signed, with its chain"])
def test_the_connecting_side_pins_too(impostor, pair):
    bank, vendor = files(pair.bank), files(pair.vendor)
    key, certificate = (
        certificates.generate("vendor") if impostor == "stranger" else signed_by(vendor)
    )
    chain = certificate + (vendor.certificate if "chain" in impostor else b"")
    with closing(
        network.Listener("127.0.0.1:0", Credentials(key, chain, bank.certificate))
    ) as listener:
        connector = network.Connector(listener.address, bank)
        with pytest.raises(LinkError, match="certificate was refused"), connector.pipe(20):
            pass


@pytest.mark.parametrize(("version", "is_accepted"), [("TLSv1_3", True), ("TLSv1_2", False)])
def test_the_listener_needs_tls_1_3(version, is_accepted, pair):
    context = ssl.create_default_context(cafile=pair.bank.folder / "peer.crt")
    context.load_cert_chain(pair.bank.folder / "bank.crt", pair.bank.folder / "bank.key")
    context.maximum_version, context.verify_flags = ssl.TLSVersion[version], ssl.VERIFY_DEFAULT
    context.set_alpn_protocols(["h2"])
    fields = {
        ":method": "POST",
        ":scheme": "https",
        ":path": "/fedscreen.Link/Job",
        ":authority": HOST_NAME,
        "te": "trailers",
        "content-type": "application/grpc",
    }
    block = b"".join(
        bytes([0, len(k), *k.encode(), len(v), *v.encode()]) for k, v in fields.items()
    )
    request = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n" + bytes([0, 0, 0, 4, 0, 0, 0, 0, 0])
    request += bytes([0, 0, len(block), 1, 4, 0, 0, 0, 1]) + block
    port = free_port()
    with (
        closing(network.Listener(f"127.0.0.1:{port}", files(pair.vendor))) as listener,
        context.wrap_socket(
            socket.create_connection(("127.0.0.1", port), 10), server_hostname=HOST_NAME
        ) as tls,
    ):
        tls.sendall(request)
        if is_accepted:
            with listener.pipe(10) as pipe:
                assert not pipe.ended.is_set()
        else:
            reply = b""
            while b"TLS 1.3" not in reply:
                reply += tls.recv(4096)
            with pytest.raises(LinkError, match="Nobody"), listener.pipe(0.3):
                pass


def test_a_port_in_use_is_not_shared(pair):
    with (
        closing(network.Listener("127.0.0.1:0", files(pair.vendor))) as first,
        pytest.raises(InputError, match="in use"),
    ):
        network.Listener(first.address, files(pair.vendor))


def test_unusable_credentials_are_named(pair):
    def load(**changes):
        names = {
            "key": "bank.key",
            "certificate": "bank.crt",
            "peer_certificate": "peer.crt",
        } | changes
        certificates.load(
            settings.Link(*(str(pair.bank.folder / name) for name in names.values()), connect="a:1")
        )

    (pair.bank.folder / "authority.crt").write_bytes(signed_by(files(pair.vendor), True)[1])
    for changes, words in (
        ({"peer_certificate": "absent.crt"}, "Check peer_certificate"),
        ({"peer_certificate": "bank.crt"}, "this side's own"),
        ({"peer_certificate": "authority.crt"}, "not a certificate from"),
        ({"certificate": "peer.crt"}, "not the key of"),
        ({"key": "bank.crt"}, "not a private key"),
    ):
        with pytest.raises(InputError, match=words):
            load(**changes)


def test_the_initiator_may_be_the_one_that_listens(pair):
    address = f'"127.0.0.1:{pair.port}"'
    pair.configure(bank=f"listen = {address}", vendor=f"connect = {address}")
    pair.serve("--jobs", "2")
    assert (pair.screen(), pair.screen("--method", "open"), pair.vendor.finish()) == (0, 0, 0)


@pytest.mark.parametrize("source", ["setting", "environment"])
def test_through_an_http_connect_proxy(source, pair):
    pair.serve()
    with Relay(pair.port, is_proxy=True) as proxy:
        url = f"http://127.0.0.1:{proxy.port}"
        # Only the proxy is ever dialled; the name is for it to resolve.
        pair.configure(
            bank='connect = "vendor.invalid:7443"'
            + (f'\nproxy = "{url}"' if source == "setting" else "")
        )
        environment = (
            {} if source == "setting" else {"grpc_proxy": url, "no_proxy": "", "no_grpc_proxy": ""}
        )
        assert pair.screen(**environment) == 0
        assert proxy.requests[0].startswith(b"CONNECT vendor.invalid:7443 ")


def test_a_proxy_that_hangs_up_is_no_refused_certificate(pair):
    with Relay(pair.port, is_proxy=True) as proxy:
        proxy.cut(60)
        url = f"http://127.0.0.1:{proxy.port}"
        pair.configure(bank=f'connect = "vendor.invalid:7443"\nproxy = "{url}"\nwait = 2')
        assert pair.screen() == 4
    assert "proxy that refuses" in pair.bank.output and "was refused" not in pair.bank.output


@pytest.mark.parametrize("key", ["listen", "connect"])
def test_a_port_past_65535_does_not_wrap_around(key, pair):
    pair.configure(bank=f'{key} = "127.0.0.1:74443"')
    assert pair.screen() == 2 and "above 65535" in pair.bank.output


def test_the_replay_buffer_is_bounded_and_nothing_comes_twice():
    sender, receiver = Line(0, Observer()), Line(0, Observer())
    frames = [b"\x92" + bytes([n]) * (1 << 20) for n in range(40)]
    feeding = threading.Thread(target=lambda: [*map(sender.pipe.outbox.put, frames)], daemon=True)
    feeding.start()

    def carry(count, lose):
        ends = Connection(), Connection()
        sender.attach(ends[0])
        sent = sender.outgoing(ends[0], receiver.attach(ends[1]))
        taken = list(itertools.islice(sent, count))
        receiver.take_in(ends[1], taken[: count - lose])
        return next(sent)

    carry(10, lose=4)
    assert not carry(26, lose=0).startswith(b"\x92")  # at 32 MB, only a heartbeat follows
    assert list(receiver.pipe.inbox.queue) == frames[:32]


def test_loopback_ignores_proxy_variables(pair):
    pair.serve()
    assert pair.screen(grpc_proxy=f"http://127.0.0.1:{free_port()}", no_proxy="") == 0


def test_a_forwarder_whose_peer_is_not_up_is_waited_for(pair):
    with socket.create_server(("127.0.0.1", 0)) as forwarder:
        pair.configure(bank=f'connect = "127.0.0.1:{forwarder.getsockname()[1]}"\nwait = 2')
        pair.bank.start(*pair.SCREEN, "--config", "bank.toml")
        forwarder.accept()[0].close()
        assert pair.bank.finish() == 4 and "No answer" in pair.bank.output


def test_nobody_listening(pair):
    pair.configure(bank=f'connect = "127.0.0.1:{pair.port}"\nwait = 1')
    assert pair.screen() == 4
    assert "No answer from" in pair.bank.output
    wait_until(lambda: pair.bank.audit[-1]["outcome"] == "failed")
