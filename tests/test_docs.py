"""The manual's examples run."""

import re
import shlex
from pathlib import Path

import click
import numpy as np
import pytest

import priorwarp
from priorwarp.cli import commands

DOCS = Path(__file__).parents[1] / "docs"


def blocks(page, language):
    return re.findall(f"```{language}\n(.*?)```", (DOCS / page).read_text(encoding="utf-8"), re.DOTALL)


@pytest.mark.usefixtures("fresh_registry")
@pytest.mark.parametrize("page", ["usage.md", "plugins.md"])
def test_the_python_examples_find_their_blob(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    scope = {"__name__": __name__}
    for block in blocks(page, "python"):
        exec(block, scope)
    np.testing.assert_allclose(scope["run"].to_moving([30, 30, 0]), [[34, 30, 0]], atol=0.1)


def test_the_draws_example_lands_on_its_blob():
    scope = {}
    exec(blocks("uncertainty.md", "python")[0], scope)
    np.testing.assert_allclose(scope["landings"].mean(axis=0), [[34, 30, 0]], atol=0.7)


def test_the_contour_example_lies_on_its_oval():
    scope = {}
    exec(blocks("surfaces.md", "python")[0], scope)
    np.testing.assert_allclose(np.linalg.norm(scope["fitted"].points / [26, 20, 1], axis=1), 1, atol=0.01)


def test_the_process_example_interpolates():
    scope = {}
    exec(blocks("priors.md", "python")[0], scope)
    np.testing.assert_allclose(scope["posterior"].mean([[30, 30, 30]]), [[2, 0, 0]], atol=0.02)


def test_the_parcellation_example_finds_its_halves():
    scope = {}
    exec(blocks("regions.md", "python")[0], scope)
    assert scope["found"].table["voxels"].tolist() == [160, 160]


def test_the_segmentation_example_finds_its_oval():
    scope = {}
    exec(blocks("segmentation.md", "python")[0], scope)
    assert scope["run"].summary["surface"]["volume_mm3"] == pytest.approx(np.pi * 21 * 11, rel=0.03)


def test_the_yaml_example_is_valid(tmp_path):
    for name in ("exhale.nii.gz", "inhale.nii.gz"):
        (tmp_path / name).touch()
    (tmp_path / "study.yaml").write_text(blocks("experiments.md", "yaml")[0])
    assert len(priorwarp.load_experiment(tmp_path / "study.yaml").prior.kernel.terms) == 2


def test_the_commands_for_newcomers_parse():
    lines = re.findall("`priorwarp (.*?)`", (DOCS / "coming-from.md").read_text(encoding="utf-8"))
    assert lines
    for words in map(shlex.split, lines):
        command = commands
        while isinstance(command, click.Group):
            command = command.commands[words.pop(0)]
        command.make_context(command.name, words)
