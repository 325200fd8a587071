"""Whatever files and landmarks are called, they are text in the report."""

import html
import os
import sys

import pytest

import priorwarp


def test_each_landmark_is_listed_as_text(slices, tmp_path):
    marks = priorwarp.Points([[0, 0, 0], [9, 5, 0]], ("<img src=x>", "{{ 7 * 7 }} & é"))
    run = priorwarp.register(*slices, tmp_path / "run", fixed_landmarks=marks, moving_landmarks=marks)
    page = run.report.read_text(encoding="utf-8")
    assert "<img src=x>" not in page
    for label, miss in zip(marks.labels, run.summary["landmarks"]["after_mm"], strict=True):
        assert f"{html.escape(label)}: {miss:.3g}<" in page


@pytest.mark.skipif(sys.platform != "linux", reason="Other systems refuse such names.")
def test_a_name_in_latin_1_costs_no_result(slices, tmp_path):
    path = slices[0].rename(tmp_path / os.fsdecode(b"t\xeate.nii.gz"))
    run = priorwarp.register(path, slices[1], tmp_path / "run", prior=None)
    assert r"t\udceate.nii.gz" in run.report.read_text(encoding="utf-8")
    assert priorwarp.load_experiment(run.folder / "experiment.yaml").fixed == path


def test_a_path_typed_on_windows_or_macos_is_found(tmp_path):
    (tmp_path / "scans").mkdir()
    (scan := tmp_path / "scans" / "t\u00eate.nii").touch()
    (tmp_path / "a.yaml").write_text("fixed: scans\\t\u00eate.nii\nmoving: scans/te\u0302te.nii", encoding="utf-8")
    experiment = priorwarp.load_experiment(tmp_path / "a.yaml")
    assert experiment.fixed.samefile(scan) and experiment.moving.samefile(scan)
