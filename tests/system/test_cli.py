"""Whole commands, as a user runs them. The bank is a process only where that is the point."""

import hashlib
import json
import os
import stat
import subprocess
import sys

import pandas as pd
import pytest
from processes import wait_until

from fedscreen import api, cli
from fedscreen.link import certificates

LOCAL = ("--local-peer", "../vendor/data.csv")
SCREEN = ("screen", "data.csv", "--id", "id", "--out", "out")


@pytest.fixture
def run(pair, monkeypatch, capsys):
    """Run a command in this process, in the bank's folder, for its exit code and its output."""
    monkeypatch.chdir(pair.bank.folder)

    def run(*arguments):
        try:
            cli.run(arguments)
        except SystemExit as stop:
            return stop.code, "".join(capsys.readouterr())
        return 0, "".join(capsys.readouterr())

    return run


def no_result(organisation):
    return not {"result.json", "report.html", "report.xlsx"} & {
        p.name for p in organisation.folder.glob("out/*")
    }


def test_init_writes_three_files_and_overwrites_nothing(run, pair):
    key = pair.bank.folder / "acme.key"
    code, output = run("init", "acme")
    assert code == 0 and certificates.fingerprint(key.with_suffix(".crt").read_bytes()) in output
    assert sys.platform == "win32" or stat.S_IMODE(key.stat().st_mode) == 0o600
    key.unlink()
    code, output = run("init", "acme")
    assert code == 2 and "overwrites nothing" in output and not key.exists()


@pytest.mark.parametrize("how", ["local", "two folders"])
@pytest.mark.thorough
def test_taiwan(how, pair, real_data):
    folder = real_data.resolve() / "taiwan"
    link = ("--local-peer", folder / "vendor.csv") if how == "local" else ("--config", "bank.toml")
    if how != "local":
        pair.configure(path=folder / "vendor.csv", allow='["correlation"]')
        pair.serve()
    flags = ("--id", "id", "--exclude", "default", "--method", "open", "--out", "out")
    assert pair.bank.start("screen", folder / "bank.csv", *flags, *link).finish() == 0
    result, expected = pair.bank.result, json.loads((folder / "expected.json").read_text())
    assert (result["format"], result["job"], result["matched_rows"]) == (1, "screen", 24303)
    assert {f["name"]: f["vif"] for f in result["features"]} == pytest.approx(expected["vif"])
    assert [step["name"] for step in result["steps"]] == [name for name, _ in expected["steps"]]


def test_a_job_between_two_folders(pair):
    pair.serve()
    assert (pair.screen("--label", "y", "--tell-kept"), pair.vendor.finish()) == (0, 0)
    features = pair.bank.result["features"]
    keys = {
        "name",
        "party",
        "kept",
        "reason",
        "vif",
        "vif_local",
        "vif_final",
        "not_assessed",
        "iv",
        "psi",
    }
    assert all(keys <= feature.keys() for feature in features)
    kept = [f["name"] for f in features if f["kept"] and f["party"] == "participant"]
    assert f"Kept by the initiator ({len(kept)}): {', '.join(kept)}" in pair.vendor.output
    assert pair.bank.output.index("Features (2): a, b") < pair.bank.output.index("Connecting")
    ours, theirs = pair.bank.result["traffic"], pair.vendor.audit[-1]["traffic"]
    assert (ours["sent"], ours["received"]) == (theirs["received"], theirs["sent"])
    assert pair.vendor.audit[-1]["peer_fingerprint"] == certificates.fingerprint(
        (pair.bank.folder / "bank.crt").read_bytes()
    )
    for organisation in (pair.bank, pair.vendor):
        organisation.assert_nothing_is_left()


@pytest.mark.thorough
def test_serve_outlives_a_refusal_before_alignment_but_not_one_after(pair):
    pair.configure(allow='["vif"]', more="min_rows = 650")
    pair.serve()
    assert pair.screen("--method", "open") == 3
    wait_until(lambda: "'correlation'" in pair.vendor.output)
    assert "withholds 'correlation'" in pair.bank.output
    assert pair.screen("--keep", "nope") == 2
    data = pd.read_csv(pair.bank.folder / "data.csv")
    data.loc[:99, "id"] += "x"
    data.to_csv(pair.bank.folder / "data.csv", index=False)
    assert (pair.screen(), pair.vendor.finish()) == (3, 3)
    assert "min_rows" in pair.bank.output and "Too few IDs matched" in pair.vendor.output
    assert no_result(pair.bank)


SPOILT = [
    (lambda d: d.rename(columns={"id": "key"}), 2, "no column 'id'"),
    (lambda d: pd.concat([d, d[:2]]), 2, "repeated ID in 2 row(s), such as 'k0' on line 702"),
    (lambda d: d.assign(id="other-" + d["id"]), 3, "No ID matched"),
    (lambda d: d[:99], 3, "has 99, and min_rows asks for 100"),
    (lambda d: d[:250], 3, "size guard"),
]
DEFAULT = [("vendor", SPOILT[0]), ("bank", SPOILT[2])]


