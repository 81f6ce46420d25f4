"""Self-signed certificates, which each side pins."""

import datetime
from dataclasses import dataclass, field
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
_PKCS8 = serialization.PrivateFormat.PKCS8
_LIFETIME = datetime.timedelta(days=3 * 365)


@dataclass(frozen=True)
class Credentials:
    """Our key, our certificate and the partner's, each as PEM."""

    key: bytes = field(repr=False)
    certificate: bytes
    peer_certificate: bytes


def generate(name: str) -> tuple[bytes, bytes]:
    """A new private key and its certificate, as PEM."""
    key = ec.generate_private_key(ec.SECP256R1())
    common_name = name.encode()[:64].decode(errors="ignore")  # X.509 allows no more
    subject = x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, common_name)])
    now = datetime.datetime.now(datetime.UTC)
    certificate = (
        x509.CertificateBuilder()
        .subject_name(subject)
        .issuer_name(subject)
        .public_key(key.public_key())
        .serial_number(x509.random_serial_number())
        .not_valid_before(now - datetime.timedelta(days=1))  # the partner's clock may lag
        .not_valid_after(now + _LIFETIME)
        .add_extension(x509.SubjectAlternativeName([x509.DNSName(HOST_NAME)]), critical=False)
        .add_extension(x509.BasicConstraints(ca=False, path_length=None), critical=True)
        .sign(key, hashes.SHA256())
    )
    private = key.private_bytes(_PEM, _PKCS8, serialization.NoEncryption())
    return private, certificate.public_bytes(_PEM)


def encrypted_key(key: bytes, password: bytes) -> bytes:
    """The same private key as PEM, under a password."""
    encryption = serialization.BestAvailableEncryption(password)
    return serialization.load_pem_private_key(key, None).private_bytes(_PEM, _PKCS8, encryption)


def fingerprint(certificate: bytes) -> str:
    """SHA-256, in groups that can be read aloud."""
    return x509.load_pem_x509_certificate(certificate).fingerprint(hashes.SHA256()).hex(" ", 2)


def load(link: Link) -> Credentials:
    """Read the three files that [link] names, and check that they can serve."""
    ours = _load_certificate(link.certificate, "certificate")
    theirs = _load_certificate(link.peer_certificate, "peer_certificate")
    key = _read(link.key, "key")
    try:
        public = serialization.load_pem_private_key(key, None).public_key()
    except (ValueError, TypeError):
        raise InputError(f"{link.key} is not a private key from `fedscreen init`.") from None
    if public != ours.public_key():
        raise InputError(f"{link.key} is not the key of {link.certificate}. Check [link].")
    if ours == theirs:
        raise InputError("peer_certificate is this side's own. Use the other side's .crt file.")
    return Credentials(key, ours.public_bytes(_PEM), theirs.public_bytes(_PEM))


def _read(path: str, setting: str) -> bytes:
    try:
        return Path(path).read_bytes()
    except OSError as error:
        raise InputError(
            f"Cannot read {path}: {error.strerror}. Check {setting} under [link]."
        ) from None


def _load_certificate(path: str, setting: str) -> x509.Certificate:
    try:
        certificate = x509.load_pem_x509_certificate(_read(path, setting))
        names = certificate.extensions.get_extension_for_class(x509.SubjectAlternativeName).value
        if x509.DNSName(HOST_NAME) not in names:
            raise ValueError
    except (ValueError, x509.ExtensionNotFound):
        raise InputError(f"{path} is not a certificate from `fedscreen init`.") from None
    if certificate.not_valid_after_utc < datetime.datetime.now(datetime.UTC):
        raise InputError(f"{path} has expired. Its owner must run `fedscreen init` again.")
    return certificate
