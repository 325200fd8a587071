"""Real writes that fail part way, under a limit on the size of files, cost nothing that was there."""

import contextlib
from pathlib import Path

import numpy as np
import pytest

import cohorts
import priorwarp
from priorwarp.files import meshes
from priorwarp.files.netcdf import write_draws

resource = pytest.importorskip("resource")


@contextlib.contextmanager
def room_for(size):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


def contents(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


@pytest.mark.parametrize("suffix", [".nii", ".nii.gz", ".mha", ".mhd", ".nrrd", *meshes.SUFFIXES, ".csv", ".h5"])
def test_every_format(tmp_path, rng, suffix):
    points, path = rng.normal(size=(600, 3)), tmp_path / f"a{suffix}"
    mesh = priorwarp.Mesh(points) if suffix == ".xyz" else priorwarp.Mesh(points, np.arange(600).reshape(-1, 3))

    def write():
        if suffix == ".h5":
            priorwarp.build_model(cohorts.shapes(4)).save(path, overwrite=True)
        elif suffix == ".csv":
            priorwarp.write_points(priorwarp.Points(points), path, overwrite=True)
        elif suffix in meshes.SUFFIXES:
            priorwarp.write_mesh(mesh, path, overwrite=True)
        else:
            priorwarp.write_image(points, path, overwrite=True)

    write()
    before = contents(tmp_path)
    size = max(map(len, before.values()))
    for room in (0, size // 2, size - 20):
        with pytest.raises(priorwarp.OutputError, match="cannot be written"), room_for(room):
            write()
        assert contents(tmp_path) == before


def test_draws_fail_with_an_error_and_no_crash(tmp_path, rng):
    with pytest.raises(OSError, match="too large"), room_for(12_000):
        write_draws(tmp_path / "a.nc", {"posterior": {"x": rng.normal(size=(4, 500))}})


@pytest.mark.parametrize(
    "command",
    [
        "register fixed.nii.gz moving.nii.gz -o out --set sampler.iterations=1 --set alignment=none",
        "prior a.yaml -o out.html --samples 1 --modes 0",
        "apply run moving.nii.gz --to fixed -o out.nii",
        "parcellate 0.nii 1.nii 2.nii --kind velocity -o out --sweeps 2 --set sampler.chains=1",
        "model build 0.nii 1.nii 2.nii --kind velocity -o out.h5",
        "model report a.h5 0.nii -o out.html",
    ],
    ids=lambda command: " ".join(command.split()[:2]),
)
def test_every_command(cli, slices, tmp_path, monkeypatch, command):
    monkeypatch.chdir(tmp_path)
    Path("a.yaml").write_text("{fixed: fixed.nii.gz, moving: moving.nii.gz}")
    for number, field in enumerate(cohorts.fields(space=priorwarp.Space((9, 8), np.eye(4)))[:3]):
        field.save(f"{number}.nii")
    priorwarp.build_model(["0.nii", "1.nii", "2.nii"], "a.h5", kind="velocity")
    if command.startswith("apply"):
        priorwarp.register(*slices, "run", prior=None)
    assert cli(*command.split()).exit_code == 0
    before = contents(tmp_path)
    with room_for(4000):
        result = cli(*command.split(), "--overwrite")
    assert result.exit_code == 1
    assert "cannot be written: File too large" in result.stderr
    assert contents(tmp_path) == before
