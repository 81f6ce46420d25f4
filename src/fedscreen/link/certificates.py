"""Self-signed certificates, which each side pins.

A certificate file holds all of one party's certificates. Renewal adds one for the same key. Its
owner shows the oldest that is still valid, so that partners have until that expires to install the
new file, and nobody has to change at an agreed moment.
"""

import hashlib
import os
import re
import shlex
import stat
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import NameOID

from fedscreen.config.settings import Link
from fedscreen.errors import InputError

# The pin is the identity, so every certificate carries this one name and works at any address.
HOST_NAME = "fedscreen.invalid"
_PEM = serialization.Encoding.PEM
_DER = serialization.Encoding.DER
_PKCS8 = serialization.PrivateFormat.PKCS8
_LIFETIME = timedelta(days=3 * 365)
_NOTICE = timedelta(days=31)
_HANDOVER = timedelta(hours=1)  # before the old one expires, as the partner's clock may lead
# A line that ties a party to a certificate which must no longer be accepted.
_FORMERLY = re.compile(rb"^formerly ((?:[0-9a-f]{4} ){15}[0-9a-f]{4})", re.MULTILINE)
_RENEW_OURS = "Run `fedscreen renew` on this side's TOML, and hand the new file to each partner."
_RENEW_THEIRS = "Ask its owner to run `fedscreen renew`, and put the new file in its place."
_HAND_OVER = "Check that each partner has installed the renewed file."


def now() -> datetime:
    return datetime.now(UTC)


@dataclass(frozen=True)
class Identity:
    """One party, as its certificate file describes it."""

    certificates: tuple[x509.Certificate, ...]  # in the order in which they expire
    former: tuple[str, ...] = ()  # fingerprints

    @property
    def current(self) -> x509.Certificate:
        """The one that its owner shows."""
        valid = (one for one in self.certificates if one.not_valid_after_utc > now() + _HANDOVER)
        return next(valid, self.certificates[-1])

    @property
    def fingerprint(self) -> str:
        return _fingerprint(self.current)

    @property
    def fingerprints(self) -> list[str]:
        """Of those that have not expired."""
        return [_fingerprint(one) for one in self.certificates if one.not_valid_after_utc > now()]

    @property
    def aliases(self) -> frozenset[str]:
        """What records are kept under. Two files are of one party if they share any of these."""
        keys = map(_key_digest, self.certificates)
        return frozenset({*keys, *map(_fingerprint, self.certificates), *self.former})

    @property
    def expires(self) -> datetime:
        return self.certificates[-1].not_valid_after_utc

    @property
    def pem(self) -> bytes:
        lines = "".join(f"formerly {one}\n" for one in self.former).encode()
        return lines + b"".join(one.public_bytes(_PEM) for one in self.certificates)

    def accepts(self, der: bytes | None) -> bool:
        return any(one.public_bytes(_DER) == der for one in self.certificates)


@dataclass(frozen=True)
class Credentials:
    """Our key, the certificate that we show, and all of the partner's, each as PEM."""

    key: bytes = field(repr=False)
    certificate: bytes
    peer_certificate: bytes

    @property
    def peer(self) -> Identity:
        return identify(self.peer_certificate)


def generate(name: str) -> tuple[bytes, bytes]:
    """A new private key and its certificate, as PEM."""
    key = ec.generate_private_key(ec.SECP256R1())
    common_name = name.encode()[:64].decode(errors="ignore")  # X.509 allows no more
    subject = x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, common_name)])
    private = key.private_bytes(_PEM, _PKCS8, serialization.NoEncryption())
    return private, _certify(key, subject).public_bytes(_PEM)


def renewed(link: Link) -> Identity:
    """This side's certificates, and one more for the same key."""
    ours = read(link.certificate, "certificate")
    key = _parse_key(_read_key(link), link)
    subject = _of_key(ours, key, link).current.subject
    return Identity((*ours.certificates, _certify(key, subject)), ours.former)


def _certify(key: ec.EllipticCurvePrivateKey, subject: x509.Name) -> x509.Certificate:
    return (
        x509.CertificateBuilder()
        .subject_name(subject)
        .issuer_name(subject)
        .public_key(key.public_key())
        .serial_number(x509.random_serial_number())
        .not_valid_before(now() - timedelta(days=1))  # the partner's clock may lag
        .not_valid_after(now() + _LIFETIME)
        .add_extension(x509.SubjectAlternativeName([x509.DNSName(HOST_NAME)]), critical=False)
        .add_extension(x509.BasicConstraints(ca=False, path_length=None), critical=True)
        .sign(key, hashes.SHA256())
    )


