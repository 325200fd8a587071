"""What helps to write an experiment: the starter, the check, the schema, the reference, and a mesh's prior."""

import json
import re
from pathlib import Path
from typing import Literal

import jsonschema
import numpy as np
import pytest
import yaml

import priorwarp
import shapes
from priorwarp import Image, Points, VectorField

ROOT = Path(__file__).parents[1]


@pytest.fixture(scope="module")
def validator():
    schema = json.loads(json.dumps(priorwarp.json_schema(), allow_nan=False))
    jsonschema.Draft7Validator.check_schema(schema)
    return jsonschema.Draft7Validator(schema)


def test_the_starter_runs_from_anywhere(cli, slices, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    slices[0].rename("é #1: a.nii.gz")
    assert cli("init", "é #1: a.nii.gz", "moving.nii.gz", "-o", "sub/e.yaml").exit_code == 0
    assert "exists" in cli("init", "-o", "sub/e.yaml").stderr
    assert "no file" in cli("init", "lost.nii", "moving.nii.gz").stderr
    assert not Path("experiment.yaml").exists()
    monkeypatch.chdir(tmp_path / "sub")
    np.testing.assert_allclose(priorwarp.run("e.yaml").to_moving([0, 0, 0]), [[2, -1, 0]], atol=0.3)


@pytest.mark.parametrize("is_mesh", [False, True])
def test_the_starters_suggestions_are_valid(tmp_path, validator, is_mesh):
    priorwarp.write_mesh(shapes.sphere(30), tmp_path / "a.ply")
    path = priorwarp.write_starter(tmp_path / "e.yaml", *[tmp_path / "a.ply"] * 2 * is_mesh)[0]
    assert priorwarp.check_experiment(path) == "a 3-D registration"
    path.write_text(text := re.sub(r"(?m)^#(?! \S)", "", path.read_text()))
    for name in re.findall(r"[\w-]+\.(?:nii\.gz|mrk\.json)", text):
        (tmp_path / name).touch()
    validator.validate(yaml.safe_load(text))
    assert len(priorwarp.load_experiment(path).combinations) == 3


PAIR = "fixed: fixed.nii.gz\nmoving: moving.nii.gz\n"


@pytest.mark.parametrize(
    ("text", "verdict"),
    [
        ("fixed: fixed.nii.gz\nmoving: x.nii", "a 2-D registration"),
        (PAIR + "prior: {kernel: {type: sum, terms: [{type: polyaffine, regions: x.nii}]}}", "a 2-D registration"),
        (PAIR + "start: v.nii", "a 2-D registration"),
        (PAIR + "prior: {mean: {file: v.nii}}", "a 2-D registration"),
        (PAIR + "likelihood: {type: landmarks, fixed: p.mrk.json, moving: p.mrk.json}", "a 2-D registration"),
        ("subjects: [fixed.nii.gz, x.nii]", "a cohort of 2 subjects"),
        ("fields: [v.nii, v.nii]\nkind: velocity", "a parcellation of 2 fields"),
        (PAIR + "sweep: {seed: [1, 2]}\nscore: {labels: {fixed: x.nii, moving: x.nii}}", "a sweep of 2 combinations"),
    ],
)
def test_the_check_reads_every_file_and_writes_none(cli, slices, tmp_path, monkeypatch, text, verdict):
    monkeypatch.chdir(tmp_path)
    space = priorwarp.read_image(slices[0]).space
    priorwarp.write_image(Image(np.ones(space.shape, np.uint8), space.affine), "x.nii")
    VectorField(space, np.zeros((2, *space.grid.shape))).save("v.nii")
    priorwarp.write_points(Points(np.zeros((1, 3))), "p.mrk.json")
    Path("e.yaml").write_text(text)
    before = set(tmp_path.iterdir())
    assert cli("check", "e.yaml").stdout == f"e.yaml is valid: {verdict}.\n"
    assert set(tmp_path.iterdir()) == before
    broken = Path(re.search(r"[xv]\.nii|p\.mrk\.json", text)[0])
    broken.write_bytes(broken.read_bytes()[:100])
    result = cli("check", "e.yaml")
    assert (result.exit_code, broken.name in result.stderr) == (1, True)


def test_the_check_looks_into_a_cohorts_registration(cli, slices, tmp_path):
    (tmp_path / "e.yaml").write_text("subjects: '*.nii.gz'\nregistration: {likelihood: nc}")
    assert "Did you mean 'ncc'" in cli("check", tmp_path / "e.yaml").stderr


def test_every_example_and_a_runs_own_experiment_suit_the_schema(validator, slices, tmp_path):
    priorwarp.register(*slices, tmp_path / "run")
    for path in [*ROOT.glob("experiments/*.yaml"), tmp_path / "run/experiment.yaml"]:
        validator.validate(yaml.safe_load(path.read_text()))


@pytest.mark.parametrize(
    ("text", "right", "wrong"),
    [
        (PAIR + "X: ncc", "likelihood", "likelyhood"),
        (PAIR + "likelihood: [X]", "ssd", "sdd"),
        (PAIR + "likelihood: {X: 4}", "window", "widnow"),
        (PAIR + "likelihood: {type: X, bins: 16}", "mi", "ncc"),
        (PAIR + "start: [a.mat, {file: b.mat, X: true}]", "invert", "inverse"),
        (PAIR + "alignment: X", "rigid", "rigd"),
        (PAIR + "prior: X", "none", "non"),
        (PAIR + "prior: {kernel: {type: sum, terms: [{type: gaussian, length_scale: X}]}}", "1", "-1"),
        (PAIR + "prior: {kernel: {type: gaussian, X: 1}}", "length_scale", "amplitude"),
        (PAIR + "pyramid: {X: 2}", "levels", "level"),
        (PAIR + "sampler: {iterations: X}", "5", "many"),
        (PAIR + "uncertainty: {X: 8}", "draws", "drawn"),
        (PAIR + "sweep: {seed: X}\nscore: {labels: {fixed: a, moving: b}}", "[1]", "1"),
        ("subjects: a.csv\nregistration: {likelihood: X}", "mi", "im"),
        ("subjects: a.csv\nregions: {X: 4}", "spacing", "spaceing"),
        ("fields: [a, b]\nkind: X", "velocity", "speed"),
    ],
)
def test_the_schema_refuses_a_slip(validator, text, right, wrong):
    assert [validator.is_valid(yaml.safe_load(text.replace("X", word))) for word in (right, wrong)] == [True, False]


@pytest.mark.usefixtures("fresh_registry")
def test_a_third_partys_component_is_described(cli):
    @priorwarp.provide("odd")
    class Odd(priorwarp.Likelihood):
        """Its own words."""

        side: Literal["left", "right"] = "left"
        """Which to look at."""
        table: np.ndarray | None = None

        def bind(self, stage):
            raise NotImplementedError

    shown = cli("plugins", "odd").stdout
    assert "Its own words.\n\n  side: left or right (default: left)\n      Which to look at." in shown
    check = jsonschema.Draft7Validator(json.loads(cli("schema").stdout)).is_valid
    assert [check({"fixed": "a", "likelihood": {"type": "odd", "side": s}}) for s in ("right", "up")] == [True, False]


def test_plugins_shows_both_kinds_and_suggests_a_name(cli):
    shown = cli("plugins", "closest_point").stdout
    assert re.findall(r"closest_point \((\w+)\)", shown) == ["likelihood", "proposal"]
    result = cli("plugins", "gausian")
    assert (result.exit_code, "Did you mean 'gaussian'?" in result.stderr) == (1, True)


def test_the_reference_is_current(cli):
    text = (ROOT / "docs/components.md").read_text(encoding="utf-8")
    assert text == cli("plugins", "--markdown").stdout, "Run: priorwarp plugins --markdown > docs/components.md"


@pytest.mark.parametrize(("mesh", "dim"), [(shapes.bone(200), 3), (shapes.ring(80), 2)])
def test_a_prior_is_drawn_on_a_mesh(tmp_path, mesh, dim):
    prior = {"kernel": {"type": "gaussian", "length_scale": 10, "amplitude": 0.5}}
    found = priorwarp.show_prior({"fixed": mesh, "prior": prior}, tmp_path / "p.html", samples=3, modes=0)
    assert found["rms_mm"] == pytest.approx(0.5 * dim**0.5, rel=0.25)
    assert (tmp_path / "p.html").read_text().count("<image") == 4 * 2 * (dim - 1)
