"""A stranger's components arrive, and work, as the bundled ones do."""

import ast
import dataclasses
import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import priorwarp
import priorwarp_plugins
import scenes
from priorwarp import ExperimentError, PluginError
from test_docs import blocks

pytestmark = pytest.mark.usefixtures("fresh_registry")

MANIFEST = """
import priorwarp
PRIORWARP_API = 1

@priorwarp.hookimpl
def priorwarp_components():
    return {"likelihoods": {"absolute": __name__ + "_impl:SoftAbsoluteLikelihood"}}
"""
IMPLEMENTATION = blocks("plugins.md", "python")[0]


@pytest.fixture
def install(tmp_path, monkeypatch):
    def make(package, manifest=MANIFEST, implementation=IMPLEMENTATION):
        record = tmp_path / package / f"{package}-1.0.dist-info"
        record.mkdir(parents=True)
        (record / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {package}\nVersion: 1.0\n")
        # Every plugin here takes the bundled one's entry-point name, which pluggy's own loader would skip.
        (record / "entry_points.txt").write_text(f"[priorwarp]\nbundled = {package}\n")
        for module, text in ((package, manifest), (f"{package}_impl", implementation)):
            (record.parent / f"{module}.py").write_text(text)
            sys.modules.pop(module, None)
        monkeypatch.syspath_prepend(record.parent)

    return make


def test_an_installed_likelihood_runs_and_its_folder_outlives_it(install, slices, tmp_path):
    install("stranger")
    assert "absolute" in priorwarp.plugins()["likelihoods"]
    assert "stranger_impl" not in sys.modules
    run = priorwarp.register(*slices, tmp_path / "run", likelihood={"type": "absolute", "softness": "0.02"})
    assert "type: absolute" in (run.folder / "experiment.yaml").read_text()
    script = f"import priorwarp; print(*priorwarp.Run.open({str(run.folder)!r}).to_moving([0, 0, 0])[0])"
    found = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout
    np.testing.assert_allclose(np.float64(found.split()), [2, -1, 0], atol=0.3)


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("import priorwarp", "import no_such_module", "No module named 'no_such_module'"),
        ("import priorwarp", "import", "SyntaxError"),
        ("import priorwarp", "raise SystemExit(3)", "it called sys.exit(3)"),
        ("API = 1", "API = 2", "expected PRIORWARP_API = 1 in faulty, found 2"),
        ("_components", "_component", "unknown hook"),
        ("@priorwarp.hookimpl", "", "marked @hookimpl"),
        ('"likelihoods"', '"likelihood"', "Did you mean 'likelihoods'?"),
        ('{"likelihoods"', '{"kernels": ["mine"], "likelihoods"', "expected {kind: {name"),
        ('"absolute"', "3", "both as text"),
        ('"absolute":', '"absolute": int, "other":', "both as text"),
    ],
)
def test_a_broken_manifest_is_named_and_stops_nothing(install, cli, old, new, cause):
    install("sound")
    install("faulty", MANIFEST.replace(old, new))
    result = cli("plugins", "--json")
    assert {"absolute", "ncc"} <= set(json.loads(result.stdout)["likelihoods"])
    assert "The plugin faulty is broken" in result.stderr
    assert cause in result.stderr
    assert type(priorwarp.Likelihood.build("absolute")).__module__ == "sound_impl"


def test_a_manifest_may_print_and_use_other_components(install, cli):
    first = "import eager_impl, priorwarp; print(priorwarp.kernels.gaussian)"
    install("eager", first + MANIFEST, IMPLEMENTATION.replace("class S", "@priorwarp.provide('absolute')\nclass S", 1))
    result = cli("plugins", "--json")
    assert "absolute" in json.loads(result.stdout)["likelihoods"]
    assert "Warning" not in result.stderr
    assert priorwarp.Likelihood.build("absolute").softness == 0.05


@pytest.mark.parametrize(
    ("implementation", "cause"),
    [
        ("import no_such_module", "no_such_module"),
        ("raise SystemExit", "sys.exit"),
        ("SoftAbsoluteLikelihood = int", "no class of that kind"),
        (IMPLEMENTATION.replace("def bind", "def bound"), "it lacks bind"),
    ],
    ids=["import", "exit", "kind", "abstract"],
)
def test_a_class_that_cannot_load_is_named(install, implementation, cause):
    install("needy", implementation=implementation)
    with pytest.raises(PluginError, match=f"needy cannot load 'absolute'.*{cause}"):
        priorwarp.Likelihood.build("absolute")


