"""Keeping posterior draws, and carrying data through them. Each draw here is an affine map, known in closed form."""

import csv
import logging
import shutil
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import nibabel
import numpy as np
import pytest
import SimpleITK as sitk
from scipy import ndimage

import priorwarp
import scenes
from priorwarp import Image, InputError, OutputError, Points, Run, Space, apply, homogeneous
from priorwarp.results.draws import Draws
from priorwarp.results.export import write_summary

COUNT = 7
LABELS = np.array([0, -3, 2, 614454277], np.int32)
SHAPES = {"volume": [(20, 18, 12), (17, 22, 15)], "slice": [(24, 20), (21, 27)], "coronal": [(24, 1, 20), (21, 1, 27)]}
either_way = pytest.mark.parametrize("to", ["fixed", "moving"])


def written(run, folder):
    folder.mkdir()
    run.write_transform(folder)
    write_summary(folder, dict(run.summary))
    return folder


def synthetic(kind, folder, count=COUNT):
    rng, (fixed_shape, moving_shape) = np.random.default_rng(1), SHAPES[kind]
    fixed_axes, moving_axes = scenes.turn(15, -10, 25) * [1, -1, 1], scenes.turn(-20, 5, 10)
    fixed = Space(fixed_shape, scenes.affine_of(fixed_shape, (1.5, 1.8, 2.5), fixed_axes))
    moving = Space(moving_shape, scenes.affine_of(moving_shape, (2.0, 1.5, 1.8), moving_axes, (3, -2, 1)), fixed)
    dim, control = fixed.dim, fixed.grid.parallel(-20, 7, (10,) * fixed.dim)
    pose = homogeneous(np.eye(dim) + rng.normal(0, 0.08, (dim, dim)), rng.normal(0, 2, dim))
    # Entries are whole multiples of the step, so the codes hold these affine changes exactly.
    linear, shift = rng.integers(-2, 3, (count, dim, dim)), rng.integers(-12, 13, (count, dim))
    nodes, step, estimate = np.indices(control.shape) - 4, 0.01, rng.normal(0, 0.03, (dim, dim))
    codes = np.einsum("kab,b...->ka...", linear, nodes) + shift.reshape(count, dim, *(1,) * dim)
    spread = (50 + control.points() @ np.arange(1, dim + 1) / 10).astype(np.float32)
    draws = Draws(codes.astype(np.int8), np.full(nodes.shape, step, np.float32), spread)
    displacement = np.einsum("ab,b...->a...", estimate, nodes).astype(np.float32)
    summary = {"format": "priorwarp-run", "format_version": 1, "header": "itk"}
    run = Run(fixed, moving, pose, control, displacement, summary, draws=draws)

    def in_world(matrix, offset):
        working, used = np.eye(4), [*range(dim), 3]
        moved = homogeneous(np.eye(dim) + matrix, offset - matrix @ np.full(dim, 4))
        working[np.ix_(used, used)] = pose @ control.affine @ moved @ control.inverse
        return moving.frame @ working @ np.linalg.inv(fixed.frame)

    maps = np.array([in_world(estimate + step * a, step * b) for a, b in zip(linear, shift, strict=True)])
    return SimpleNamespace(run=run, folder=written(run, folder), maps=maps, estimate=in_world(estimate, 0))


@pytest.fixture(scope="module", params=SHAPES)
def case(request, tmp_path_factory):
    return synthetic(request.param, tmp_path_factory.mktemp("draws") / "run")


@pytest.fixture
def volume(tmp_path):
    return synthetic("volume", tmp_path / "run")


def label_map(space):
    texture = scenes.waves(scenes.voxel_points(space.shape, space.affine), 3, (25, 50))
    return Image(LABELS[np.digitize(texture, np.quantile(texture, [0.3, 0.55, 0.8]))], space.affine)


