"""Beginning a registration from ITK's and ANTs' transforms, and from earlier runs."""

import shutil

import numpy as np
import pytest
import SimpleITK as sitk

import priorwarp
import scenes
from priorwarp import ExperimentError, InputError, OutputError

HELD = {"alignment": "none", "sampler": {"iterations": 0}}
FAR = np.array([40.0, -25, 10])


def as_map(transform):
    """In RAS."""
    dim = transform.GetDimension()

    def mapped(points):
        flat = np.reshape(points, (-1, 3)) * scenes.FLIP
        flat[:, :dim] = [transform.TransformPoint(point[:dim]) for point in flat.tolist()]
        return (flat * scenes.FLIP).reshape(np.shape(points))

    return mapped


def turned(degrees=(10, -20, 100)):
    return sitk.Euler3DTransform((5, -3, 8), *np.radians(degrees), FAR.tolist())


def spline(dim, size=2.5):
    transform = sitk.BSplineTransform(dim)
    transform.SetTransformDomainOrigin([-50] * dim)
    transform.SetTransformDomainPhysicalDimensions([100] * dim)
    transform.SetTransformDomainMeshSize([4] * dim)
    transform.SetParameters(np.random.default_rng(1).normal(0, size, transform.GetNumberOfParameters()).tolist())
    return transform


def field_of(transform):
    dim = transform.GetDimension()
    return sitk.TransformToDisplacementField(transform, sitk.sitkVectorFloat64, [33] * dim, [-48] * dim, [3] * dim)


@pytest.fixture(scope="module")
def blank():
    """A pair for runs that take no step. The moving image is wide enough for any start."""
    return scenes.picture(scenes.texture, (24, 26, 20), 2.5, scenes.turn(10, 0, 20)), scenes.picture(
        scenes.texture, (20, 20, 20), 12.0
    )


def miss(run, transform, points=None):
    points = scenes.probes() if points is None else points
    return np.linalg.norm(run.to_moving(points) - as_map(transform)(points), axis=1).max()


@pytest.mark.parametrize("suffix", [".mat", ".tfm", ".txt", ".h5"])
def test_a_linear_file_is_held_with_its_centre(blank, tmp_path, suffix):
    affine = sitk.AffineTransform((scenes.turn(5, 10, 70) * [1.1, 1, 0.9]).ravel(), FAR, (10, -20, 5))
    sitk.WriteTransform(affine, path := tmp_path / f"a{suffix}")
    assert miss(priorwarp.register(*blank, start=path, **HELD), affine) < 1e-3


def test_files_go_in_ants_order_and_composites_in_itks(blank, tmp_path, cli):
    scale = sitk.ScaleTransform(3, (1.2, 0.9, 1))
    both = sitk.CompositeTransform([turned(), scale])
    for name, transform in {"both.h5": both, "scale.tfm": scale, "back.mat": turned().GetInverse()}.items():
        sitk.WriteTransform(transform, tmp_path / name)
    assert miss(priorwarp.register(*blank, start=tmp_path / "both.h5", **HELD), both) < 1e-3
    paths = [scenes.save(image, tmp_path / name) for image, name in zip(blank, ("f.nii", "m.nii"), strict=True)]
    starts = "--start", tmp_path / "scale.tfm", "--start", f"[{tmp_path / 'back.mat'},1]"
    held = "--set", "alignment=none", "--set", "sampler.iterations=0"
    assert cli("register", *paths, "-o", tmp_path / "run", *starts, *held).exit_code == 0
    assert miss(priorwarp.run(tmp_path / "run" / "experiment.yaml"), both) < 1e-3


@pytest.mark.parametrize("kind", ["ants", "spline", "composite", "field"])
def test_a_deformation_becomes_the_first_coefficients(blank, tmp_path, kind):
    whole = sitk.CompositeTransform([turned(), spline(3)])
    sitk.WriteImage(field_of(whole if kind == "field" else spline(3)), warp := tmp_path / "1Warp.nii.gz")
    sitk.WriteTransform(turned(), affine := tmp_path / "0GenericAffine.mat")
    field = sitk.DisplacementFieldTransform(field_of(spline(3)))
    sitk.WriteTransform(sitk.CompositeTransform([turned(), field]), composite := tmp_path / "Composite.h5")
    start = {"ants": [warp, affine], "spline": whole, "composite": composite, "field": warp}[kind]
    run = priorwarp.register(*blank, start=start, **HELD)
    assert miss(run, whole) < 0.25 < 1.5 < miss(run, turned())


