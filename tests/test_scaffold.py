"""A new plugin's package works as it is written, and the tutorial's is one of them."""

import runpy
import sys
import tomllib
from pathlib import Path

import numpy as np
import pytest

import priorwarp
from priorwarp.plugin import registry
from priorwarp.scaffold.package import KINDS
from test_docs import blocks

pytestmark = pytest.mark.usefixtures("fresh_registry")

EXAMPLE = Path(__file__).parents[1] / "examples" / "priorwarp-soft-absolute"


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def install(monkeypatch):
    """What an editable install of a package's pyproject.toml amounts to. .ci/run uses pip itself."""

    def add(folder):
        project = tomllib.loads((folder / "pyproject.toml").read_text())["project"]
        ((point, module),) = project["entry-points"]["priorwarp"].items()
        assert module == project["name"].replace("-", "_")
        (record := folder / "src" / f"{module}-0.dist-info").mkdir()
        (record / "METADATA").write_text(f"Name: {project['name']}\n")
        (record / "entry_points.txt").write_text(f"[priorwarp]\n{point} = {module}\n")
        monkeypatch.syspath_prepend(record.parent.absolute())
        registry._discovery.cache_clear()

    return add


@pytest.mark.parametrize("kind", KINDS)
def test_the_package_passes_its_own_tests(install, kind, monkeypatch):
    # test_gpu_host.py runs these parts of a back end's check.
    monkeypatch.setattr("priorwarp.testing.backends._LIKELIHOODS", ("ssd",))
    monkeypatch.setattr("priorwarp.testing.backends._MOST_DRAWN", 0)
    install(folder := priorwarp.new_plugin(kind, f"My-{kind}"))
    scope = runpy.run_path(str(folder / "tests" / f"test_my_{kind}.py"))
    scope["test_the_example_finds_the_shift_of_the_middle"]()
    assert f"priorwarp_my_{kind}.{kind}" in sys.modules, "the example does not use the component"
    scope["test_it_conforms"]()


@pytest.mark.parametrize(
    ("given", "name"),
    [
        ("HeavyTails", "heavy_tails"),
        ("RQ 2", "rq_2"),
        ("priorwarp-long--range-", "long_range"),
        ("kernel", "kernel"),
        ("numpy", "numpy"),
        ("ssd", "ssd"),
        ("no", "no"),
    ],
)
def test_an_awkward_name_is_put_right(cli, install, given, name):
    assert cli("new-plugin", "Kernels", given).exit_code == 0
    install(folder := Path(f"priorwarp-{name.replace('_', '-')}"))
    assert priorwarp.load_experiment(folder / "example" / "experiment.yaml").prior.kernel.type_name == name


@pytest.mark.parametrize(
    ("kind", "name", "message"),
    [
        ("kernal", "mine", "Did you mean 'kernel'?"),
        ("kernel", "Gaussian", "A kernel named 'gaussian' is installed already"),
        ("kernel", "plugins", "A package named priorwarp_plugins is installed already"),
        ("kernel", "lambda", "reserved word"),
        ("prior", "None", "reserved word"),
        *[("kernel", name, "beginning with a letter") for name in ("", "3d", "matérn", "../up", "a.b", "x" * 33)],
    ],
)
def test_a_name_that_cannot_work_is_refused(cli, tmp_path, kind, name, message):
    result = cli("new-plugin", kind, name)
    assert result.exit_code == 1
    assert message in result.output
    assert not list(tmp_path.iterdir())


def test_only_a_new_or_empty_folder_is_written_to(cli, tmp_path):
    (tmp_path / ".git").mkdir()
    assert cli("new-plugin", "prior", "first", "-o", ".").exit_code == 0
    before = sorted(tmp_path.rglob("*"))
    for place, message in [(".", "not an empty"), ("README.md", "not an empty"), ("README.md/a", "cannot be written")]:
        result = cli("new-plugin", "prior", "second", "-o", place)
        assert result.exit_code == 1
        assert message in result.output
    assert sorted(tmp_path.rglob("*")) == before
    assert (priorwarp.new_plugin("prior", "third", "é é/new") / "pyproject.toml").is_file()


def test_following_the_tutorial_gives_the_example_package(cli):
    assert cli(*blocks("plugins.md", "sh")[0].splitlines()[0].split()[1:]).exit_code == 0
    made = Path(EXAMPLE.name)
    for path, language in [
        ("src/priorwarp_soft_absolute/likelihood.py", "python"),
        ("example/experiment.yaml", "yaml"),
    ]:
        (made / path).write_text(blocks("plugins.md", language)[0])
    for path in made.rglob("*.*"):
        kept = EXAMPLE / path.relative_to(made)
        if path.suffix == ".gz":
            np.testing.assert_allclose(*(priorwarp.read_image(each).data * 1.0 for each in (path, kept)), atol=1)
        else:
            assert path.read_text() == kept.read_text()
