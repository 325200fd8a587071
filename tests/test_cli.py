"""The commands."""

import contextlib
import json
import os
import subprocess
import sys

import nibabel
import numpy as np
import pytest

import priorwarp


def test_register_run_and_apply(cli, slices, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    first = cli(
        "register", *slices, "-o", "first", "--likelihood", "ssd", "--threads", 1, "--set", "likelihood.noise=3"
    )
    assert first.exit_code == 0
    assert first.stdout.splitlines()[-1] == f"Report: {os.path.join('first', 'report.html')}"  # noqa: PTH118
    assert "Aligning: " in first.stderr
    assert "\x1b" not in first.stderr
    assert "weight: 1.0, noise: 3.0}" in (tmp_path / "first" / "experiment.yaml").read_text()

    assert not cli("--quiet", "run", "first/experiment.yaml").stderr
    assert cli("apply", "experiment-run", slices[1], "--to", "fixed", "-o", "warped.nii.gz").exit_code == 0
    assert (tmp_path / "warped.nii.gz").read_bytes() == (tmp_path / "first" / "warped.nii.gz").read_bytes()


def test_the_demo_ends_with_its_errors_and_its_report(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "priorwarp-demo").mkdir()
    verdict, errors, report = cli("demo").stdout.splitlines()
    assert verdict == "Verdict: good"
    assert "mm before" in errors
    assert report.startswith("Report: priorwarp-demo-2")
    assert (tmp_path / report.removeprefix("Report: ")).is_file()


def test_plugins(cli):
    found = json.loads(cli("plugins", "--json").stdout)
    assert list(found) == ["kernels", "priors", "likelihoods", "proposals", "samplers", "transforms", "backends"]
    assert "landmarks, mi, ncc" in cli("plugins").stdout


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--likelihood", "nc"], "Did you mean 'ncc'"),
        (["--backend", "gpu"], "one of cpu"),
        (["--fixed-mask", "x"], "no file"),
    ],
)
def test_bad_input_gets_a_message_and_a_failing_exit(cli, slices, tmp_path, options, message):
    result = cli("register", *slices, "-o", tmp_path / "run", *options)
    assert result.exit_code == 1
    assert message in result.stderr
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize("command", ["--help", "plugins"])
def test_listing_imports_nothing_heavy(command):
    done = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "priorwarp", command], capture_output=True, text=True
    )
    imported = {line.split("|")[-1].strip() for line in done.stderr.splitlines()}
    assert "click" in imported
    assert not imported & {"numpy", "numba", "pydantic", "yaml"}


@pytest.mark.skipif(sys.platform == "win32", reason="needs a pseudo-terminal")
def test_a_terminal_gets_bars(slices, tmp_path):
    reader, terminal = os.openpty()
    command = [sys.executable, "-m", "priorwarp", "register", *slices, "-o", tmp_path / "run"]
    with subprocess.Popen(command, stderr=terminal, env=os.environ | {"TERM": "xterm", "PYTHONUTF8": "1"}):
        os.close(terminal)
        shown = b""
        with contextlib.suppress(OSError):
            while chunk := os.read(reader, 4096):
                shown += chunk
    os.close(reader)
    assert "━" in shown.decode()


def test_a_volume_of_a_series_is_registered(cli, slices, tmp_path):
    moving = priorwarp.read_image(slices[1])
    data = np.stack([moving.data[::-1], moving.data], axis=-1).reshape(40, 44, 1, 2)
    priorwarp.write_image(series := priorwarp.Series(data, moving.affine), tmp_path / "series.nii")
    words = "register", slices[0], tmp_path / "series.nii", "-o", tmp_path / "run", "--set", "prior=none"
    assert "--set moving_volume=0" in cli(*words).stderr
    assert "has 2 volume(s)" in cli(*words, "--set", "moving_volume=2").stderr
    assert cli(*words, "--set", "moving_volume=1").exit_code == 0
    held = nibabel.Nifti1Image(series.data, series.affine)
    priorwarp.register(slices[0], held, tmp_path / "held", prior="none", moving_volume=1)
    for run in (priorwarp.Run.open(tmp_path / "run"), priorwarp.run(tmp_path / "held" / "experiment.yaml")):
        np.testing.assert_allclose(run.to_moving([[0, 0, 0]]), [[2, -1, 0]], atol=0.1)
    assert (
        "exactly one of" in cli("apply", tmp_path / "run", slices[1], "--field", "--to", "fixed", "-o", "f.nii").stderr
    )