def as_itk(image):
    lps = image.affine[:3] * scenes.FLIP[:, None]
    spacing = np.linalg.norm(lps[:, :3], axis=0)
    result = sitk.GetImageFromArray(image.data.reshape(image.space.shape3).T)
    result.SetOrigin(lps[:, 3])
    result.SetSpacing(spacing)
    result.SetDirection((lps[:, :3] / spacing).ravel())
    return result


def by_itk(image, matrices, target, to, interpolator):
    flip, onto, results = np.diag([*scenes.FLIP, 1]), as_itk(Image(np.zeros(target.shape), target.affine)), []
    for matrix in matrices:
        lps = flip @ (matrix if to == "fixed" else np.linalg.inv(matrix)) @ flip
        transform = sitk.AffineTransform(lps[:3, :3].ravel(), lps[:3, 3])
        results.append(sitk.GetArrayFromImage(sitk.Resample(as_itk(image), onto, transform, interpolator)).T)
    return np.reshape(results, (-1, *target.shape))


@either_way
def test_points_follow_each_draw(case, to):
    points = Points(scenes.probes((9, 9, 9), 40))
    found = apply(case.folder, points, to=to, draws=5)
    matrices = case.maps[:5] if to == "moving" else np.linalg.inv(case.maps[:5])
    expected = [nibabel.affines.apply_affine(matrix, points.coordinates) for matrix in matrices]
    np.testing.assert_allclose(found.coordinates, expected, atol=0.03 if to == "fixed" else 1e-4)
    alone = apply(Run.open(case.folder).drawn(3), points, to=to)
    np.testing.assert_allclose(found[3].coordinates, alone.coordinates, atol=1e-4)


def test_rough_draws_are_linear_between_nodes_and_hold_their_edge_values(volume, rng):
    run = volume.run
    codes, steps = rng.integers(-127, 128, run.draws.codes.shape, np.int8), rng.uniform(0, 0.002, run.draws.steps.shape)
    run = replace(run, draws=Draws(codes, steps.astype(np.float32), run.draws.spread))
    index = np.vstack([rng.uniform(-2, 11, (60, 3)), [0, 0, 0], [9, 9, 9]])
    found = apply(run, Points(run.control.to_world(index)), to="moving", draws=COUNT).coordinates
    for draw, field in enumerate(run.displacement + codes * steps):
        u = np.transpose([ndimage.map_coordinates(part, index.T, order=1, mode="nearest") for part in field])
        expected = nibabel.affines.apply_affine(run.pose @ run.control.affine, index + u)
        np.testing.assert_allclose(found[draw], expected, atol=1e-4)


@pytest.mark.parametrize(("suffix", "delimiter"), [(".csv", ","), (".tsv", "\t")])
def test_the_table_has_a_block_for_each_draw(volume, cli, tmp_path, suffix, delimiter):
    points, out = Points([[1, 2, 3], [-4, 5, 0], [0, 0, 1]], ("007", "=A1", "a, b")), tmp_path / f"out{suffix}"
    priorwarp.write_points(points, tmp_path / "in.mrk.json")
    assert not cli(
        "apply", volume.folder, tmp_path / "in.mrk.json", "--to", "moving", "--draws", 4, "-o", out
    ).exit_code
    header, *rows = csv.reader(out.read_text().splitlines(), delimiter=delimiter)
    assert header == ["draw", "label", "l", "p", "s"]
    assert [row[:2] for row in rows] == [[str(draw), label] for draw in range(4) for label in ("007", "'=A1", "a, b")]
    expected = np.vstack([nibabel.affines.apply_affine(matrix, points.coordinates) for matrix in volume.maps[:4]])
    np.testing.assert_allclose(np.array([row[2:] for row in rows], float), expected * scenes.FLIP, atol=1e-4)


def test_messages_come_once(volume, caplog):
    caplog.set_level(logging.INFO, "priorwarp")
    apply(volume.run, Points([[0, 0, 0], [40, 0, 0]]), to="fixed", draws=COUNT)
    assert (caplog.text.count("outside the fixed image"), caplog.text.count("largest residual")) == (1, 1)
    apply(volume.run, label_map(volume.run.fixed), to="moving", labels=True, draws=COUNT)
    assert caplog.text.count("largest residual") == 2


