"""Statistical models and the empirical kernel as priors."""

import numpy as np
import pytest

import cohorts
import priorwarp
import scenes
from priorwarp import ExperimentError, Grid, InputError, Process, Space, build_model

DOMAIN = Grid((36, 42, 32), scenes.affine_of((36, 42, 32), 2.0))
SPACE = cohorts.oblique_space((20, 18, 16))


def truth(x):
    """In the span of the first six subjects, and far from their mean."""
    return x + 1.5 * cohorts.motion(x, 0) - cohorts.motion(x, 1) + 0.5 * cohorts.motion(x, 2)


def registered(prior, output=None, truth=truth, **settings):
    return priorwarp.register(*scenes.pair(truth), output, prior=prior, alignment="none", **settings)


def of(model, **parameters):
    return {"type": "statistical_model", "model": model, **parameters}


def test_a_field_model_is_a_process_with_the_same_coefficients():
    model, points = build_model(cohorts.fields(4, SPACE)), scenes.probes()
    process, field = model.process(DOMAIN), model.instance([1, -2, 0.5])
    np.testing.assert_allclose(process.instance([1, -2, 0.5], points), field(points), atol=1e-4)
    np.testing.assert_allclose(
        process.instance([1, -2, 0.5]).reshape(-1, 3), field(DOMAIN.points().reshape(-1, 3)), atol=1e-3
    )


@pytest.mark.parametrize("dim", [2, 3])
def test_a_shape_model_is_extended_through_its_vertices_and_keeps_affine_modes(dim, rng):
    base, matrix = cohorts.surface().points[:, :dim], rng.normal(0, 0.1, (dim, dim))
    domain, inside = Grid((60,) * dim, priorwarp.homogeneous(np.eye(dim), -30)), scenes.probes()[:, :dim]
    affine = build_model([base, base + base @ matrix + 1], alignment="none").process(domain)
    np.testing.assert_allclose(affine.mean(inside), (inside @ matrix + 1) / 2, atol=1e-3)
    flat = np.pad(base, [(0, 0), (0, 3 - dim)])
    model = build_model([base + cohorts.motion(flat, subject)[:, :dim] for subject in range(3)])
    np.testing.assert_allclose(
        model.process(domain).instance([1, -1], model.points), model.vectors([1, -1]).T, atol=0.15
    )


def test_two_landmarks_are_enough_to_extend():
    model = build_model([np.array([[0, 0, 0], [k, k, k]]) for k in (9.0, 11.0)], alignment="none")
    np.testing.assert_allclose(model.process(DOMAIN).mean([[9, 9, 9]]), [[1, 1, 1]], atol=0.15)


def test_a_model_drives_a_registration_that_reruns_from_its_folder(tmp_path):
    run = registered(of(build_model(cohorts.fields(6, SPACE))), tmp_path / "run")
    assert scenes.error(run, truth) < 0.2 < 2 < scenes.error(run, lambda x: x)
    experiment = priorwarp.load_experiment(tmp_path / "run" / "experiment.yaml")
    assert (experiment.transform.type_name, experiment.prior.model.parent) == ("displacement", tmp_path / "run")
    assert scenes.error(priorwarp.run(experiment), run.to_moving) < 0.01


def test_a_kernel_reaches_what_the_model_does_not_span():
    def beyond(x):
        return truth(x) + cohorts.motion(x, 30)

    model, kernel = build_model(cohorts.fields(6, SPACE)), {"type": "gaussian", "length_scale": 15, "amplitude": 1.5}
    alone, wider = (scenes.error(registered(of(model, kernel=k), truth=beyond), beyond) for k in (None, kernel))
    assert wider < 0.3 < 0.6 < alone


def test_a_shape_model_drives_a_registration_of_images():
    base = cohorts.surface(300)
    shapes = [base, *(base.points + cohorts.motion(base.points, s) for s in range(6))]
    run = registered(of(build_model(shapes, alignment="none")))
    # Off the surface the true map is not the spline, which pulls the fit a little.
    assert scenes.error(run, truth, base.points) < 0.6 < 2.5 < scenes.error(run, lambda x: x, base.points)


def test_a_model_of_velocities_gets_the_velocity_transform(slices, tmp_path):
    build_model(cohorts.fields(3, priorwarp.read_image(slices[0]).space), tmp_path / "model.h5", kind="velocity")
    settings = {"fixed": slices[0], "moving": slices[1], "prior": of(tmp_path / "model.h5")}
    assert priorwarp.load_experiment(settings).transform.type_name == "velocity"
    assert priorwarp.run(settings).summary["levels"][-1]["coefficients"] == 2
    with pytest.raises(ExperimentError, match="velocity"):
        priorwarp.load_experiment(settings | {"transform": "displacement"})
    with pytest.raises(ExperimentError, match=r"Did you mean 'model\.h5'"):
        priorwarp.load_experiment(settings | {"prior": of(tmp_path / "modle.h5")})


def test_a_model_of_another_space_is_refused():
    with pytest.raises(InputError, match="wholly outside the fixed image"):
        build_model([shape.points + 500 for shape in cohorts.shapes(3)]).process(DOMAIN)
    with pytest.raises(InputError, match="is 2-D, and the fixed image is 3-D"):
        build_model(cohorts.fields(3, Space((5, 5), np.eye(4)))).process(DOMAIN)


@pytest.mark.parametrize("one_grid", [True, False])
def test_the_empirical_kernel_is_the_sample_covariance(one_grid, tmp_path):
    fields = [*cohorts.fields(4, SPACE), cohorts.field(np.sin, SPACE if one_grid else cohorts.oblique_space())]
    fields[0].save(tmp_path / "first.nii.gz")
    kernel = priorwarp.kernels.empirical(fields=[tmp_path / "first.nii.gz", *fields[1:]])
    points = DOMAIN.to_world(np.random.default_rng(0).integers(5, 28, (9, 3)))
    expected = np.cov([field(points).ravel() for field in fields], rowvar=False).reshape(9, 3, 9, 3).swapaxes(1, 2)
    np.testing.assert_allclose(kernel(points, points[:4]), expected[:, :4], atol=1e-4)
    process = Process.of(kernel, DOMAIN)
    assert process.rank == 4
    np.testing.assert_allclose(process.covariance(points), expected, atol=1e-4)


def test_the_empirical_kernel_drives_a_registration():
    still = cohorts.field(np.zeros_like, SPACE)
    kernel = {"type": "empirical", "fields": [still, *cohorts.fields(6, SPACE)]}
    assert scenes.error(registered({"kernel": kernel}, transform="displacement"), truth) < 0.2
