"""A model's measures against brute force, and the commands that report them."""

import csv
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import cohorts
import priorwarp
from priorwarp import OutputError, augment_model, build_model, measure_model, report_model

GAUSSIAN = {"type": "gaussian", "length_scale": 25}


def errors(row, mean, covariance, rank):
    """RMS distances over 60 points to the projections on 0 to `rank` of a covariance's modes."""
    values, vectors = np.linalg.eigh(covariance)
    modes = vectors[:, values > 1e-6 * values[-1]][:, ::-1]
    return [
        np.linalg.norm(row - mean - modes[:, :k] @ (modes[:, :k].T @ (row - mean))) / 60**0.5 for k in range(rank + 1)
    ]


@pytest.mark.parametrize(("rank", "kernel_rank"), [(None, 0), (3, 0), (None, 12)])
def test_generalisation_leaves_each_subject_out(rank, kernel_rank):
    rows = cohorts.rows(shapes := cohorts.shapes())
    model = plain = build_model(shapes, alignment="none", rank=rank)
    if kernel_rank:
        model = augment_model(plain, GAUSSIAN, rank=kernel_rank)
    added = cohorts.covariance(model) - cohorts.covariance(plain)
    others = [np.delete(rows, i, 0) for i in range(len(rows))]
    expected = [errors(row, o.mean(0), np.cov(o.T) + added, model.rank) for row, o in zip(rows, others, strict=True)]
    found = measure_model(model, shapes[::-1])
    assert found.are_own
    np.testing.assert_allclose(found.errors[::-1], expected, atol=1e-3)
    variances = np.linalg.eigvalsh(np.cov(rows.T) + added)[::-1]
    np.testing.assert_allclose(found.compactness[1:], variances.cumsum()[: model.rank] / variances.sum(), atol=1e-5)


@pytest.mark.parametrize("alignment", ["rigid", "similarity"])
def test_aligned_subjects_are_known_again_after_saving(alignment, tmp_path):
    shapes = [shape.points + 100 * number for number, shape in enumerate(cohorts.shapes(), 5)]
    build_model(shapes, tmp_path / "model.h5", alignment=alignment)
    found = measure_model(tmp_path / "model.h5", shapes)
    assert found.are_own
    assert found.residuals.max() < 1e-3 < 0.5 < found.generalisation.min()


def test_subjects_that_cannot_be_left_out_give_no_generalisation():
    shapes = cohorts.shapes()
    assert measure_model(build_model(shapes[:2]), shapes[:2]).generalisation is None
    assert measure_model(augment_model(build_model(shapes, rank=3), GAUSSIAN), shapes).generalisation is None


def test_a_test_set_that_built_the_model_is_warned_of(caplog):
    model = build_model(shapes := cohorts.shapes())
    measure_model(model, cohorts.shapes(3, first=20))
    assert not caplog.text
    assert not measure_model(model, shapes[1:]).are_own
    assert "may have been built from it" in caplog.text


def test_a_test_set_and_specificity_match_brute_force(rng):
    model, rows = build_model(cohorts.shapes(), alignment="none"), cohorts.rows(new := cohorts.shapes(5, first=20))
    found, mean = measure_model(model, new), cohorts.rows([model.mean()])[0]
    assert not found.are_own
    expected = np.array([errors(row, mean, cohorts.covariance(model), model.rank) for row in rows])
    np.testing.assert_allclose(found.errors, expected, atol=1e-4)
    np.testing.assert_allclose(found.residuals, expected[:, -1], atol=1e-4)
    np.testing.assert_allclose(found.coefficients, [model.coefficients(shape) for shape in new], atol=1e-5)
    for k in (0, 2, model.rank):
        draws = cohorts.rows([model.instance(rng.normal(size=k)) for _ in range(2000)])
        nearest = np.linalg.norm(draws[:, None] - rows, axis=2).min(axis=1) / 60**0.5
        assert found.specificity[k] == pytest.approx(nearest.mean(), rel=0.02)


def test_the_commands_build_augment_and_report(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = ["=1+1.ply", "a&b.ply", "c.ply", "d.ply"]
    for shape, name in zip(cohorts.shapes(4), names, strict=True):
        priorwarp.write_mesh(shape, name)

    def run(*words):
        return cli("model", *words).stdout

    assert "shape model of rank 3 on 60 points" in run("build", *names, "-o", "a.h5")
    assert "rank 9" in run(
        "augment", "a.h5", "--kernel", "{type: gaussian, length_scale: 30}", "--rank=6", "-o", "b.h5"
    )
    assert run("report", "b.h5", *names, "-o", "b.html") == "Report: b.html\nCoefficients: b.csv\n"
    page, table = Path("b.html").read_text(encoding="utf-8"), list(csv.reader(Path("b.csv").read_text().splitlines()))
    assert "on a model built without it" in page
    assert "a&amp;b.ply" in page
    assert not re.search(r"\bnan\b|https?:|src=", page)
    assert [row[0] for row in table] == ["subject", "'=1+1.ply", *names[1:]]
    np.testing.assert_allclose(np.float64(table[3][2:]), priorwarp.read_model("b.h5").coefficients("c.ply"), atol=1e-4)
    assert run("report", "a.h5", "-o", "a.html") == "Report: a.html\n"


@pytest.mark.parametrize("space", [cohorts.oblique_space(), priorwarp.Space((9, 8), np.diag([3.0, 3, 1, 1]))])
def test_a_field_model_is_reported(space, tmp_path):
    fields = cohorts.fields(space=space)
    page, _ = report_model(build_model(fields, rank=1), fields, output=tmp_path / "report.html")
    assert "is moved by the field" in page.read_text(encoding="utf-8")


def test_a_report_replaces_neither_a_table_nor_a_subject(tmp_path):
    paths = [tmp_path / f"{name}.csv" for name in "abc"]
    for shape, path in zip(cohorts.shapes(3), paths, strict=True):
        priorwarp.write_points(priorwarp.Points(shape.points), path)
    model = build_model(paths)
    with pytest.raises(OutputError, match=r"a\.csv exists"):
        report_model(model, paths[1:], output=tmp_path / "a.html")
    with pytest.raises(OutputError, match="is a subject"):
        report_model(model, paths, output=tmp_path / "a.html", overwrite=True)
    assert sorted(tmp_path.iterdir()) == paths


def test_the_commands_import_nothing_heavy():
    subprocess.run(
        [sys.executable, "-c", "import sys, priorwarp.models.cli; assert 'numpy' not in sys.modules"], check=True
    )
