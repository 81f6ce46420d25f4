import inspect
import os
import re
from pathlib import Path

import numpy as np
import pytest

import fedscreen
from fedscreen import InputError, Result, cli
from fedscreen.config import loading, settings

REFERENCE = Path(__file__).parents[2] / "docs" / "reference.md"
COMMANDS = ("evaluate", "screen", "stability", "baseline", "select", "compare", "serve")


def table(is_for_reading):
    """In Markdown, each setting once."""
    declared = {s.name: s for command in COMMANDS for s in loading.of_command(command)}
    lines = ["| Flag | TOML section | Commands | Meaning |", "|---|---|---|---|"]
    for setting in sorted(declared.values(), key=lambda setting: setting.name):
        if setting.option.is_for_reading == is_for_reading:
            flag = f"{setting.flag} {setting.metavar}".strip().replace("|", "\\|")
            commands = ", ".join(c for c in COMMANDS if c in setting.option.commands)
            commands = commands.replace("evaluate, screen, stability, baseline", "any reader")
            meaning = re.sub(r"--(method|match) \w+|--[a-z-]+", r"`\g<0>`", setting.help("screen"))
            lines.append(f"| `{flag}` | `{setting.section}` | {commands} | {meaning} |")
    return "\n".join(lines) + "\n"


def test_the_reference_page_has_every_setting_as_it_is_declared():
    """FEDSCREEN_REWRITE=1 rewrites its two tables."""
    page = REFERENCE.read_text("utf-8")
    before, between, after = re.split(r"(?m)^\| Flag \| TOML section .*\n(?:\|.*\n)*", page)
    declared = before + table(False) + between + table(True) + after
    if os.environ.get("FEDSCREEN_REWRITE"):
        REFERENCE.write_text(declared, "utf-8")
    assert REFERENCE.read_text("utf-8") == declared


@pytest.mark.parametrize("command", ["evaluate", "screen", "stability", "baseline", "select"])
def test_every_flag_is_a_python_keyword_that_help_explains(command):
    function = getattr(fedscreen, command)
    flags = {parameter.name for parameter in cli.commands.commands[command].params}
    assert "bins" in flags and flags <= inspect.signature(function).parameters.keys()
    assert "bins=N: The most bins of values." in function.__doc__


def test_help_gives_a_default_except_where_it_is_the_results():
    assert "The highest VIF to keep. Default: 5." in fedscreen.screen.__doc__
    assert "The highest VIF to keep.\n" in Result.select.__doc__


@pytest.mark.parametrize(
    ("function", "name"),
    [
        ("screen", "score"),
        ("screen", "holdout"),
        ("screen", "history"),
        ("evaluate", "ridge"),
        ("stability", "max_vif"),
        ("baseline", "exact"),
        ("select", "label"),
        ("select", "threads"),
    ],
)
def test_a_keyword_of_another_job_is_refused(function, name):
    with pytest.raises(InputError, match=f"`{function}` does not take {name}, which is for"):
        getattr(fedscreen, function)("a.csv", **{name: "x"})


@pytest.mark.parametrize("name", ["max_viff", "allow", "noise", "key", "job", "format"])
def test_no_keyword_is_misspelt_or_sets_the_policy_or_the_link(name):
    with pytest.raises(InputError, match=f"no setting named '{name}'"):
        fedscreen.screen("a.csv", **{name: 1})


@pytest.mark.parametrize("keywords", [{"id": "x", "label": "y"}, {"threads": 1}, {"score": None}])
def test_stability_takes_what_describes_any_sample_or_machine(keywords):
    with pytest.raises(InputError, match="either --config"):  # the check that comes next
        fedscreen.stability("a.csv", **keywords)


def test_options_win_over_the_toml_whose_paths_start_from_its_folder(tmp_path):
    (tmp_path / "bank.toml").write_text(
        '[data]\npath = "a.csv"\ntime = "b.csv"\n[job]\nmax_vif = 2\nbins = 4\nhistory = "h.json"'
    )
    party = loading.load(tmp_path / "bank.toml", {"max_vif": 100, "bins": None, "cuts": "c.json"})
    assert (party.job.max_vif, party.job.bins) == (100, 4)
    paths = [party.data.path, party.job.history, party.audit_log]
    assert paths == [str(tmp_path / name) for name in ("a.csv", "h.json", "bank.audit.jsonl")]
    assert (party.data.time, party.data.cuts) == ("b.csv", "c.json")


@pytest.mark.parametrize(
    ("name", "given", "loaded"),
    [
        ("id", "phone", ("phone",)),
        ("columns", "all", "all"),
        ("exclude", "all", ("all",)),
        ("special", np.array([-999]), (-999,)),
        ("cuts", Path("cuts.json"), "cuts.json"),
    ],
)
def test_one_value_stands_for_a_list_and_an_array_or_a_path_is_made_plain(name, given, loaded):
    assert getattr(loading.load(None, {name: given}).data, name) == loaded