def test_a_start_picks_the_stripe_that_the_images_cannot(tmp_path):
    """The true map shifts the middle by a whole period, and a shift by none fits nearly as well."""

    def stripes(x):
        return np.sin(x[..., 0] * 2 * np.pi / 8) + np.sin(x[..., 1] * 2 * np.pi / 11)

    def bump(x, size=8):
        return x + np.multiply.outer(size * np.exp(-(x**2).sum(-1) / 1250), [1, 0, 0])

    pair, points = scenes.pair(bump, (128, 128), 1.0, stripes), scenes.probes((12, 12, 0))
    grid = scenes.voxel_points((128, 128), scenes.affine_of((128, 128), (-1, -1, 1)))
    field = sitk.GetImageFromArray(((bump(grid, 7) - grid) * scenes.FLIP)[..., :2].swapaxes(0, 1), isVector=True)
    field.SetOrigin((-63.5, -63.5))
    start = sitk.CompositeTransform([sitk.AffineTransform(2), sitk.DisplacementFieldTransform(field)])
    assert scenes.error(priorwarp.register(*pair, alignment="none"), bump, points) > 3
    run = priorwarp.register(*pair, tmp_path / "run", alignment="none", start=start)
    assert scenes.error(run, bump, points) < 0.2
    np.testing.assert_array_equal(run.pose, np.eye(3))
    np.testing.assert_array_equal(priorwarp.run(run.folder / "experiment.yaml").displacement, run.displacement)


def test_a_rough_start_is_refined_in_2d(tmp_path):
    truth, rough = (sitk.Euler2DTransform((4, 6), np.radians(a), (b, 2)) for a, b in ((140, 3), (135, 5)))
    sitk.WriteTransform(rough, tmp_path / "a.mat")
    run = priorwarp.register(*scenes.pair(as_map(truth), (64, 64), 1.5), start=tmp_path / "a.mat", prior="none")
    assert miss(run, truth, scenes.probes((15, 15, 0))) < 0.2
    assert not run.summary["warnings"]


def test_an_earlier_run_serves_either_way_and_is_not_overwritten(oblique, tmp_path):
    points = scenes.probes()
    run = priorwarp.register(*oblique.paths, start=oblique.folder, **HELD)
    np.testing.assert_allclose(run.pose, oblique.run.pose, atol=1e-9)
    assert scenes.error(run, oblique.run.to_moving) < 0.1
    back = priorwarp.register(*oblique.paths[::-1], start={"file": oblique.run, "invert": True}, **HELD)
    assert np.linalg.norm(back.to_moving(oblique.run.to_moving(points)) - points, axis=1).mean() < 0.1
    copy = shutil.copytree(oblique.folder, tmp_path / "copy")
    with pytest.raises(OutputError, match="is an input"):
        priorwarp.register(*oblique.paths, copy, start=copy, overwrite=True)


@pytest.mark.parametrize(
    ("start", "message"),
    [
        (sitk.Euler2DTransform(), "2-D, and the images are 3-D"),
        (sitk.ScaleTransform(3, (-1, 1, 1)), "mirrors"),
        (sitk.ScaleTransform(3, (0, 1, 1)), "singular"),
        (sitk.TranslationTransform(3, (900, 0, 0)), "wholly outside"),
        ({"file": spline(3), "invert": True}, "InverseWarp"),
    ],
)
def test_a_start_that_cannot_serve_is_named(blank, start, message):
    with pytest.raises(InputError, match=message):
        priorwarp.register(*blank, start=start)


def test_other_files_and_folders_are_named(blank, tmp_path):
    np.savetxt(tmp_path / "flirt.mat", np.eye(4))
    with pytest.raises(InputError, match=r"flirt\.mat: cannot be read as an ITK transform"):
        priorwarp.register(*blank, start=tmp_path / "flirt.mat")
    with pytest.raises(ExperimentError, match="another folder"):
        priorwarp.register(*blank, start=tmp_path)


def test_a_mesh_is_fitted_from_a_start():
    """An ellipse fits itself as well after half a turn, so only the start can ask for that."""
    angles = np.linspace(0, 2 * np.pi, 60, endpoint=False)
    points = np.column_stack([30 * np.cos(angles), 15 * np.sin(angles), 0 * angles])
    ellipse = priorwarp.Mesh(points, np.column_stack([np.arange(60), np.roll(np.arange(60), -1)]))
    run = priorwarp.register(ellipse, ellipse, start=sitk.Euler2DTransform((0, 0), 3.1, (1, 0)))
    np.testing.assert_allclose(run.to_moving(points), -points, atol=1.5)


def test_a_run_in_memory_serves_between_coronal_slices():
    fixed, moving = scenes.pair(lambda x: x + np.array([3, 0, -2]), (40, 1, 44))
    first = priorwarp.register(fixed, moving)
    assert (
        scenes.error(priorwarp.register(fixed, moving, start=first, **HELD), first.to_moving, scenes.probes((9, 0, 9)))
        < 0.05
    )


@pytest.mark.parametrize(
    ("text", "inverted"),
    [("a.mat", [False]), ("[a.mat,1]", [True]), ("'[a.mat,1]'", [True]), ("[{file: a.mat}, [a.mat,1]]", [False, True])],
)
def test_a_start_given_by_set_is_found_from_the_working_directory(slices, tmp_path, monkeypatch, text, inverted):
    (tmp_path / "e.yaml").write_text("fixed: fixed.nii.gz\nmoving: moving.nii.gz\n")
    (here := tmp_path / "here").mkdir()
    (here / "a.mat").touch()
    monkeypatch.chdir(here)
    starts = priorwarp.load_experiment("../e.yaml", [f"start={text}"]).start
    assert [(each.file, each.invert) for each in starts] == [(here / "a.mat", flag) for flag in inverted]
