import json
import os
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


def run(*command, cwd):
    clean = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    done = subprocess.run(
        list(map(str, command)), cwd=cwd, env=clean, capture_output=True, text=True, timeout=600, check=False
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_installed_package_analyses_a_study_outside_the_checkout(source, study, tmp_path):
    if source == "wheel":
        run(sys.executable, "-m", "build", "--wheel", "--outdir", tmp_path, ROOT, cwd=tmp_path)
    package = next(tmp_path.glob("*.whl")) if source == "wheel" else f"git+{ROOT.as_uri()}"
    venv.create(tmp_path / "venv")
    python = tmp_path / "venv/bin/python"
    run(sys.executable, "-m", "pip", "--python", python, "install", "--no-deps", "--quiet", package, cwd=tmp_path)
    # The dependencies are borrowed. A path added this way does not bring in the checkout's editable install.
    (next((tmp_path / "venv/lib").glob("*/site-packages")) / "borrowed.pth").write_text(sysconfig.get_path("purelib"))

    opened = "import node.site as s, node.config as c; s.Site.open(c.Config()); print(s.__file__)"
    assert str(tmp_path) in run(python, "-c", opened, cwd=tmp_path)
    run(python, "-m", "workers", "analyse", study[0], "--out", "out", cwd=tmp_path)
    assert json.loads(next(tmp_path.glob("out/*/result.json")).read_text())["bac"] == "present"


def test_the_demo(tmp_path):
    printed = run(sys.executable, "-m", "workers", "demo", cwd=tmp_path)
    assert "BAC present" in printed
    assert len(list(tmp_path.glob("demo/*.png"))) == 3


def test_the_node_and_the_delivering_worker_load_no_torch(tmp_path):
    code = "import sys, node.service.serving, workers.worker; print('torch' in sys.modules)"
    assert run(sys.executable, "-c", code, cwd=tmp_path) == "False\n"