@pytest.mark.parametrize(
    ("toml", "words"),
    [
        ("[policy]\nmin_row = 5", "`min_row`"),
        ("[job]\nlabel = 'y'", "`label`"),
        ("[policy]\nper = 'month'", "per applies only to max_jobs"),
        ("[job]\nmethod = 'open'\nmatch = 'hidden'", "only with --match shared"),
        ("[job]\nholdout = 0.2\nholdout_from = '2024'", "only one of"),
        ("[data]\nspecial = [1, 1]", "finite and distinct"),
        ("[data]\nid_hash = 'crc'", "not in the right form"),
        ("[job]\napproval = 70", "a number under 1.0. --approval: The share .* such as 0.7"),
        ("[policy]\nmin_rows = 'a'", "Expected a whole number, got text. See the reference"),
    ],
)
def test_a_bad_toml_is_named(toml, words, tmp_path):
    (tmp_path / "bank.toml").write_text(toml)
    with pytest.raises(InputError, match=words):
        loading.load(tmp_path / "bank.toml", {})


LINK = '[link]\nkey = "v.key"\ncertificate = "v.crt"\nlisten = "127.0.0.1:1"\n'
PARTNERS = """
[[partners]]
name = "First"
certificate = "first.crt"
columns = "b"
policy = { allow = ["gain"], max_jobs = 2 }
[[partners]]
name = "Second"
certificate = "second.crt"
"""


def test_a_partner_takes_from_the_shared_settings_whatever_it_does_not_set(tmp_path):
    shared = '[data]\ncolumns = ["a"]\n[policy]\nallow = ["vif"]\nnoise = 9\n'
    (tmp_path / "v.toml").write_text(LINK + shared + PARTNERS)
    first, second = loading.load_participant(tmp_path / "v.toml", {}).for_each_partner()
    assert first.policy == settings.Policy(allow=("gain",), max_jobs=2, noise=9)
    assert second.policy == settings.Policy(allow=("vif",), noise=9)
    assert (first.data.columns, second.data.columns) == (("b",), ("a",))
    assert first.link.peer_certificate == str(tmp_path / "first.crt")
    assert first.link.peer_name == "First"
    assert "second" not in repr(first).lower()


@pytest.mark.parametrize(
    ("toml", "words"),
    [
        (LINK, "either peer_certificate"),
        (f'{LINK}peer_certificate = "a.crt"{PARTNERS}', "either peer_certificate"),
        (LINK + PARTNERS.replace("Second", "First"), "the same name"),
        (LINK.replace("listen", "connect") + PARTNERS, "with several set listen"),
        (f"{LINK}{PARTNERS}policy = 3", r"partners\[1\].policy"),
        (LINK + PARTNERS, "must list the features on offer"),
    ],
    ids=range(6),
)
def test_bad_partners_are_named(toml, words, tmp_path):
    (tmp_path / "v.toml").write_text(toml)
    with pytest.raises(InputError, match=words):
        loading.load_participant(tmp_path / "v.toml", {})


@pytest.mark.parametrize(
    ("url", "loaded"),
    [
        ("postgresql://me@db/loans", "postgresql://me@db/loans"),
        ("sqlite:////srv/a.db", "sqlite:////srv/a.db"),
        ("sqlite:///a.db", "sqlite:///{}/a.db"),
    ],
)
def test_a_url_is_no_path_but_sqlite_starts_from_the_tomls_folder(url, loaded, tmp_path):
    (tmp_path / "v.toml").write_text(f'[data]\npath = "{url}"\nquery = "SELECT 1"')
    assert loading.load(tmp_path / "v.toml", {}).data.path == loaded.format(tmp_path)


@pytest.mark.parametrize(
    "given", [['id=a, "b,c"', "all=d"], {"id": np.array(["a", "b,c"]), "all": "d"}]
)
def test_bundles_are_entries_or_a_table(given):
    assert loading.load(None, {"bundle": given}).job.bundle == {"id": ("a", "b,c"), "all": ("d",)}


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"bundle": "a,b"}, "takes NAME=A,B"),
        ({"bundle": "x="}, "'x' has no features"),
        ({"bundle": ["x=a", "x=b"]}, "Two bundles are named 'x'"),
        ({"bundles": {"x": ["a", "b"], "y": ["b", "a"]}}, "'x' and 'y' have the same features"),
        ({"bundle": [f"{n}={n}" for n in range(13)]}, "job.bundle.* 12"),
        ({"approval": 70}, "job.approval"),
        ({"loss": float("nan")}, "job.loss"),
    ],
)
def test_a_bad_bundle_or_amount_is_named(options, words):
    with pytest.raises(InputError, match=words):
        loading.load(None, options)
