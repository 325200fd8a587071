"""Model files: ours, statismo's and Scalismo's."""

import json
from pathlib import Path

import h5py
import numpy as np
import pytest

import cohorts
import scenes
from priorwarp import InputError, OutputError, Points, Space, build_model, read_model

FIXTURE = Path(__file__).parent / "data" / "model_format_1.h5"
CORONAL = Space((8, 1, 7), scenes.affine_of((8, 1, 7), (5, 1, 6), scenes.turn(10, 20, 5)))


def foreign_tree(version=9):
    """A model of 4 points in LPS, whose basis is neither orthogonal nor of full rank."""
    rng = np.random.default_rng(0)
    points, basis, variances = rng.normal(0, 20, (4, 3)), rng.normal(0, 9, (12, 3)) * [1, 1, 0], np.array([4, 0.25, 0])
    tree = {
        "representer/points": points.T,
        "representer/cells": np.array([[0, 1, 2], [0, 2, 3]]).T,
        "model/mean": points.ravel() + 1,
        "model/pcaBasis": basis * (np.sqrt(variances) if version == 8 else 1),
        "model/pcaVariance": variances,
    }
    return tree | ({} if version == 8 else {"version/majorVersion": 0, "version/minorVersion": version})


def as_hdf5(tree, path):
    with h5py.File(path, "w") as file:
        file.update(tree)
    return path


def as_json(tree, path):
    document = {"apiVersion": "1.1.1", "root": "/", "groups": {"/": {"links": []}}, "datasets": {}}
    for key, value in tree.items():
        group, name = key.split("/")
        if group not in document["groups"]:
            document["groups"][group] = {"links": []}
            document["groups"]["/"]["links"].append({"title": group, "collection": "groups", "id": group})
        document["groups"][group]["links"].append({"title": name, "collection": "datasets", "id": key})
        shape = {"class": "H5S_SIMPLE", "dims": np.shape(value)} if np.ndim(value) else {"class": "H5S_SCALAR"}
        document["datasets"][key] = {"shape": shape, "value": np.asarray(value).tolist()}
    path.write_text(json.dumps(document))
    return path


def stored_instance(file, theta):
    """By statismo's own formula, in LPS."""
    mean, basis, variances = (np.asarray(file[f"model/{key}"]) for key in ("mean", "pcaBasis", "pcaVariance"))
    return (mean + basis @ (np.sqrt(variances) * theta)).reshape(-1, 3)


@pytest.mark.parametrize(("write", "version"), [(as_hdf5, 9), (as_hdf5, 8), (as_json, 9)])
def test_other_tools_models_are_read(write, version, tmp_path):
    model = read_model(write(foreign_tree(version), tmp_path / "model.h5"))
    shape = model.instance([1.5, -2, 7])
    np.testing.assert_allclose(shape.points * scenes.FLIP, stored_instance(foreign_tree(), [1.5, -2, 7]), atol=1e-4)
    assert shape.cells.tolist() == [[0, 1, 2], [0, 2, 3]]
    np.testing.assert_allclose(model.coefficients(shape), [1.5, -2, 0], atol=1e-4)


def test_a_shape_model_has_the_types_that_scalismo_casts_to(tmp_path):
    model = build_model(cohorts.shapes(3), tmp_path / "model.h5")
    with h5py.File(tmp_path / "model.h5") as file:
        np.testing.assert_allclose(
            stored_instance(file, [1, -2]), model.instance([1, -2]).points * scenes.FLIP, atol=1e-4
        )
        assert file["representer"].attrs["datasetType"] == b"POLYGON_MESH"
        expected = {
            "model/mean": ((180,), "float32"),
            "model/pcaBasis": ((180, 2), "float32"),
            "model/pcaVariance": ((2,), "float32"),
            "representer/points": ((3, 60), "float32"),
            "representer/cells": ((3, 116), "int32"),
            "version/minorVersion": ((), "int32"),
        }
        assert {key: (file[key].shape, file[key].dtype.name) for key in expected} == expected


def test_a_field_model_is_right_for_a_reader_that_ignores_directions(tmp_path):
    space = Space((4, 5, 6), scenes.affine_of((4, 5, 6), (2, 3, 4), np.eye(3)[:, [2, 0, 1]] * [-1, 1, -1], (9, 8, 7)))
    build_model([cohorts.field(lambda x, k=k: k * x, space) for k in (1, 3)], tmp_path / "model.h5")
    with h5py.File(tmp_path / "model.h5", "a") as file:
        size, origin, spacing = (file["representer"][key][:, 0] for key in ("size", "origin", "spacing"))
        nodes = origin + spacing * np.indices(size).T.reshape(-1, 3)
        np.testing.assert_allclose(stored_instance(file, [0]), 2 * nodes, atol=1e-4)
        del file["priorwarp"]
    model = read_model(tmp_path / "model.h5")
    assert model.kind == "displacement"
    np.testing.assert_allclose(model.offsets.T, 2 * model.points, atol=1e-4)


