"""Both ends of the real link in one process, on loopback."""

import datetime
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization

from fedscreen.link import certificates
from fedscreen.link.certificates import HOST_NAME, Credentials
from fedscreen.link.network import Connector, Listener
from fedscreen.observer import Observer

BANK = certificates.generate("bank")
VENDOR = certificates.generate("vendor")


def identity(name, issuer=None, days=(-1, 1), extensions=()):
    """A key and its certificate, which is signed by itself or by the `issuer`."""
    key, template = certificates.generate(name)
    signing_key, signer = issuer or (key, template)
    template = x509.load_pem_x509_certificate(template)
    start, end = (datetime.datetime.now(datetime.UTC) + datetime.timedelta(day) for day in days)
    builder = x509.CertificateBuilder(
        issuer_name=x509.load_pem_x509_certificate(signer).subject,
        subject_name=template.subject,
        public_key=template.public_key(),
        serial_number=1,
        not_valid_before=start,
        not_valid_after=end,
    )
    for extension in extensions:
        is_name = isinstance(extension, x509.SubjectAlternativeName)
        builder = builder.add_extension(extension, critical=not is_name)
    signed = builder.sign(serialization.load_pem_private_key(signing_key, None), hashes.SHA256())
    return key, signed.public_bytes(serialization.Encoding.PEM)


def identity_of_0_2(name, days=(-1, 1)):
    """As `init` made them in releases 0.1 and 0.2, with a key usage of signatures alone."""
    extensions = [
        x509.SubjectAlternativeName([x509.DNSName(HOST_NAME)]),
        x509.BasicConstraints(ca=False, path_length=None),
        x509.KeyUsage(True, *[False] * 8),
    ]
    return identity(name, days=days, extensions=extensions)


class _End:
    """An end whose `pipe` waits for the next job, as an initiator's does."""

    def __init__(self, kind, address, own, pinned, patience, observer, **more):
        self.patience = patience
        self.observer = Observer() if observer is None else observer
        self.end = kind(address, lambda: Credentials(*own, pinned[1]), self.observer, **more)

    @contextmanager
    def pipe(self, wait):
        with self.end.pipe(self.end.next_job(wait), self.patience, self.observer) as pipe:
            yield pipe

    def __getattr__(self, name):
        return getattr(self.end, name)


def listening(own=VENDOR, pinned=BANK, address="127.0.0.1:0", patience=60, observer=None):
    return closing(_End(Listener, address, own, pinned, patience, observer))


def connector(address, own=BANK, pinned=VENDOR, patience=60, observer=None, proxy=None):
    return _End(Connector, address, own, pinned, patience, observer, proxy=proxy)


@contextmanager
def job(*ends):
    """The pipe of each end, once they have met."""
    with ExitStack() as stack:
        with ThreadPoolExecutor() as threads:
            pipes = list(threads.map(lambda end: stack.enter_context(end.pipe(30)), ends))
        yield pipes
        for pipe in pipes:
            pipe.outbox.put(None)


def carries(pipes):
    """Whether a frame crosses each way."""
    for pipe, frame in zip(pipes, (b"there", b"back"), strict=True):
        pipe.outbox.put(frame)
    return [pipe.inbox.get(timeout=30) for pipe in pipes] == [b"back", b"there"]


def can_meet(*ends):
    with job(*ends) as pipes:
        return carries(pipes)


def port(listener):
    return int(listener.address.rpartition(":")[2])
