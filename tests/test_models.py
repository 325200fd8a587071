"""Building and augmenting statistical models, against NumPy's covariances and closed forms."""

import numpy as np
import pytest
from scipy.spatial.distance import pdist

import cohorts
import priorwarp
import scenes
from priorwarp import ExperimentError, InputError, Mesh, Points, Space, augment_model, build_model

GAUSSIAN = {"type": "gaussian", "length_scale": 25, "amplitude": 0.8}
SLICE = Space((8, 1, 7), scenes.affine_of((8, 1, 7), (5, 1, 6), scenes.turn(10, 20, 5)))


@pytest.mark.parametrize("subjects", [cohorts.shapes(), cohorts.fields(), cohorts.fields(space=SLICE)])
def test_a_model_holds_the_sample_mean_and_covariance(subjects):
    model, rows = build_model(subjects, alignment="none"), cohorts.rows(subjects)
    assert model.rank == len(subjects) - 1
    np.testing.assert_allclose(cohorts.rows([model.mean()])[0], rows.mean(axis=0), atol=1e-5)
    np.testing.assert_allclose(cohorts.covariance(model), np.cov(rows.T), atol=1e-5)
    np.testing.assert_allclose(model.variances, np.linalg.eigvalsh(np.cov(rows.T))[::-1][: model.rank], rtol=1e-5)
    np.testing.assert_allclose(
        np.cov([model.coefficients(s) for s in subjects], rowvar=False), np.eye(model.rank), atol=1e-4
    )
    np.testing.assert_allclose(cohorts.rows([model.project(subjects[2])])[0], rows[2], atol=1e-4)


def test_rank_and_variance_truncate():
    whole = build_model(cohorts.shapes())
    share = whole.variances[:3].sum() / whole.variances.sum()
    options = {"rank": 2}, {"rank": 99}, {"variance": share - 0.01}, {"variance": share + 0.01}, {"variance": 1}
    assert [build_model(cohorts.shapes(), **option).rank for option in options] == [2, 7, 3, 4, 7]


@pytest.mark.parametrize(("alignment", "spread"), [("rigid", 0), ("similarity", 0.3)])
def test_procrustes_removes_the_poses(alignment, spread, rng):
    shapes = cohorts.shapes()
    posed = [
        np.exp(spread * rng.normal()) * shape.points @ scenes.turn(*rng.uniform(-170, 170, 3)).T + rng.normal(0, 99, 3)
        for shape in shapes
    ]
    plain, model = (build_model(subjects, alignment=alignment) for subjects in (shapes, posed))
    scale = pdist(model.mean().points).mean() / pdist(plain.mean().points).mean()
    assert spread or scale == pytest.approx(1)
    np.testing.assert_allclose(pdist(model.mean().points), scale * pdist(plain.mean().points), rtol=1e-4)
    np.testing.assert_allclose(model.variances, scale**2 * plain.variances, rtol=1e-3)
    np.testing.assert_allclose(model.project(posed[3]).points, posed[3], atol=1e-3)
    np.testing.assert_allclose(model.coefficients(model.instance([1, -2]))[:3], [1, -2, 0], atol=0.01)


def test_flat_shapes_stay_in_their_plane():
    shapes = [shape.points * [1, 0, 1] + [0, 5, 0] for shape in cohorts.shapes()]
    model = build_model(shapes)
    assert model.dim == 2
    assert (model.sample(0).points[:, 1] == 5).all()


def test_landmarks_correspond_by_label():
    labels, shapes = np.array(list("abcde")), [shape.points[:5] for shape in cohorts.shapes(4)]
    orders = [np.roll(np.arange(5), shift) for shift in range(4)]
    model = build_model([Points(shape[o], tuple(labels[o])) for shape, o in zip(shapes, orders, strict=True)])
    np.testing.assert_allclose(model.variances, build_model(shapes).variances, rtol=1e-5)


def test_aligning_fields_removes_their_rigid_motion(rng):
    space = cohorts.oblique_space()
    turned = [
        cohorts.field(lambda x, s=s: (x + cohorts.motion(x, s)) @ scenes.turn(5 * s, 9, -3 * s).T + s - x, space)
        for s in range(6)
    ]
    expected = build_model(cohorts.fields(), alignment="rigid").variances
    np.testing.assert_allclose(build_model(turned, alignment="rigid").variances, expected, rtol=1e-3)


def test_fields_are_resampled_onto_one_coarser_grid(caplog):
    fine, other = cohorts.oblique_space((12, 12, 12)), Space((30, 30, 30), scenes.affine_of((30, 30, 30), 6.0))
    model = build_model([cohorts.field(lambda x: 0.1 * x, fine), cohorts.field(lambda x: 0.3 * x, other)], spacing=12)
    assert model.reference.shape == (5, 6, 7)
    np.testing.assert_allclose(model.offsets.T, 0.2 * model.points, atol=1e-4)
    assert "It is resampled" in caplog.text


