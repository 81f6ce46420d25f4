import pytest

from fedscreen import RefusedError
from fedscreen.config.settings import Link
from fedscreen.party import covers


def test_a_spelling_follows_its_partner_from_one_certificate_to_another(tmp_path):
    link = Link(str(tmp_path / "bank.key"), "bank.crt", "peer.crt", connect="a:1")
    (tmp_path / "bank.covers.json").write_text('{"format":1,"spellings":{"old":"hex"}}')
    covers.hold_to(link, frozenset({"another"}), "base64")
    covers.hold_to(link, frozenset({"old", "new"}), "hex")
    with pytest.raises(RefusedError, match="written in hex"):
        covers.hold_to(link, frozenset({"new"}), "base64")
