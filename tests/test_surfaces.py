"""Fitting one surface to another, from files to the run folder."""

import numpy as np
import pytest
from scipy.spatial import ConvexHull

import priorwarp
import scenes
import shapes
from priorwarp import ExperimentError, InputError, Mesh

BONE = shapes.bone()


def truth(x):
    return scenes.bend(x, 1.2) @ scenes.turn(5, -8, 12).T + [40, -25, 10]


TARGET = shapes.moved(shapes.bone(1300), truth)


def gap(run, points=BONE.points, target=TARGET):
    return shapes.distances(run.to_moving(points), target)


def test_the_command_needs_no_options(cli, tmp_path):
    priorwarp.write_mesh(BONE, tmp_path / "a.ply")
    priorwarp.write_mesh(TARGET, tmp_path / "b.stl")
    result = cli("register", tmp_path / "a.ply", tmp_path / "b.stl", "-o", tmp_path / "run")
    assert "Mean distance" in result.stdout
    run, fitted = priorwarp.Run.open(tmp_path / "run"), priorwarp.read_mesh(tmp_path / "run" / "fitted.ply")
    np.testing.assert_array_equal(fitted.cells, BONE.cells)
    np.testing.assert_allclose(fitted.points, run.to_moving(BONE.points), atol=1e-3)
    both_ways = shapes.distances(fitted.points, TARGET).mean(), shapes.distances(TARGET.points, fitted).mean()
    assert run.summary["surface"]["mean_mm"]["after"] == pytest.approx(np.mean(both_ways), rel=0.1)
    assert max(both_ways) < 0.1
    # The surface cannot show how far its points slid along it.
    assert np.linalg.norm(fitted.points - truth(BONE.points), axis=1).mean() < 2
    assert not run.summary["warnings"]
    np.testing.assert_array_equal(priorwarp.run(run.folder / "experiment.yaml").displacement, run.displacement)


def test_any_turn_is_found_and_meshes_from_memory_rerun(tmp_path):
    turned = shapes.moved(TARGET, lambda x: x @ scenes.turn(170, 40, -100).T)
    run = priorwarp.register(BONE, turned, tmp_path / "run")
    assert (
        np.linalg.norm(run.to_moving(BONE.points) - truth(BONE.points) @ scenes.turn(170, 40, -100).T, axis=1).mean()
        < 2
    )
    assert "turned by" in run.summary["warnings"][0]
    assert gap(priorwarp.run(run.folder / "experiment.yaml"), target=turned).mean() < 0.1


def test_a_messy_target_gives_the_same_fit():
    soup = np.arange(3 * len(TARGET.cells)).reshape(-1, 3)
    points = np.vstack([TARGET.points[TARGET.cells.ravel()], [[5000, 0, 0]]])
    messy = Mesh(points, np.vstack([soup[::2, ::-1], soup[1::2], soup[:99], [[0, 0, 1]]]))
    loose = Mesh(np.vstack([BONE.points, [[-900, 0, 0]]]), BONE.cells)
    found, clean = (priorwarp.register(*pair).to_moving(BONE.points) for pair in ((loose, messy), (BONE, TARGET)))
    assert np.linalg.norm(found - clean, axis=1).mean() < 0.1


@pytest.mark.parametrize("likelihood", ["signed_distance", {"type": "signed_distance", "at": "vertices"}])
def test_signed_distances(likelihood):
    assert gap(priorwarp.register(BONE, TARGET, likelihood=likelihood)).mean() < 0.1
    with pytest.raises(InputError, match=r"is open at \d+ vertices.*closest_point"):
        priorwarp.register(BONE, shapes.part(TARGET, TARGET.points[:, 2] < 30), likelihood=likelihood)


def test_label_maps_are_surfaces_too():
    def ellipsoid(radii):
        return scenes.picture(lambda x: np.linalg.norm(x / radii, axis=-1) < 1, (36, 36, 36), 1.5)

    fixed, moving = ellipsoid([16, 16, 16]), ellipsoid([20, 15, 12])
    for source in (fixed, shapes.sphere(radius=16)):
        run = priorwarp.register(source, moving, likelihood="signed_distance", alignment="none")
        landed = run.to_moving(shapes.sphere(radius=16).points)
        assert abs(np.linalg.norm(landed / [20, 15, 12], axis=1) - 1).mean() < 0.02
    with pytest.raises(InputError, match="active shape model"):
        priorwarp.register(BONE, scenes.picture(scenes.organ, (20, 20, 20), 4.0))


def test_a_cloud_as_the_target():
    assert gap(priorwarp.register(BONE, Mesh(TARGET.points))).mean() < 0.15