@pytest.mark.parametrize(
    ("subjects", "options"),
    [
        (cohorts.shapes(4), {"alignment": "similarity"}),
        ([shape.points[:, :2] for shape in cohorts.shapes(4)], {}),
        ([Points(shape.points[:4], ("a", "ß", "=c", "d e")) for shape in cohorts.shapes(4)], {}),
        (cohorts.fields(), {"kind": "velocity"}),
        (cohorts.fields(space=CORONAL), {}),
    ],
)
def test_a_saved_model_is_the_same(subjects, options, tmp_path):
    model = build_model(subjects, tmp_path / "model.h5", **options)
    read = read_model(tmp_path / "model.h5")
    assert (read.description, read.alignment) == (model.description, model.alignment)
    assert getattr(read.reference, "labels", ()) == getattr(model.reference, "labels", ())
    np.testing.assert_allclose(read.points, model.points, atol=1e-4)
    np.testing.assert_allclose(cohorts.rows([read.sample(0)]), cohorts.rows([model.sample(0)]), atol=1e-4)


def test_format_1_still_opens():
    """It was built from the velocities k (x + (0, 0, 5)), for k = 0.1, 0.2 and 0.3, on an oblique grid."""
    model = read_model(FIXTURE)
    assert (model.kind, model.reference.shape) == ("velocity", (4, 3, 2))
    np.testing.assert_allclose(model.reference.affine, cohorts.oblique_space((4, 3, 2)).affine)
    np.testing.assert_allclose(model.vectors([1]).T, 0.1 * (model.points + np.array([0, 0, 5])), atol=1e-5)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"priorwarp/formatVersion": 2}, "has format 2"),
        ({"version/minorVersion": 7}, "found 0.7"),
        ({"model/mean": np.zeros(4)}, "a vector at each of its 4 points"),
        ({"model/pcaBasis": np.zeros((12, 2))}, "of shape"),
        ({"model/pcaBasis": np.full((12, 3), np.nan)}, "NaN"),
        ({"model/pcaVariance": [1.0, -1.0, 0]}, "negative variance"),
        ({"representer/cells": [[0], [1], [9]]}, "vertices 0 to 3"),
    ],
)
def test_faulty_models_are_refused(change, message, tmp_path):
    with pytest.raises(InputError, match=message):
        read_model(as_hdf5(foreign_tree() | change, tmp_path / "model.h5"))


@pytest.mark.parametrize("content", [b"", b"text", b"{", b"{}", FIXTURE.read_bytes()[:3000]], ids=len)
def test_other_files_are_refused(content, tmp_path):
    (tmp_path / "model.h5").write_bytes(content)
    with pytest.raises(InputError, match="cannot be read as a statistical model"):
        read_model(tmp_path / "model.h5")


@pytest.mark.parametrize("way", ["link", "group", "storage", "virtual"])
def test_no_other_file_is_read(way, tmp_path):
    other, path = as_hdf5(foreign_tree(), tmp_path / "other.h5"), as_hdf5(foreign_tree(), tmp_path / "model.h5")
    with h5py.File(path, "a") as file:
        del file[key := "model" if way == "group" else "model/mean"]
        if way == "storage":
            file.create_dataset(key, (12,), "u1", external=[(str(other), 0, 12)])
        elif way == "virtual":
            layout = h5py.VirtualLayout((12,), float)
            layout[:] = h5py.VirtualSource(str(other), key, (12,))
            file.create_virtual_dataset(key, layout)
        else:
            file[key] = h5py.ExternalLink(str(other), key)
    with pytest.raises(InputError, match="only what the file itself holds"):
        read_model(path)


def test_saving_replaces_nothing_unasked(tmp_path):
    model = build_model(cohorts.shapes(3), path := tmp_path / "model.h5")
    with pytest.raises(OutputError, match="exists"):
        model.save(path)
    with pytest.raises(OutputError, match=r"end in \.h5"):
        model.save(tmp_path / "model.ply")
    model.truncated(1).save(path, overwrite=True)
    assert read_model(path).rank == 1
    assert list(tmp_path.iterdir()) == [path]