@either_way
def test_probabilities_and_volumes_match_simpleitk(case, to, tmp_path):
    source, target = case.run.spaces(to)
    labels = label_map(source)
    found = apply(case.folder, labels, to=to, labels=True, draws=COUNT, output=tmp_path / "p.1.nii.gz")
    masks = by_itk(labels, [case.estimate, *case.maps], target, to, sitk.sitkNearestNeighbor)[..., None] == LABELS
    expected, stored = masks[1:].mean(axis=0), nibabel.load(tmp_path / "p.1.nii.gz")
    assert ((expected > 0) & (expected < 1)).mean() > 0.1
    assert stored.shape == (*target.shape3, 4)
    np.testing.assert_allclose(stored.affine, target.affine, atol=1e-4)
    shares = stored.get_fdata().reshape(expected.shape)
    assert shares.max() <= 1
    np.testing.assert_allclose(shares.sum(axis=-1), 1, atol=1e-6)
    # The inverse is solved to a tolerance, which can tip a voxel that lies on a border.
    assert (abs(shares - expected) > 1e-6).mean() < (0.01 if to == "moving" else 0.001)
    np.testing.assert_allclose(sitk.GetArrayFromImage(sitk.ReadImage(tmp_path / "p.1.nii.gz")).T, stored.dataobj, 1e-6)
    np.testing.assert_allclose(found.probability(-3).data, shares[..., 1], atol=1e-6)

    voxel = np.linalg.norm(target.affine[:3, target.spanning], axis=0).prod()
    estimate, *volumes = masks.reshape(COUNT + 1, -1, 4).sum(axis=1) * voxel
    header, *rows = csv.reader((tmp_path / "p.1_volumes.csv").read_text().splitlines())
    assert header[:3] == ["label", "channel", f"estimate_mm{target.dim}"]
    assert [row[:2] for row in rows] == [[str(label), str(channel)] for channel, label in enumerate(LABELS)]
    figures = [estimate, np.mean(volumes, 0), np.std(volumes, 0, ddof=1), *np.percentile(volumes, [2.5, 50, 97.5], 0)]
    slack = 4 * voxel if to == "moving" else 1e-3
    np.testing.assert_allclose(np.array([row[2:] for row in rows], float).T, figures, atol=slack)


def test_counts_and_channels_beyond_a_byte(tmp_path):
    case = synthetic("slice", tmp_path / "run", count=300)
    moving, fixed = case.run.spaces("fixed")
    labels = Image(np.arange(1.0, 568).reshape(moving.shape), moving.affine)
    found = apply(case.run, labels, to="fixed", labels=True, draws=300, output=tmp_path / "p.nii")
    theirs = by_itk(labels, case.maps, fixed, "fixed", sitk.sitkNearestNeighbor)
    expected = np.stack([(theirs == label).mean(axis=0) for label in range(568)], axis=-1)
    assert found.labels == tuple(range(568))
    np.testing.assert_allclose(nibabel.load(tmp_path / "p.nii").get_fdata()[:, :, 0], expected, atol=1.01 / 300)


@either_way
def test_an_image_gives_its_mean_and_standard_deviation(case, to, tmp_path):
    source, target = case.run.spaces(to)
    image = Image(scenes.texture(scenes.voxel_points(source.shape, source.affine)) + 1e4, source.affine)
    apply(case.folder, image, to=to, draws=COUNT, output=tmp_path / "out.nii.gz")
    theirs = by_itk(image, case.maps, target, to, sitk.sitkLinear)
    for name, expected in {"out": theirs.mean(axis=0), "out_sd": theirs.std(axis=0, ddof=1)}.items():
        assert np.quantile(abs(nibabel.load(tmp_path / f"{name}.nii.gz").get_fdata() - expected), 0.98) < 0.1


