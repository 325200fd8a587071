"""A run folder appears whole or not at all, and costs the user nothing that was there."""

import errno
from pathlib import Path

import numpy as np
import pytest

import priorwarp
from priorwarp import OutputError, register
from priorwarp.results import export


def contents(folder):
    return {path.relative_to(folder): path.is_file() and path.read_bytes() for path in folder.rglob("*")}


def test_an_earlier_run_is_replaced_only_when_asked(slices, tmp_path):
    folder = register(*slices, tmp_path / "run").folder
    (folder / "notes.txt").write_text("mine")
    before = contents(tmp_path)
    with pytest.raises(OutputError, match="holds a run"):
        register(*slices, folder)
    assert contents(tmp_path) == before
    run = register(*slices, folder, overwrite=True, transform="displacement")
    assert {path.name for path in folder.iterdir()} == {*run.summary["files"], "notes.txt"}
    assert "velocity.nii.gz" not in run.summary["files"]


@pytest.mark.parametrize("name", [".", "fixed.nii.gz", "fixed.nii.gz/run"])
def test_what_is_not_a_run_is_never_replaced(slices, tmp_path, name):
    before = contents(tmp_path)
    with pytest.raises(OutputError):
        register(*slices, tmp_path / name, overwrite=True)
    assert contents(tmp_path) == before


def test_an_input_is_never_replaced(slices, tmp_path):
    folder = register(*slices, tmp_path / "run").folder
    with pytest.raises(OutputError, match="is an input"):
        register(slices[0], folder / "warped.nii.gz", folder, overwrite=True)


def test_an_empty_folder_is_used(slices, tmp_path, monkeypatch):
    (tmp_path / "empty").mkdir()
    monkeypatch.chdir(tmp_path / "empty")
    assert register(*slices, ".").summary["files"] == sorted(path.name for path in Path().iterdir())


@pytest.mark.parametrize("earlier", [False, True])
@pytest.mark.parametrize(
    ("failure", "seen"),
    [(OSError(errno.ENOSPC, "No space left"), OutputError), (KeyboardInterrupt(), KeyboardInterrupt)],
)
@pytest.mark.parametrize("step", ["write_field", "render"])
def test_a_failure_while_writing_changes_nothing(slices, tmp_path, monkeypatch, earlier, failure, seen, step):
    def fail(*_):
        raise failure

    if earlier:
        register(*slices, tmp_path / "run", likelihood="ssd")
    before = contents(tmp_path)
    monkeypatch.setattr(export, step, fail)
    with pytest.raises(seen):
        register(*slices, tmp_path / "run", overwrite=True)
    assert contents(tmp_path) == before


def test_an_interrupt_while_swapping_restores_the_earlier_run(slices, tmp_path, monkeypatch):
    register(*slices, tmp_path / "run", likelihood="ssd")
    before, rename, calls = contents(tmp_path), Path.rename, iter(range(99))

    def interrupted(source, target):
        if next(calls) == 10:
            raise KeyboardInterrupt
        return rename(source, target)

    monkeypatch.setattr(Path, "rename", interrupted)
    with pytest.raises(KeyboardInterrupt):
        register(*slices, tmp_path / "run", overwrite=True)
    assert contents(tmp_path) == before


def test_a_header_and_its_data_are_replaced_together(tmp_path, monkeypatch):
    priorwarp.write_image(np.zeros((4, 4)), tmp_path / "a.mhd")
    before, rename = contents(tmp_path), Path.rename

    def interrupted(source, target):
        if source.parent.name.startswith(".priorwarp") and target == tmp_path / "a.mhd":
            raise KeyboardInterrupt
        return rename(source, target)

    monkeypatch.setattr(Path, "rename", interrupted)
    with pytest.raises(KeyboardInterrupt):
        priorwarp.write_image(np.ones((5, 5)), tmp_path / "a.mhd", overwrite=True)
    assert contents(tmp_path) == before
