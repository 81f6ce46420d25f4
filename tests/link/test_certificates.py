import os
import sys
from datetime import timedelta
from types import SimpleNamespace

import pytest
from links import BANK, VENDOR, can_meet, connector, identity, identity_of_0_2, listening

from fedscreen.config.settings import Link
from fedscreen.errors import InputError
from fedscreen.link import certificates
from fedscreen.link.certificates import Credentials
from fedscreen.party.identity import renew

FILES = {"key": BANK[0], "certificate": BANK[1], "peer_certificate": VENDOR[1]}


def link_to(folder, **changes):
    for name, content in (FILES | changes).items():
        if content:
            (folder / name).write_bytes(content)
            (folder / name).chmod(0o600)
    return Link(**{name: str(folder / name) for name in FILES}, connect="a:1")


def load(folder, **changes):
    return certificates.load(link_to(folder, **changes))


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"peer_certificate": None}, "Check peer_certificate"),
        ({"peer_certificate": BANK[1]}, "this side's own"),
        ({"peer_certificate": VENDOR[0]}, "not a certificate from"),
        ({"peer_certificate": identity("a web server")[1]}, "not a certificate from"),
        ({"peer_certificate": identity_of_0_2("vendor", days=(-9, -1))[1]}, "has expired"),
        ({"peer_certificate": VENDOR[1] + BANK[1]}, "this side's own"),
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


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX permissions")
@pytest.mark.parametrize(
    ("mode", "is_mounted", "is_refused"),
    [
        (0o644, False, True),
        (0o640, False, True),
        (0o400, False, False),
        (0o440, True, False),
        (0o444, True, True),
    ],
)
def test_a_key_that_others_can_read_is_refused(mode, is_mounted, is_refused, tmp_path, monkeypatch):
    link = link_to(tmp_path)
    (tmp_path / "key").chmod(mode)
    mount = SimpleNamespace(f_flag=os.ST_RDONLY if is_mounted else 0)
    monkeypatch.setattr(os, "statvfs", lambda _: mount)
    if is_refused:
        with pytest.raises(InputError, match=r"chmod 600 .*key"):
            certificates.load(link)
    else:
        assert certificates.load(link).key == BANK[0]


def test_the_old_certificate_is_shown_until_it_expires(tmp_path, monkeypatch):
    key, old = identity_of_0_2("bank", days=(-1, 20))
    link = link_to(tmp_path, key=key, certificate=old)
    (warning,) = certificates.warnings(link)
    assert "fedscreen renew" in warning

    renewed = renew(link)
    assert renewed.aliases > certificates.identify(old).aliases
    assert certificates.load(link).certificate == old
    (warning,) = certificates.warnings(link)
    assert "each partner has installed" in warning

    later = certificates.now() + timedelta(21)
    monkeypatch.setattr(certificates, "now", lambda: later)
    new = certificates.load(link).certificate
    assert new != old and new in renewed.pem and not certificates.warnings(link)
    assert certificates.identify(new).aliases & certificates.identify(old).aliases


def test_a_certificate_can_be_renewed_after_it_has_expired(tmp_path):
    key, old = identity_of_0_2("bank", days=(-9, -1))
    link = link_to(tmp_path, key=key, certificate=old)
    with pytest.raises(InputError, match="fedscreen renew"):
        certificates.load(link)
    assert renew(link).fingerprints == [
        certificates.fingerprint(certificates.load(link).certificate)
    ]


@pytest.mark.parametrize(("days", "count"), [(30, 1), (32, 0)])
def test_a_partners_expiry_is_announced_a_month_ahead(days, count, tmp_path):
    link = link_to(tmp_path, peer_certificate=identity_of_0_2("vendor", days=(-1, days))[1])
    assert len(certificates.warnings(link)) == count


def test_a_former_certificate_is_an_alias_and_is_not_accepted(tmp_path):
    former = certificates.identify(identity_of_0_2("vendor")[1]).fingerprint
    peer = load(tmp_path, peer_certificate=VENDOR[1] + f"formerly {former}\n".encode()).peer
    assert former in peer.aliases and peer.fingerprints == [certificates.fingerprint(VENDOR[1])]
