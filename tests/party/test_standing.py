from datetime import timedelta

from links import identity_of_0_2

from fedscreen.config import loading
from fedscreen.link import certificates
from fedscreen.party import audit, identity, quota, standing
from fedscreen.report.standing import summary

VENDOR = """
[link]
key = "vendor.key"
certificate = "vendor.crt"
listen = "127.0.0.1:7443"

[data]
columns = ["score"]

[[partners]]
name = "First Bank"
certificate = "first.crt"
policy = {{ allow = ["gain"], max_jobs = 2, per = "month", expires = {expires} }}

[[partners]]
name = "Second\\u001b[2J"
certificate = "missing.crt"
"""


def test_each_partner_has_its_own_standing_and_no_file_is_written(tmp_path):
    (key, _, config), _ = identity.create(tmp_path / "vendor")
    config.write_text(VENDOR.format(expires=quota.today() + timedelta(90)))
    _, certificate = identity_of_0_2("first", days=(-1, 10.5))
    (tmp_path / "first.crt").write_bytes(certificate)
    party = loading.load(config, {})
    aliases = certificates.identify(certificate).aliases
    quota.Quota(party.partners[0].policy, aliases, str(key), None).start("job", audit.now())
    files = set(tmp_path.iterdir())

    status = standing.of(party)
    first, second = status.partners
    assert (first.jobs_left, first.approval_days, first.certificate_days) == (1, 90, 10)
    assert status.certificate_days > 1000 and set(tmp_path.iterdir()) == files
    assert not first.faults and "missing.crt" in second.faults[0]
    text = "\n".join(summary(status))
    assert "1 of 2 this month" in text and "first.crt expires on" in text and "\x1b" not in text
