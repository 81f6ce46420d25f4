import pytest
from links import BANK, VENDOR, can_meet, connector, identity, identity_of_0_2, listening

from fedscreen.config.settings import Link
from fedscreen.errors import InputError
from fedscreen.link import certificates
from fedscreen.link.certificates import Credentials

FILES = {"key": BANK[0], "certificate": BANK[1], "peer_certificate": VENDOR[1]}


def load(folder, **changes):
    for name, content in (FILES | changes).items():
        if content:
            (folder / name).write_bytes(content)
            (folder / name).chmod(0o600)
    return certificates.load(Link(**{name: str(folder / name) for name in FILES}, connect="a:1"))


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"peer_certificate": None}, "Check peer_certificate"),
        ({"peer_certificate": BANK[1]}, "this side's own"),
        ({"peer_certificate": VENDOR[0]}, "not a certificate from"),
        ({"peer_certificate": identity("a web server")[1]}, "not a certificate from"),
        ({"peer_certificate": identity_of_0_2("vendor", days=(-9, -1))[1]}, "has expired"),
        ({"certificate": VENDOR[1]}, "not the key of"),
        ({"key": BANK[1]}, "not a private key"),
    ],
)
def test_unusable_credentials_are_named(changes, words, tmp_path):
    with pytest.raises(InputError, match=words):
        load(tmp_path, **changes)


def test_certificates_of_earlier_releases_still_serve(tmp_path):
    bank = identity_of_0_2("bank")
    vendor = identity_of_0_2("vendor")
    loaded = load(tmp_path, key=bank[0], certificate=bank[1], peer_certificate=vendor[1])
    assert loaded == Credentials(*bank, vendor[1])
    with listening(vendor, pinned=bank) as listener:
        assert can_meet(listener, connector(listener.address, bank, pinned=vendor))
