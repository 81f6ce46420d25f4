"""Plain sockets: one that listens, and one dialled directly or through an HTTP CONNECT proxy."""

import base64
import os
import re
import socket
from contextlib import suppress
from ipaddress import ip_address, ip_network
from urllib.parse import unquote, urlsplit

from fedscreen.config.settings import is_loopback
from fedscreen.errors import InputError

# Of each list, the first variable that is set counts.
_PROXY_VARIABLES = ("grpc_proxy", "https_proxy", "http_proxy")
_EXEMPTION_VARIABLES = ("no_grpc_proxy", "no_proxy")
_MOST_REPLY_BYTES = 1 << 16


class ProxyError(OSError):
    """A proxy gave no tunnel. The message is a sentence for the user, with no password in it."""


def listen(address: str) -> socket.socket:
    """Listen on this one address. A name stands for its IPv4 address, if it has one."""
    try:
        found = socket.getaddrinfo(*_host_and_port(address), type=socket.SOCK_STREAM)
        family, *_, resolved = min(found, key=lambda entry: entry[0] != socket.AF_INET)
        return socket.create_server(resolved, family=family)
    except (OSError, UnicodeError):
        raise InputError(
            f"Cannot listen on {address}: the port is in use, or the address is not this "
            "machine's. Change listen under [link]."
        ) from None


def dial(address: str, proxy: str | None, seconds: float) -> socket.socket:
    """A socket that reaches the address. A proxy, if there is one, resolves the name."""
    if proxy is None:
        return socket.create_connection(_host_and_port(address), seconds)
    request = f"CONNECT {address} HTTP/1.1\r\nHost: {address}\r\n"
    try:
        url = urlsplit(proxy)
        tcp = socket.create_connection((url.hostname or "", url.port or 80), seconds)
    except (OSError, ValueError):
        raise ProxyError("The HTTP proxy could not be reached.") from None
    if url.username is not None:
        login = unquote(f"{url.username}:{url.password or ''}").encode()
        request += f"Proxy-Authorization: Basic {base64.b64encode(login).decode()}\r\n"
    try:
        tcp.sendall(f"{request}\r\n".encode())
        _await_tunnel(tcp)
    except BaseException:
        tcp.close()
        raise
    return tcp


def choose_proxy(address: str, setting: str | None) -> str | None:
    """The URL of the proxy for this address: the setting's, or else the environment's."""
    host, _ = _host_and_port(address)
    exemptions = _first_set(_EXEMPTION_VARIABLES).lower().replace(",", " ").split()
    if any(_is_exempt(host.lower(), entry) for entry in exemptions):
        return None
    if setting or is_loopback(address):
        return setting
    url = _first_set(_PROXY_VARIABLES)
    return url if url.startswith("http://") else None


def _await_tunnel(tcp: socket.socket) -> None:
    """Nothing follows the proxy's reply until we begin TLS, so this cannot read too far."""
    reply = b""
    while not re.search(rb"\n\r?\n", reply) and len(reply) < _MOST_REPLY_BYTES:
        part = tcp.recv(_MOST_REPLY_BYTES)
        if not part:
            raise ConnectionResetError("the proxy hung up")
        reply += part
    status = re.match(rb"HTTP/1\.[01] (\d{3})", reply)
    if status is None:
        raise ProxyError("The proxy did not answer in HTTP.")
    if not status[1].startswith(b"2"):
        raise ProxyError(f"The HTTP proxy returned response code {int(status[1])}.")


def _is_exempt(host: str, entry: str) -> bool:
    """An entry of `no_proxy` is a host, a domain, a range of addresses, or `*`."""
    with suppress(ValueError):
        return ip_address(host) in ip_network(entry, strict=False)
    return entry == "*" or f".{host}".endswith(f".{entry.lstrip('.')}")


def _first_set(variables: tuple[str, ...]) -> str:
    return next((os.environ[name] for name in variables if name in os.environ), "")


def _host_and_port(address: str) -> tuple[str, int]:
    host, _, port = address.rpartition(":")
    return host.strip("[]"), int(port)