def encrypted_key(key: bytes, password: bytes) -> bytes:
    """The same private key as PEM, under a password."""
    encryption = serialization.BestAvailableEncryption(password)
    return serialization.load_pem_private_key(key, None).private_bytes(_PEM, _PKCS8, encryption)


def fingerprint(pem: bytes) -> str:
    return identify(pem).fingerprint


def _fingerprint(certificate: x509.Certificate) -> str:
    """SHA-256, in groups that can be read aloud."""
    return certificate.fingerprint(hashes.SHA256()).hex(" ", 2)


def _key_digest(certificate: x509.Certificate) -> str:
    form = serialization.PublicFormat.SubjectPublicKeyInfo
    return hashlib.sha256(certificate.public_key().public_bytes(_DER, form)).hexdigest()


def identify(pem: bytes) -> Identity:
    distinct = dict.fromkeys(x509.load_pem_x509_certificates(pem))
    return Identity(
        certificates=tuple(sorted(distinct, key=lambda one: one.not_valid_after_utc)),
        former=tuple(one.decode() for one in _FORMERLY.findall(pem)),
    )


def read(path: str, setting: str = "peer_certificate") -> Identity:
    """A certificate file, even one that has expired."""
    try:
        identity = identify(_read(path, setting))
        for one in identity.certificates:
            names = one.extensions.get_extension_for_class(x509.SubjectAlternativeName).value
            if x509.DNSName(HOST_NAME) not in names:
                raise ValueError
    except (ValueError, x509.ExtensionNotFound):
        raise InputError(f"{path} is not a certificate from `fedscreen init`.") from None
    return identity


def load(link: Link) -> Credentials:
    """Read the three files that [link] names, and check that they can serve."""
    key = _read_key(link)
    ours = _of_key(read(link.certificate, "certificate"), _parse_key(key, link), link)
    theirs = read(link.peer_certificate)
    if ours.aliases & theirs.aliases:
        raise InputError(
            f"{link.peer_certificate} holds this side's own certificate. Use the other side's "
            ".crt file."
        )
    if ours.expires < now():
        raise InputError(f"{link.certificate} has expired. {_RENEW_OURS}")
    if theirs.expires < now():
        raise InputError(f"{link.peer_certificate} has expired. {_RENEW_THEIRS}")
    return Credentials(key, ours.current.public_bytes(_PEM), theirs.pem)


def warnings(link: Link) -> list[str]:
    """A sentence for each certificate in use that expires within a month."""
    ours = read(link.certificate, "certificate")
    expiries = [(link.certificate, ours.expires, _RENEW_OURS)]
    if ours.current != ours.certificates[-1]:
        old = f"The old certificate in {link.certificate}"
        expiries.append((old, ours.current.not_valid_after_utc, _HAND_OVER))
    expiries.append((link.peer_certificate, read(link.peer_certificate).expires, _RENEW_THEIRS))
    return [
        f"{what} {'expires' if when > now() else 'expired'} on {when:%Y-%m-%d}. {advice}"
        for what, when, advice in expiries
        if when < now() + _NOTICE
    ]


def _read(path: str, setting: str) -> bytes:
    try:
        return Path(path).read_bytes()
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check {setting}.") from None


def _read_key(link: Link) -> bytes:
    key = _read(link.key, "key under [link]")
    if os.name == "posix" and _is_exposed(Path(link.key)):
        raise InputError(
            f"Other users can read {link.key}. Run `chmod 600 {shlex.quote(link.key)}`, or if it "
            "is a mounted secret, mount it with mode 0400 or 0440."
        )
    return key


def _is_exposed(key: Path) -> bool:
    """Its group may read a key that is provided for us: root's, or one on a read-only mount."""
    found = key.stat()
    is_roots = found.st_uid == 0 and os.geteuid() != 0
    is_provided = is_roots or os.statvfs(key).f_flag & os.ST_RDONLY
    return bool(found.st_mode & (stat.S_IROTH if is_provided else stat.S_IROTH | stat.S_IRGRP))


def _parse_key(pem: bytes, link: Link) -> ec.EllipticCurvePrivateKey:
    with suppress(ValueError, TypeError):
        key = serialization.load_pem_private_key(pem, None)
        if isinstance(key, ec.EllipticCurvePrivateKey):
            return key
    raise InputError(f"{link.key} is not a private key from `fedscreen init`.")


def _of_key(ours: Identity, key: ec.EllipticCurvePrivateKey, link: Link) -> Identity:
    usable = tuple(one for one in ours.certificates if one.public_key() == key.public_key())
    if not usable:
        raise InputError(f"{link.key} is not the key of {link.certificate}. Check [link].")
    return Identity(usable)