@pytest.mark.parametrize(
    ("side", "spoil", "code", "words"),
    [
        pytest.param(side, *case, marks=() if (side, case) in DEFAULT else pytest.mark.thorough)
        for side in ("bank", "vendor")
        for case in SPOILT
    ],
)
def test_bad_input_on_either_side_of_a_rehearsal(side, spoil, code, words, pair):
    path = getattr(pair, side).folder / "data.csv"
    spoil(pd.read_csv(path)).to_csv(path, index=False)
    assert pair.bank.start(*SCREEN, *LOCAL).finish() == code
    assert words in pair.bank.output and no_result(pair.bank)
    pair.bank.assert_nothing_is_left()


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ((), "either --config"),
        ((*LOCAL, "--local-peer", "other.csv"), "one partner"),
        ((*LOCAL, "--bins", "1"), "job.bins"),
        ((*LOCAL, "--bins", "1.5"), "not a valid integer"),
        ((*LOCAL, "--max-vif", "nan"), "job.max_vif"),
        ((*LOCAL, "--max-viff", "3"), "--max-vif"),
        ((*LOCAL, "--holdout", "0.2"), "No such option"),
        ((*LOCAL, "--match", "none"), "'hidden', 'cover', 'shared'"),
        ((*LOCAL, "--max-correlation", "0.8"), "--method open"),
        ((*LOCAL, "--special=x"), "takes numbers"),
        ((*LOCAL, "--exclude", "nope"), "no column 'nope'"),
        (("--local-peer", "absent.csv"), "absent.csv"),
        (("--config", "data.csv"), "not valid TOML"),
    ],
)
def test_bad_settings(flags, words, run):
    code, output = run(*SCREEN, *flags)
    assert code == 2 and words in output


def test_an_id_with_no_name_goes_by_its_position(run):
    code, output = run("screen", "data.csv", "--id", "", "--out", "out", *LOCAL)
    assert code == 2 and "--id '#1'" in output


@pytest.mark.parametrize(
    ("flags", "name", "value"),
    [
        (("--keep", 'a, "b,c"', "--keep", "d"), "keep", ["a", "b,c", "d"]),
        (("--columns", "all"), "columns", "all"),
        (("--special=-999,late=98",), "special", [-999, "late=98"]),
        (("--sizes", "1,ALL"), "sizes", [1, "all"]),
        (("--period", "Week"), "period", "week"),
        (("--bad", "01"), "bad", "01"),
        (("--exact",), "exact", True),
        ((), "exact", None),
        ((), "max_vif", None),
    ],
)
def test_what_a_flag_hands_to_python(flags, name, value):
    context = cli.evaluate.make_context("evaluate", ["data.csv", "--out", "out", *flags])
    assert context.params[name] == value


def test_an_interruption_exits_with_130(run, monkeypatch):
    def interrupt(log):
        raise KeyboardInterrupt

    monkeypatch.setattr(api, "audit", interrupt)
    code, output = run("audit", "log.jsonl")
    assert code == 130 and "Interrupted" in output


def test_the_settings_that_init_writes_forbid_regression(run, pair):
    assert run("init", "acme")[0] == 0
    settings = (pair.bank.folder / "acme.toml").read_text()
    assert "lawfully pool their rows" in settings
    (pair.bank.folder / "acme.toml").write_text(settings.replace("# connect", "connect"))
    code, output = run(*SCREEN, "--config", "acme.toml", "--method", "regression")
    assert code == 3 and "'regression' under never" in output and "Connecting" not in output


def test_a_participant_must_list_its_columns(run, pair):
    pair.vendor.configure(f'listen = "127.0.0.1:{pair.port}"', '[data]\npath = "data.csv"')
    code, output = run("serve", "../vendor/vendor.toml")
    assert code == 2 and "Set columns" in output


def test_a_local_peer_may_be_a_toml_without_a_link(run, pair):
    (pair.vendor.folder / "vendor.toml").write_text(
        '[data]\npath = "data.csv"\nid = "id"\ncolumns = ["c"]\n[policy]\nallow = ["vif"]'
    )
    command = (*SCREEN, "--local-peer", "../vendor/vendor.toml")
    assert run(*command, "--method", "open")[0] == 3
    assert run(*command)[0] == 0
    assert [f["name"] for f in pair.bank.result["features"]] == ["a", "b", "y", "c"]
    assert [entry["outcome"] for entry in pair.vendor.audit] == [
        "refused",
        "asked",
        "started",
        "disclosing",
        "done",
    ]


def test_a_local_peer_leaves_out_the_label_and_time(run, pair):
    data = pd.read_csv(pair.bank.folder / "data.csv").rename(columns={"id": "key"})
    data.to_csv(pair.vendor.folder / "data.csv", index=False)
    assert run(*SCREEN, *LOCAL, "--peer-id", "key", "--label", "y", "--time", "day")[0] == 0
    assert [f["name"] for f in pair.bank.result["features"]] == ["a", "b", "a", "b"]


