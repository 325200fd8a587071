"""Reading and validating experiments, and running the bundled ones."""

import pytest

from priorwarp import ExperimentError, load_experiment


@pytest.fixture
def study(slices, tmp_path):
    def write(text, encoding="utf-8"):
        (tmp_path / "study.yaml").write_bytes(f"fixed: fixed.nii.gz\nmoving: moving.nii.gz\n{text}".encode(encoding))
        return tmp_path / "study.yaml"

    return write


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("likelyhood: ncc", r"study.yaml:3: likelyhood: unknown key: expected one of .*Did you mean 'likelihood'"),
        ("likelihood: NCC", r"study.yaml:3: likelihood: expected one of .*ncc, .*; found 'NCC'. Did you mean 'ncc'"),
        ("likelihood:\n- ncc\n- type: ssd\n  nosie: 1", r"study.yaml:6: likelihood.1.nosie: .*Did you mean 'noise'"),
        (
            "alignment: afine",
            r":3: alignment: expected 'none', 'rigid' or 'affine'; found 'afine'. Did you mean 'affine'",
        ),
        (
            "prior:\n  type: gaussian_process\n  kernel:\n    type: sum\n    terms:\n    - type: gausian",
            r":8: prior.kernel.terms.0.type: .*'gaussian'\?$",
        ),
        (
            "prior:\n  type: gaussian_process\n  kernel: {type: matern}",
            r":5: prior.kernel: expected the key 'length_scale'",
        ),
        ("prior: {kernel: {nu: 1}}", r":3: prior.kernel: expected the key 'type', naming one of .*gaussian, "),
        ("likelihood: {type: ssd, noise: -1}", r":3: likelihood.noise: expected greater than 0; found '-1'"),
        ("likelihood: {type: ssd, noise: nan}", r":3: likelihood.noise: expected a finite number"),
        ("likelihood: {type: ssd, noise: 2 mm}", r":3: likelihood.noise: expected a valid number; found '2 mm'"),
        ("likelihood: {type: ncc, window: globl}", r":3: likelihood.window: .*Did you mean 'global'"),
        ("likelihood: []", r":3: likelihood: .*nothing to fit"),
        ("pyramid:\n  level: 2", r":4: pyramid.level: .*Did you mean 'levels'"),
        ("fixed_mask: fixd.nii.gz", r":3: fixed_mask: there is no file .*Did you mean 'fixed.nii.gz'"),
        ("seed: 1\nseed: 2", r":4: 'seed' is given twice, first at .*:3"),
        ("seed: [1\nalignment: none", r":4: not valid YAML"),
        ("seed: !!python/object/apply:os.getcwd []", r":3: expected plain YAML"),
        ("prior:\n#  type: gaussian_process", r":3: prior: expected one of .*gaussian_process.*; found ''.$"),
        ("prior: none\nalignment: none", r":3: prior: .*nothing to fit"),
        ("a: &a [*a]", "over the limit"),
        ("a: " + "[" * 5000, "over the limit"),
        ("a0: &a0 x\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n}, ' * 9}]\n" for n in range(12)), "over the limit"),
    ],
    ids=lambda value: value[:30],
)
def test_an_error_says_where_and_what(study, text, message):
    with pytest.raises(ExperimentError, match=message):
        load_experiment(study(text))


def test_every_error_is_given_at_once(study):
    with pytest.raises(ExperimentError) as caught:
        load_experiment(study("seed: x\nsampler: mapp\nlikelihood: [sdd]"))
    assert len(str(caught.value).splitlines()) == 3


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
def test_scalars_mean_what_was_typed(study, encoding):
    experiment = load_experiment(study("seed: 010\r\nlikelihood: {type: ssd, noise: 1e-3}\r\n# é\r\n", encoding))
    assert (experiment.seed, experiment.likelihood[0].noise) == (10, 0.001)


def test_anchors_and_merges(study):
    first, second = load_experiment(study("likelihood:\n- &a {type: ncc, weight: 2}\n- {<<: *a, window: 9}")).likelihood
    assert second == first.replace(window=9)


def test_overrides_reach_into_defaults_names_and_lists(study, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path.parent)
    overrides = ["sampler.iterations=[5, 2]", "likelihood.window=global", "likelihood.0.weight=2", "pyramid.levels=2"]
    experiment = load_experiment(study("likelihood: ncc"), [*overrides, f"fixed={tmp_path.name}/moving.nii.gz"])
    assert experiment.sampler.iterations == (5, 2)
    assert experiment.likelihood[0].describe() == {"type": "ncc", "weight": 2, "window": "global", "contrast": None}
    assert (experiment.pyramid.levels, experiment.fixed) == (2, experiment.moving)


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("sampler.iteration=3", r"^--set sampler.iteration=3: .*Did you mean 'iterations'"),
        ("samplr.iterations=3", r"^--set samplr.iterations=3: .*Did you mean 'sampler'"),
        ("likelihood.3.weight=1", "expected an index from 0 to 0"),
        ("seed", "expected KEY=VALUE"),
        ("prior=", "expected KEY=VALUE"),
        ("sampler.iterations.0=5", "spells out no list at sampler.iterations"),
        ("fixed.x=1", "fixed: expected the path of a file"),
    ],
)
def test_a_bad_override_is_named(study, override, message):
    with pytest.raises(ExperimentError, match=message):
        load_experiment(study(""), [override])


def test_overrides_leave_the_callers_mapping_alone(slices):
    mapping = {"fixed": slices[0], "moving": slices[1], "likelihood": [{"type": "ncc"}]}
    assert load_experiment(mapping, {"likelihood.weight": 3}).likelihood[0].weight == 3
    assert mapping["likelihood"] == [{"type": "ncc"}]