def test_the_uncertainty_lies_on_the_fixed_grid(case):
    found, fixed = Run.open(case.folder).uncertainty(), case.run.fixed
    assert (found.data.shape, found.data.dtype) == (fixed.shape, np.float32)
    np.testing.assert_array_equal(found.affine, fixed.affine)
    np.testing.assert_allclose(found.values, 50 + fixed.grid.points() @ np.arange(1, fixed.dim + 1) / 10, atol=1e-4)


def test_the_command_prints_volumes_and_overwrites_nothing_unasked(volume, cli, tmp_path):
    path, table = scenes.save(label_map(volume.run.moving), tmp_path / "in.nii.gz"), tmp_path / "p_volumes.csv"
    words = "apply", volume.folder, path, "--to", "fixed", "--labels", "--draws", 3, "-o", tmp_path / "p.nii.gz"
    table.write_text("mine")
    assert "p_volumes.csv exists" in cli(*words).output
    assert (table.read_text(), (tmp_path / "p.nii.gz").exists()) == ("mine", False)
    output = cli(*words, "--overwrite").output
    assert "Label 614454277: " in output
    assert str(table) in output
    assert table.read_text().startswith("label,channel,")


def test_a_failure_leaves_neither_file(volume, tmp_path, monkeypatch):
    def fail(*_, **__):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(Path, "write_text", fail)
    with pytest.raises(OutputError, match="No space"):
        apply(volume.run, label_map(volume.run.moving), to="fixed", labels=True, draws=2, output=tmp_path / "p.nii")
    assert [path.name for path in tmp_path.iterdir()] == ["run"]


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        ("absent.csv", {"output": "out.mrk.json"}, r"\.csv or \.tsv"),
        ("absent.csv", {"output": "out.csv", "format": "ants"}, "give no format"),
        ("absent.csv", {"draws": 8}, r"keeps 7 draws.*--set sampler\.keep=8"),
        ("absent.csv", {"draws": 0}, "at least 1"),
        ("absent.csv", {"draws": 2.5}, "whole number"),
        ("absent.csv", {"draws": True}, "whole number"),
        ("absent.nii", {"draws": 1}, "at least 2"),
        ("absent.nii", {"labels": True, "output": "out.nrrd"}, "4-D NIfTI"),
        (Image(np.full((4, 4, 4), 0.5)), {"labels": True}, "whole numbers as labels, found 0.5"),
        (Image(np.full((4, 4, 4), np.nan)), {"labels": True}, "whole numbers as labels, found nan"),
        (Image(np.arange(2197).reshape(13, 13, 13)), {"labels": True}, "2,196 labels.*limit"),
    ],
)
def test_refusals(volume, data, options, message):
    with pytest.raises(priorwarp.PriorwarpError, match=message):
        apply(volume.folder, data, to="fixed", **{"draws": 3} | options)


def test_a_run_without_draws_says_how_to_get_them():
    run = Run.open(Path(__file__).parent / "data" / "run_format_1")
    assert run.draws is None
    for use in (run.uncertainty, lambda: run.drawn(0), lambda: apply(run, Points([0, 0, 0]), to="moving", draws=1)):
        with pytest.raises(InputError, match=r"no posterior draws.*--uncertainty"):
            use()


@pytest.mark.parametrize("damage", ["missing", "empty", "cut", "flipped", "another's"])
def test_a_damaged_file_matters_only_when_draws_are_used(volume, tmp_path, damage):
    path, point = volume.folder / "draws.npz", Points([0, 0, 0])
    whole = path.read_bytes()
    flipped = whole[:5000] + bytes([whole[5000] ^ 1]) + whole[5001:]
    path.unlink()
    if damage == "another's":
        shutil.copy(written(replace(volume.run, pose=np.eye(4)), tmp_path / "other") / path.name, path)
    elif damage != "missing":
        path.write_bytes({"empty": b"", "cut": whole[:5000], "flipped": flipped}[damage])
    np.testing.assert_allclose(apply(volume.folder, point, to="moving").coordinates[0], volume.estimate[:3, 3], 0, 1e-4)
    with pytest.raises(InputError, match=r"draws\.npz.*rerun"):
        apply(volume.folder, point, to="moving", draws=2)
