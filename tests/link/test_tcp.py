"""Addresses and proxies."""

import base64
import socket

import pytest
from links import can_meet, connector, listening, port
from processes import Relay

from fedscreen.errors import InputError, LinkError
from fedscreen.link import tcp

SETTING = "http://setting.invalid:3128"
FIRST = "http://first.invalid:3128"
SECOND = "http://second.invalid:3128"
VENDOR = "feed.vendor.invalid:7443"


@pytest.fixture(autouse=True)
def no_variables(monkeypatch):
    for name in ("grpc_proxy", "https_proxy", "http_proxy", "no_grpc_proxy", "no_proxy"):
        monkeypatch.delenv(name, raising=False)


@pytest.mark.parametrize(
    ("address", "family", "host"),
    [
        ("0.0.0.0:7443", socket.AF_INET, "0.0.0.0"),
        ("localhost:7443", socket.AF_INET, "127.0.0.1"),
        ("[::]:7443", socket.AF_INET6, "::"),
    ],
)
def test_it_asks_for_one_socket_of_one_family(address, family, host, monkeypatch):
    asked = []
    monkeypatch.setattr(
        socket, "create_server", lambda at, **options: asked.append((at[:2], options))
    )
    tcp.listen(address)
    assert asked == [((host, 7443), {"family": family})]


def test_a_port_in_use_is_not_shared_and_is_free_once_closed():
    with listening() as first:
        assert can_meet(first, connector(first.address))
        with pytest.raises(InputError, match="in use"):
            listening(address=first.address)
    with listening(address=first.address) as second:
        assert can_meet(second, connector(first.address))


@pytest.mark.parametrize(
    ("address", "setting", "variables", "expected"),
    [
        (VENDOR, None, {}, None),
        (VENDOR, SETTING, {"https_proxy": FIRST}, SETTING),
        (VENDOR, None, {"grpc_proxy": FIRST, "https_proxy": SECOND}, FIRST),
        (VENDOR, None, {"https_proxy": FIRST, "http_proxy": SECOND}, FIRST),
        (VENDOR, None, {"http_proxy": FIRST}, FIRST),
        (VENDOR, None, {"https_proxy": "", "http_proxy": FIRST}, None),
        (VENDOR, None, {"https_proxy": "socks5://first.invalid"}, None),
        (VENDOR, SETTING, {"no_proxy": "other.invalid, .Vendor.invalid"}, None),
        (VENDOR, SETTING, {"no_proxy": "feed.vendor.invalid"}, None),
        (VENDOR, SETTING, {"no_proxy": "*"}, None),
        (VENDOR, SETTING, {"no_proxy": "dor.invalid,"}, SETTING),
        (VENDOR, SETTING, {"no_grpc_proxy": "", "no_proxy": "*"}, SETTING),
        ("feed.vendor.invalid.:7443", SETTING, {}, SETTING),
        ("192.0.2.7:7443", SETTING, {"no_proxy": "192.0.2.0/24"}, None),
        ("192.0.2.7:7443", SETTING, {"no_proxy": "192.0.2.8/30"}, SETTING),
        ("127.0.0.1:7443", None, {"https_proxy": FIRST}, None),
        ("[::1]:7443", None, {"https_proxy": FIRST}, None),
        ("127.0.0.1:7443", SETTING, {}, SETTING),
    ],
)
def test_which_proxy_is_chosen(address, setting, variables, expected, monkeypatch):
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    assert tcp.choose_proxy(address, setting) == expected


@pytest.mark.parametrize("source", ["setting", "environment"])
def test_through_a_proxy_that_resolves_the_name(source, monkeypatch):
    reply = b"HTTP/1.0 200 Connection established\r\nVia: a test"
    with listening() as listener, Relay(port(listener), reply) as proxy:
        url = f"http://bank:p%40ss@{proxy.address}"
        if source == "environment":
            monkeypatch.setenv("https_proxy", url)
        assert can_meet(listener, connector(VENDOR, proxy=url if source == "setting" else None))
    (request,) = proxy.requests
    assert request.startswith(f"CONNECT {VENDOR} HTTP/1.1\r\n".encode())
    assert b"Proxy-Authorization: Basic " + base64.b64encode(b"bank:p@ss") in request


@pytest.mark.parametrize(
    ("reply", "words"),
    [
        (b"HTTP/1.1 407 \x1b[2J", "returned response code 407."),
        (b"SSH-2.0", "did not answer in HTTP."),
        (None, "as by a proxy that refuses it."),
    ],
)
def test_a_proxy_that_refuses_is_no_refused_certificate(reply, words):
    with listening() as listener, Relay(port(listener), reply) as proxy:
        if reply is None:
            proxy.cut(60)
        caller = connector(VENDOR, proxy=f"http://bank:secret@{proxy.address}")
        with pytest.raises(LinkError, match="No answer") as caught, caller.pipe(1):
            pass
    assert str(caught.value).endswith(words) and "secret" not in str(caught.value)