@pytest.mark.parametrize("axes", [[0, 1, 2], [0, 2, 1]])
def test_contours_in_an_axial_or_a_coronal_plane(tmp_path, axes):
    def radius(angles):
        return 20 + 3 * np.cos(3 * angles) + 2 * np.sin(2 * angles)

    fixed, moving = (
        shapes.moved(ring, lambda x: x[:, axes])
        for ring in (shapes.ring(150, lambda a: 20 + 2 * np.cos(3 * a)), shapes.ring(400, radius))
    )
    run = priorwarp.register(fixed, moving, tmp_path / "run")
    x, y, height = priorwarp.read_mesh(run.folder / "fitted.vtp").points[:, axes].T
    assert run.fixed.dim == 2
    assert abs(np.hypot(x, y) - radius(np.arctan2(y, x))).max() < 0.1
    assert abs(height).max() < 1e-4


def test_a_shape_model_as_the_fixed_input(tmp_path, rng):
    modes = [scenes.bend(BONE.points + 100 * n, 2) - BONE.points - 100 * n for n in range(3)]
    cohort = [Mesh(BONE.points + np.tensordot(rng.normal(size=3), modes, 1), BONE.cells) for _ in range(8)]
    model = priorwarp.build_model(cohort, tmp_path / "model.h5")
    target = shapes.moved(model.instance([1.5, -1, 0.5]), lambda x: x @ scenes.turn(0, 20, 0).T + 30)
    run = priorwarp.register(tmp_path / "model.h5", target)
    assert np.linalg.norm(run.to_moving(model.reference.points) - target.points, axis=1).mean() < 0.25
    assert run.summary["prior"]["coefficients"] == model.rank


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"likelihood": "ncc"}, "compares images.*closest_point"),
        ({"fixed_mask": np.ones((4, 4, 4))}, "takes no mask"),
        ({"moving": shapes.moved(TARGET, lambda x: x / 1000)}, "in millimetres"),
        ({"moving": shapes.moved(BONE, lambda x: x + 200), "alignment": "none"}, "none of it lies inside"),
        ({"moving": Mesh(np.ones((5, 3)))}, "no extent"),
    ],
)
def test_bad_input(settings, message):
    with pytest.raises((ExperimentError, InputError), match=message):
        priorwarp.run({"fixed": BONE, "moving": TARGET, **settings})


def test_a_mesh_that_misses_its_image_says_why(tmp_path):
    labels = scenes.picture(
        lambda x: np.linalg.norm(x - [60, 40, 0], axis=-1) < 12, (20, 20, 20), 2, centre=(60, 40, 0)
    )
    ball = shapes.moved(shapes.sphere(200, 11), lambda x: x - [60, 40, 0])
    with pytest.raises(InputError, match="RAS"):
        priorwarp.register(ball, labels, alignment="none")
    assert priorwarp.register(labels, ball, tmp_path / "run").summary["surface"]["mean_mm"]["after"] < 0.2


def test_a_smaller_cloud_is_matched_whole_and_a_part_as_a_part():
    def error(target, expected):
        run = priorwarp.register(BONE, Mesh(target))
        return np.linalg.norm(run.to_moving(BONE.points) - expected, axis=1).mean(), run.summary["surface"]["matched"]

    assert error(0.75 * BONE.points, 0.75 * BONE.points) == pytest.approx((0, 1), abs=0.2)
    assert error(BONE.points[BONE.points[:, 2] > 0], BONE.points) == pytest.approx((0, 0.55), abs=0.2)


def test_a_label_map_that_is_cut_off_is_a_partial_target():
    radii, ball = np.array([14, 10, 30]), shapes.sphere(400)
    whole = scenes.picture(lambda x: np.linalg.norm(x / radii, axis=-1) < 1, (24, 20, 48), 1.5)
    mesh, half = Mesh(ball.points * radii, ball.cells), np.indices(whole.data.shape)[2] < 24
    cropped = priorwarp.Image(whole.data[..., :24], whole.affine)
    for target, mask in ((cropped, None), (whole, half)):
        run = priorwarp.register(mesh, target, moving_mask=mask, alignment="rigid")
        assert np.ptp(run.to_moving(mesh.points)[:, 2]) == pytest.approx(60, rel=0.1)
        assert run.summary["surface"]["matched"] < 0.7


def test_two_landmarks_choose_between_a_symmetric_shapes_poses():
    ball, poles = shapes.sphere(300), np.array([[0, 0, 30], [0, 0, -30]])
    mesh = Mesh(ball.points * [14, 10, 30], ball.cells)
    run = priorwarp.register(mesh, mesh, fixed_landmarks=poles, moving_landmarks=-poles)
    assert run.summary["landmarks"]["mean_mm"]["aligned"] < 1
    assert not run.summary["surface"]["flipped"]


def test_a_coarse_mesh_counts_by_its_area():
    corners = 40.0 * np.indices((2, 2, 2)).reshape(3, -1).T - 20
    cube = Mesh(corners, ConvexHull(corners).simplices)
    run = priorwarp.register(cube, shapes.sphere(radius=25), prior="none")
    assert np.linalg.det(run.pose) ** (1 / 3) == pytest.approx(1, abs=0.04)
