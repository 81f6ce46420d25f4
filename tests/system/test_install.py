"""The package outside its checkout, and the tutorial's own commands."""

import os
import re
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest
from processes import free_port

pytestmark = pytest.mark.thorough
ROOT = Path(__file__).parents[2]


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_it_installs_and_runs_elsewhere(source, tmp_path):
    def pip(*arguments):
        offline = ("--no-deps", "--no-index", "--no-build-isolation")
        subprocess.run([sys.executable, "-m", "pip", "-q", *arguments, *offline], check=True)

    if source == "wheel":
        pip("wheel", ROOT, "-w", tmp_path)
        (package,) = tmp_path.glob("*.whl")
    elif (ROOT / ".git").exists() and shutil.which("git"):
        package = f"git+{ROOT.as_uri()}"
    else:
        pytest.skip("not a git checkout")
    pip("install", package, "--target", tmp_path / "site")
    script = "import fedscreen.cli as c; print(c.__file__); c.main()"
    output = subprocess.check_output(
        [sys.executable, "-c", script, "demo"],
        cwd=tmp_path,
        env=os.environ | {"PYTHONPATH": str(tmp_path / "site")},
        text=True,
    )
    assert output.startswith(str(tmp_path / "site"))
    assert {path.parent.name for path in tmp_path.glob("demo/*/report.html")} == {
        "evaluate",
        "screen",
        "stability",
    }


@pytest.mark.skipif(
    not shutil.which("bash"), reason="the tutorial's commands are for a POSIX shell"
)
def test_the_tutorial(tmp_path):
    page = (ROOT / "docs" / "tutorial.md").read_text("utf-8").replace("7443", str(free_port()))
    blocks = re.findall(r"```(sh|python|text)\n(.*?)```", page, re.DOTALL)
    steps = [
        code if kind == "sh" else f"python - <<'END'\n{code}END"
        for kind, code in blocks
        if kind != "text"
    ]
    script = "\n".join(["trap 'kill $(jobs -p) 2>/dev/null || true' EXIT", *steps])
    path = os.pathsep.join([sysconfig.get_path("scripts"), os.environ["PATH"]])
    output = subprocess.check_output(
        ["bash", "-ec", script], cwd=tmp_path, env=os.environ | {"PATH": path}, text=True
    )
    shown = "".join(code for kind, code in blocks if kind == "text")
    promised = [line.removeprefix("... ").removesuffix(" ...") for line in shown.splitlines()]
    assert len(promised) > 5
    assert [line for line in promised if line not in output] == []
    minute = page.rpartition("\n> ")[2]
    figure = re.compile(r"\d+\.\d+")
    assert figure.sub("", output).endswith(figure.sub("", minute))
