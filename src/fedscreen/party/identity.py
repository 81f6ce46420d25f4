"""`init` writes a key, a certificate and settings to start from; `renew` adds a certificate."""

import os
import re
import textwrap
from pathlib import Path
from typing import get_args

from fedscreen.config.limits import DEVIATION
from fedscreen.config.settings import Link, Output
from fedscreen.errors import GIVES_ROWS_AWAY, POOLING_ONLY, InputError
from fedscreen.link import certificates
from fedscreen.link.certificates import Identity
from fedscreen.privacy.disclosure import LEARNT, MATCH_OUTPUT
from fedscreen.privacy.promise import Promise
from fedscreen.store import durable

_PUBLIC = 0o644
_TEMPLATE = """\
# Settings for {name}. Relative paths start from this file's folder.
format = 1
audit_log = "{name}.audit.jsonl"

[link]
key = "{name}.key"  # never leaves this machine
certificate = "{name}.crt"  # hand this to the other side
peer_certificate = "peer.crt"  # the other side's; compare fingerprints by phone
# peer_name = "Acme"  # for the reports
# Set exactly one of these two. Either role may listen.
# listen = "0.0.0.0:7443"
# connect = "partner.example.com:7443"

[data]
# The participant (fedscreen serve) needs these; the initiator can give them as flags.
# path = "data.csv"
# id = ["phone"]
# columns = ["score", "loans_3m"]  # or "all"
# time = "date"  # for stability by period
# special = [-999]
# bundles = {{ basic = ["score"] }}  # packages, whose gains evaluate measures too

[policy]
# What an initiator may learn from this side, as participant. Nothing, unless listed:
{outputs}
allow = []
min_rows = 100
{promise}
# noise = 3  # the deviation on each count; it can only be raised
# finest_period = "month"  # in screen and in stability
# max_ids = 1000000  # how many IDs one job may test
# max_bins = 30  # of values or levels, for one feature
# With expires or max_jobs, serve keeps running, and refuses what they forbid:
# expires = 2030-12-31
# max_jobs = 2
# per = "month"

# What a participant learns of this side's people, under each kind of match:
{matches}
# What this side's own analysts may never do, as initiator, whatever their flags. Also
# "cover", "tell-kept" and "entering-list". The exact methods need "shared".
never = ["regression", "shared"]

# To serve several partners, remove peer_certificate and give each a table:
# [[partners]]
# name = "First Bank"
# certificate = "first-bank.crt"
# columns = ["score"]  # by default those under [data]
# policy = {{ allow = ["gain", "bin-counts"], max_jobs = 2 }}  # the rest is as in [policy]
"""


def create(stem: Path) -> tuple[list[Path], str]:
    """Write STEM.key, STEM.crt and STEM.toml. Returns them, and the certificate's fingerprint."""
    if not re.fullmatch(r"\w[\w .-]*", stem.name):
        raise InputError(f"{stem.name!r} cannot name files. Use letters, digits, '-' and '_'.")
    key, certificate = certificates.generate(stem.name)
    contents = {".key": key, ".crt": certificate, ".toml": _settings(stem.name).encode()}
    paths = [stem.with_name(stem.name + suffix) for suffix in contents]
    for path in filter(os.path.lexists, paths):
        raise InputError(
            f"{path} already exists, and init overwrites nothing. Choose another name, or for a "
            "new certificate run `fedscreen renew`."
        )
    for path, content in zip(paths, contents.values(), strict=True):
        durable.write(path, content, _PUBLIC if content is certificate else durable.PRIVATE)
    return paths, certificates.fingerprint(certificate)


def renew(link: Link) -> Identity:
    """The key stays, and with it all that either side has recorded of the other."""
    ours = certificates.renewed(link)
    path = Path(link.certificate).resolve()
    durable.write(path, ours.pem)
    path.chmod(_PUBLIC)  # whatever the umask, since `serve` may run as another user
    return ours


def _settings(name: str) -> str:
    outputs = {output: _entry(output, LEARNT[output].initiator) for output in get_args(Output)}
    safe = [entry for output, entry in outputs.items() if output not in GIVES_ROWS_AWAY]
    unsafe = [entry for output, entry in outputs.items() if output in GIVES_ROWS_AWAY]
    matches = [_entry(kind, LEARNT[output].participant) for kind, output in MATCH_OUTPUT.items()]
    weakest = Promise(DEVIATION, tables=2, aucs=2).text
    return _TEMPLATE.format(
        name=name,
        outputs="\n".join([*safe, _comment(POOLING_ONLY), *unsafe]),
        promise=_comment(f"This side adds noise to every count. {weakest}"),
        matches="\n".join(matches),
    )


def _entry(name: str, text: str) -> str:
    return _comment(text, start=f'#   "{name}"'.ljust(19))  # room for the longest name


def _comment(text: str, start: str = "# ") -> str:
    return textwrap.fill(text, 96, initial_indent=start, subsequent_indent="#".ljust(len(start)))