def test_an_unwritable_out_is_found_before_connecting(run, pair):
    (pair.bank.folder / "out").write_text("a file")
    code, output = run(*SCREEN, "--config", "bank.toml")
    assert code == 2 and "Cannot write" in output and "Connecting" not in output


@pytest.mark.skipif(sys.platform == "win32", reason="needs setrlimit")
@pytest.mark.thorough
def test_a_full_scratch_disk_is_named(pair):
    capped = "import resource as r; r.setrlimit(r.RLIMIT_FSIZE, (9000, 9000))\n"
    capped += "from fedscreen import cli; cli.main()"
    assert pair.bank.start(*SCREEN, *LOCAL, program=("-c", capped)).finish() == 2
    assert "disk space" in pair.bank.output
    pair.bank.assert_nothing_is_left()


@pytest.mark.skipif(sys.platform == "win32", reason="needs a pseudo-terminal")
def test_progress_bars_and_the_table_on_a_terminal(pair):
    spawn = (
        "import pty, sys; sys.exit(pty.spawn([sys.executable, '-m', 'fedscreen', *sys.argv[1:]]))"
    )
    assert (
        pair.bank.start(
            *SCREEN, *LOCAL, program=("-c", spawn), TERM="xterm", COLUMNS="100"
        ).finish()
        == 0
    )
    assert "Aligning IDs" in pair.bank.output and "━" in pair.bank.output
    assert "Joint VIF" in pair.bank.output


@pytest.mark.parametrize("kind", ["csv", "parquet"])
@pytest.mark.thorough
def test_each_job_sees_the_current_data_and_logs_its_hash(kind, pair):
    folder, data = pair.vendor.folder, pd.read_csv(pair.vendor.folder / "data.csv")[["id", "c"]]

    def publish(frame):
        getattr(frame, f"to_{kind}")(folder / "next", index=False)
        return hashlib.sha256((folder / "next").replace(folder / "live").read_bytes()).hexdigest()

    hashes, ivs = [publish(data)], []
    pair.configure(path="live")
    pair.serve("--jobs", "3")
    for later in (data[::-1], data.assign(c=data["c"].to_numpy()[::-1]), None):
        assert pair.screen("--label", "y") == 0
        ivs.append(pair.bank.result["features"][-1]["iv"])
        if later is not None:
            (folder / "live").unlink()
            assert pair.screen("--label", "y") in (2, 4)
            hashes.append(publish(later))
    assert pair.vendor.finish() == 0
    assert min(ivs[:2]) > 0.5 > 0.2 > ivs[2]
    assert [e["input_sha256"] for e in pair.vendor.audit if e["outcome"] == "done"] == hashes


@pytest.mark.thorough
def test_a_local_peer_takes_the_reading_options_that_it_needs(pair):
    for side in (pair.bank, pair.vendor):
        lines = (side.folder / "data.csv").read_text().replace(",", " ").splitlines()
        if side is pair.bank:
            lines.insert(5, "a remark")
        (side.folder / "data.csv").write_text("\n".join(lines))
    flags = (*SCREEN, *LOCAL, "--separator", " ", "--skip-lines", "6")
    assert pair.bank.start(*flags, "--special", "c=0.5,b=0.5").finish() == 0
    assert pair.bank.result["matched_rows"] == 700
    assert pair.bank.start(*flags, "--special", "nobody=1").finish() == 2
    assert "no column 'nobody'" in pair.bank.output


@pytest.mark.parametrize(
    "output",
    ["ascii", *(pytest.param(n, marks=pytest.mark.thorough) for n in ("cp1252", "closed"))],
)
def test_the_output_never_ends_the_job(output, pair):
    path = pair.bank.folder / "data.csv"
    path.write_text(path.read_text().replace(",b,", ",月收入,", 1), "utf-8")
    with subprocess.Popen(
        [sys.executable, "-m", "fedscreen", *SCREEN, *LOCAL],
        cwd=pair.bank.folder,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        env=os.environ | {"PYTHONIOENCODING": output.replace("closed", "utf-8")},
    ) as process:
        printed = process.stdout.close() if output == "closed" else process.stdout.read()
        assert process.wait(120) == 0
    assert pair.bank.result["features"][1]["name"] == "月收入"
    assert output == "closed" or b"\\u6708" in printed


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such names")
@pytest.mark.thorough
def test_file_names_that_are_not_utf_8_or_begin_like_a_note(pair):
    bank, name = pair.bank, os.fsdecode("客户".encode("gbk"))
    (bank.folder / "data.csv").rename(bank.folder / f"{name}.csv")
    peer = (pair.vendor.folder / "data.csv").rename(bank.folder / f"Matched {name}.csv")
    flags = ("--id", "id", "--local-peer", peer.name, "--out", name)
    assert bank.start("screen", f"{name}.csv", *flags).finish() == 0, bank.output
    assert "Peer: Matched \\xbf" in bank.output and (bank.folder / name / "report.html").exists()


def test_numpy_loads_only_after_the_command_has_set_its_threads():
    script = "import sys, fedscreen.cli; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert "fedscreen.api" in loaded
    assert "numpy" not in loaded
