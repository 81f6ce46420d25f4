"""A database's URL, which may hold a password."""

import re

_SCHEME = re.compile(r"\s*([\w+:]{2,}://?)")  # with one slash, it is a URL that was mistyped
# Only the @ that ends the user part is allowed: with another, a password could pass for the host.
_PARTS = re.compile(
    r"(?P<scheme>[\w+]+://)"
    r"(?:[^:/?@]*(?::[^?@]*)?@)?"
    r"(?P<host>(?:[\w.${}-]*|\[[\w:.%]+\])(?::(?:\d+|\$\{\w+\}))?)"
    r"(?P<database>/[^?@;]*)?"
    r"(?:\?[^@]*)?"
)


def is_url(location: str | None) -> bool:
    return bool(location and _SCHEME.match(location))


def is_well_formed(url: str) -> bool:
    return bool(_PARTS.fullmatch(url)) or url.startswith("sqlite:///")


def shown(location: str) -> str:
    """A path as it is. A URL without its user part and its options, since either can be secret."""
    if not (scheme := _SCHEME.match(location)):
        return location
    if parts := _PARTS.fullmatch(location):
        return parts.expand(r"\g<scheme>\g<host>\g<database>")
    return f"{scheme[1]}..."
