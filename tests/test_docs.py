"""The manual's examples run, and its links lead somewhere. docs/architecture.md gives the rules for a page."""

import contextlib
import re
import shlex
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace

import click
import numpy as np
import pytest
import yaml

import beans
import manual
import priorwarp
import scenes
from priorwarp import Image, phantom
from priorwarp.cli import commands
from priorwarp.cohorts import workers

ROOT = Path(__file__).parents[1]
PAGES = {path.name: path for path in [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/*.md"))]}
FENCED = re.compile(r"^```(\w+)\n(.*?)^```", re.DOTALL | re.MULTILINE)


def text_of(page):
    return PAGES[page].read_text(encoding="utf-8").replace("\\\n", "")


def blocks(page, language):
    return [block for kind, block in FENCED.findall(text_of(page)) if kind == language]


def near(found, expected, atol):
    np.testing.assert_allclose(found, expected, atol=atol)
    return True


def all_recover_the_shift():
    runs = [priorwarp.Run.open(path.parent) for path in Path().glob("*/summary.json")]
    return runs and all(scenes.error(run, manual.truth, scenes.probes() * [1, 1, 0]) < 0.5 for run in runs)


# What must hold once a page has run, given its Python's variables.
OUTCOMES = {
    "README.md": lambda _: beans.dice("labels.nii.gz", "fixed_labels.nii.gz") > 0.95,
    "tutorial.md": lambda _: beans.dice("carried.nii.gz", "fixed_bright.nii.gz") > 0.75,
    "images.md": lambda _: all_recover_the_shift(),
    "landmarks.md": lambda _: all_recover_the_shift(),
    "usage.md": lambda v: near(v["run"].to_moving([30, 30, 0]), [[34, 30, 0]], 0.1),
    "plugins.md": lambda v: near(v["run"].to_moving([30, 30, 0]), [[34, 30, 0]], 0.1),
    "uncertainty.md": lambda v: near(v["landings"].mean(axis=0), [[34, 30, 0]], 0.7),
    "surfaces.md": lambda v: near(np.linalg.norm(v["fitted"].points / [26, 20, 1], axis=1), 1, 0.01),
    "priors.md": lambda v: near(v["posterior"].mean([[30, 30, 30]]), [[2, 0, 0]], 0.02),
    "regions.md": lambda v: v["found"].table["voxels"].tolist() == [160, 160],
    "segmentation.md": lambda v: near(v["run"].summary["surface"]["volume_mm3"] / (np.pi * 21 * 11), 1, 0.03),
    "cohorts.md": lambda _: Path("study/regions/regions.nii.gz").exists() and Path("to-atlas/labels.nii.gz").exists(),
}


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    return manual.write_files(tmp_path_factory.mktemp("manual"))


@pytest.fixture
def small(files, tmp_path, monkeypatch):
    """Among the manual's files, with coarse heads for the demo, and with a thread in place of Dask's processes."""
    monkeypatch.chdir(shutil.copytree(files, tmp_path / "here"))
    monkeypatch.setattr(phantom, "heads", coarse_heads)

    @contextlib.contextmanager
    def started(*_):
        with ThreadPoolExecutor(1) as pool:
            yield workers.Workers(SimpleNamespace(submit=lambda *job, **_: pool.submit(*job)), 1)

    monkeypatch.setattr(workers, "started", started)


def coarse_heads():
    affine = scenes.affine_of((27, 32, 25), 6.0)
    points = scenes.voxel_points((27, 32, 25), affine)
    return [Image(phantom.head(where), affine) for where in (phantom.true_map(points), points)]


def expanded(line):
    """The words that a shell would pass on."""
    return [each for word in shlex.split(line, comments=True) for each in sorted(Path().glob(word)) or [word]]


def validate(block):
    """A block may leave the images out, and name files that are not there."""
    experiment = yaml.safe_load(block)
    if not {"fixed", "subjects", "fields"} & set(experiment):
        experiment |= {"fixed": "fixed.nii.gz", "moving": "moving.nii.gz"}
    for path in map(Path, re.findall(r"[\w/]+\.(?:nii\.gz|mrk\.json|h5)", block)):
        path.parent.mkdir(exist_ok=True)
        path.touch()
    priorwarp.load_experiment(experiment)


@pytest.mark.usefixtures("fresh_registry", "small")
@pytest.mark.parametrize("page", [page for page in PAGES if FENCED.search(text_of(page))])
def test_the_examples_run(page, cli):
    variables = {"__name__": __name__}
    for kind, block in FENCED.findall(text_of(page)):
        if kind == "python":
            exec(block, variables)
        elif kind == "yaml" and (name := re.match(r"# (\w+\.yaml)\n", block)):
            Path(name[1]).write_text(block, encoding="utf-8")
        elif kind == "sh":
            for line in re.findall(r"(?m)^priorwarp (.*)", block):
                result = cli(*expanded(line))
                assert result.exit_code == 0, f"{line}\n{result.output}"
    assert page not in OUTCOMES or OUTCOMES[page](variables)
    if page == "plugins.md":
        priorwarp.provide("soft_absolute")(variables["SoftAbsoluteLikelihood"])
    for block in blocks(page, "yaml"):
        validate(block)


@pytest.mark.parametrize("page", PAGES)
def test_every_command_parses(page):
    """A sentence may name a command, but one with arguments must be whole."""
    lines = re.findall(r"(?m)(?:`|^ {4}|bin/)priorwarp (?!COMMAND|-)([^`>\n]+)", text_of(page))
    for words in (shlex.split(line, comments=True) for line in lines):
        command = commands
        while isinstance(command, click.Group) and words:
            command = command.commands[words.pop(0)]
        if words:
            command.make_context(command.name, words)


def anchors(page):
    """As GitHub makes them."""
    headings = re.findall(r"(?m)^#+ (.*)", FENCED.sub("", text_of(page)))
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES)
def test_the_links_lead_somewhere(page):
    broken = []
    for name, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", FENCED.sub("", text_of(page))):
        target = PAGES[page].parent / (name or page)
        if not target.exists() or (anchor and anchor not in anchors(target.name)):
            broken.append(f"{name}#{anchor}")
    assert not broken


def test_the_readme_lists_every_page():
    assert set(re.findall(r"\(docs/([\w-]+\.md)", text_of("README.md"))) == {p.name for p in ROOT.glob("docs/*.md")}