@pytest.mark.parametrize("subjects", [cohorts.shapes(5), cohorts.fields(4), cohorts.fields(4, SLICE)])
def test_augmenting_adds_the_kernel(subjects):
    model = build_model(subjects)
    wider = augment_model(model, GAUSSIAN, tolerance=1e-4)
    squares = np.square(model.points[:, None] - model.points).sum(axis=-1)
    added = np.kron(np.eye(model.dim), 0.8**2 * np.exp(-squares / (2 * 25**2)))
    np.testing.assert_allclose(cohorts.covariance(wider), cohorts.covariance(model) + added, atol=3e-3)
    np.testing.assert_array_equal(wider.offsets, model.offsets)
    assert (np.diff(wider.variances) <= 0).all()
    assert augment_model(model, GAUSSIAN, rank=9).rank == model.rank + 9


def test_a_rough_kernel_is_cut_short_with_a_warning(caplog):
    model = build_model(cohorts.fields(3))
    assert augment_model(model, "{type: gaussian, length_scale: 3}").rank == 302
    assert "Pass a larger --rank" in caplog.text
    with pytest.raises(ExperimentError, match="Did you mean 'length_scale'"):
        augment_model(model, "{type: gaussian, lengthscale: 3}")


SHAPE, OTHER = cohorts.shapes(2)
FAR = Space((7, 6, 5), scenes.affine_of((7, 6, 5), centre=(500, 0, 0)))


@pytest.mark.parametrize(
    ("subjects", "options", "message"),
    [
        ([SHAPE], {}, "at least two subjects"),
        ([SHAPE, SHAPE.points @ scenes.turn(9, 8, 7)], {}, "all the same after rigid"),
        (cohorts.fields(1) * 3, {}, "all the same"),
        ([SHAPE, OTHER.points[:-1]], {}, "subject 2: expected 60 points"),
        ([SHAPE, Mesh(OTHER.points, (OTHER.cells + 1) % 60)], {}, "its triangles differ"),
        ([SHAPE, *cohorts.fields(1)], {}, "expected a mesh or a point file"),
        ([SHAPE, OTHER], {"spacing": 2}, "only to fields"),
        ([SHAPE, OTHER], {"variance": 95}, "at most 1"),
        ([SHAPE, OTHER], {"alignment": "ridgid"}, "Did you mean 'rigid'"),
        ([SHAPE, "absent.ply"], {}, "absent.ply: no such file"),
        ([np.zeros((4, 4, 4, 3))] * 2, {}, "Subject 1: expected a path"),
        ([*cohorts.fields(1), *cohorts.fields(1, SLICE)], {}, "expected a 3-D field"),
        ([*cohorts.fields(1), *cohorts.fields(1, FAR)], {}, "covers 0%"),
        (cohorts.fields(2), {"kind": "velocity", "alignment": "rigid"}, "cannot be aligned"),
    ],
)
def test_unusable_subjects_are_refused(subjects, options, message):
    with pytest.raises(InputError, match=message):
        build_model(subjects, **options)


def test_run_folders_give_velocities_or_displacements_without_the_pose(tmp_path):
    fixed = scenes.picture(scenes.organ, (40, 44), 2.0)
    for s in range(3):
        moving = scenes.picture(
            lambda x, s=s: scenes.organ(x + cohorts.motion(x, s) * [1, 1, 0] + [3 * s, 0, 0]), (40, 44), 2.0
        )
        priorwarp.register(fixed, moving, tmp_path / str(s))
    folders = sorted(tmp_path.iterdir())
    model, moved = build_model(folders), build_model(folders, kind="displacement")
    velocities = [priorwarp.read_field(folder / "velocity.nii.gz") for folder in folders]
    assert (model.kind, moved.kind) == ("velocity", "displacement")
    np.testing.assert_allclose(cohorts.covariance(model), np.cov(cohorts.rows(velocities).T), atol=1e-4)
    run, points = priorwarp.Run.open(folders[2]), scenes.probes() * [1, 1, 0]
    unposed = points[:, :2] + moved.project(run)(points[:, :2])
    np.testing.assert_allclose(unposed @ run.pose[:2, :2].T + run.pose[:2, 2], run.to_moving(points)[:, :2], atol=1e-3)

    priorwarp.register(scenes.picture(scenes.organ, (42, 44), 2.0), fixed, tmp_path / "other")
    with pytest.raises(InputError, match="its fixed image has other voxels"):
        build_model([*folders, tmp_path / "other"])
    with pytest.raises(InputError, match="is a velocity, and"):
        build_model([folders[0] / "velocity.nii.gz", folders[1] / "warp.nii.gz"])