def test_two_providers_of_one_name_are_both_named(install, caplog):
    install("rival", MANIFEST.replace('"absolute"', '"ssd"'))
    assert priorwarp.Likelihood.build("ncc").type_name == "ncc"
    assert "rival and priorwarp each provide 'ssd'" in caplog.text
    with pytest.raises(PluginError, match="rival and priorwarp each provide 'ssd'"):
        priorwarp.Likelihood.build("ssd")


def test_components_from_a_script_with_no_gradient_anywhere(slices):
    """A likelihood on points, a proposal and a sampler, none of which the core knows."""

    @priorwarp.provide("pins")
    class Pins(priorwarp.Likelihood):
        def bind(self, stage):
            return Pinned()

    class Pinned(priorwarp.Evaluator):
        site = priorwarp.Site(np.array([[0.0, 0]]), np.eye(3))

        def log_density(self, positions):
            return -float(((positions[:, 0] - [3, 1]) ** 2).sum()) / (2 * 0.05**2)

    @priorwarp.provide("nudge")
    class Nudge(priorwarp.Proposal):
        def propose(self, rng, target, position):
            return {b: position[b] + np.float32(0.02 * rng.normal(size=position[b].shape)) for b in self.blocks}, 0.0

    @dataclasses.dataclass(frozen=True, kw_only=True)
    class Walk(priorwarp.State):
        target: priorwarp.Target

    @priorwarp.provide("metropolis")
    class Metropolis(priorwarp.Sampler):
        proposal: priorwarp.Proposal

        def steps(self, level):
            return 400

        def init(self, rng, target, position):
            return Walk(position=position, log_density=target.log_density(position), target=target)

        def step(self, rng, state):
            changes, ratio = self.proposal.propose(rng, state.target, state.position)
            new = self.init(rng, state.target, state.position | changes)
            accepted = np.log(rng.uniform()) < new.log_density - state.log_density + ratio
            return new if accepted else state, {"accepted": accepted}

    with pytest.raises(
        ExperimentError, match=r"'map' needs a gradient, which 'pins' lacks.*mi, ncc, .*ssd.*: metropolis"
    ):
        priorwarp.register(*slices, likelihood="pins")
    prior = {"type": "gaussian_process", "kernel": {"type": "gaussian", "length_scale": 100, "amplitude": 3}}
    sampler = {"type": "metropolis", "proposal": "nudge"}
    run = priorwarp.register(*slices, likelihood="pins", sampler=sampler, prior=prior, alignment="none")
    np.testing.assert_allclose(run.to_moving([0, 0, 0]), [[3, 1, 0]], atol=0.2)


def test_a_kernel_from_a_script_needs_no_name(slices, tmp_path):
    class Cauchy(priorwarp.Kernel):
        scale: priorwarp.Positive

        def correlation(self, x, y):
            return 1 / (1 + ((x - y) / self.scale) ** 2)

        def covariance(self, x, y):
            return 4 * self.correlation(x[:, None], y).prod(axis=-1)

        def factor(self, domain, tolerance):
            return priorwarp.separable_factor(domain, self.correlation, 4, tolerance)

    prior = {"type": "gaussian_process", "kernel": Cauchy(scale=30)}
    run = priorwarp.register(*slices, tmp_path / "run", prior=prior, alignment="none")
    assert scenes.error(run, lambda x: x + np.array([2, -1, 0])) < 0.1


def test_components_are_frozen_and_validated():
    kernel = priorwarp.Kernel.build({"type": "gaussian", "length_scale": 1})
    with pytest.raises(dataclasses.FrozenInstanceError):
        kernel.length_scale = 2
    with pytest.raises(ValueError, match="greater than 0"):
        kernel.replace(length_scale=-1)


def imports_under(package):
    for path in Path(package.__file__).parent.rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.ImportFrom):
                yield node.module
            elif isinstance(node, ast.Import):
                yield from (alias.name for alias in node.names)


def test_the_core_imports_no_plugin_and_plugins_only_the_public_api():
    assert not [name for name in imports_under(priorwarp) if name.startswith("priorwarp_plugins")]
    used = {name for name in imports_under(priorwarp_plugins) if name.split(".")[0] == "priorwarp"}
    assert used == {"priorwarp", "priorwarp.loops", "priorwarp.trilinear"}
