"""What is too large is refused before the work, with the figures."""

import sys
import tracemalloc

import nibabel
import numpy as np
import psutil
import pytest

import priorwarp
import scenes
from priorwarp import ExperimentError, InputError, kernels, memory, runner
from priorwarp.experiment import document, footprint

linux = pytest.mark.skipif(sys.platform != "linux", reason="The limits are Linux's.")


@pytest.fixture
def machine(tmp_path, monkeypatch):
    """Writes the files through which Linux tells a process its limits."""

    def write(files):
        for name, text in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(text)

    monkeypatch.setattr(memory, "_ROOT", tmp_path)
    return write


def container(limit):
    stat = "anon 1000000\nfile 900000000\n"
    return {"proc/self/cgroup": "0::/\n", "sys/fs/cgroup/memory.max": f"{limit}\n", "sys/fs/cgroup/memory.stat": stat}


@linux
@pytest.mark.parametrize(
    "files",
    [
        container(51_000_000),
        {
            "proc/self/cgroup": "0::/job/step\n",
            "sys/fs/cgroup/job/step/memory.max": "max\n",
            "sys/fs/cgroup/job/step/memory.stat": "anon 5\n",
            "sys/fs/cgroup/job/memory.max": "60000000\n",
            "sys/fs/cgroup/job/memory.stat": "anon 9000000\nshmem 1000000\n",
        },
        {
            "proc/self/cgroup": "5:cpu,cpuacct:/\n4:memory:/docker/hidden\n",
            "sys/fs/cgroup/memory/memory.limit_in_bytes": "70000000\n",
            "sys/fs/cgroup/memory/memory.stat": "total_cache 30000000\ntotal_rss 20000000\n",
        },
    ],
    ids=["container", "job", "version 1"],
)
def test_a_cgroups_limit_counts_and_its_caches_do_not(machine, files):
    machine(files)
    assert memory.available_memory() == (50_000_000, "within the container's or the job's limit")


@linux
def test_a_huge_header_under_ulimit_is_refused_with_the_estimate(cli, slices, tmp_path):
    header, process = nibabel.Nifti1Header(), psutil.Process()
    header.set_data_shape((1024, 1024, 1024))
    (tmp_path / "a.nii").write_bytes(header.binaryblock + bytes(4))
    limits = process.rlimit(psutil.RLIMIT_AS)
    process.rlimit(psutil.RLIMIT_AS, (process.memory_info().vms + 600_000_000, limits[1]))
    try:
        result = cli("register", tmp_path / "a.nii", slices[1], "-o", tmp_path / "run")
    finally:
        process.rlimit(psutil.RLIMIT_AS, limits)
    assert result.exit_code == 1
    assert "needs about 214.75 GB" in result.stderr and "under `ulimit -v`" in result.stderr


@linux
@pytest.mark.parametrize(
    ("shape", "settings", "message"),
    [
        ((100, 100, 100), {}, r"the fixed image: .* needs about 0\.20 GB"),
        ((48, 48, 48), {"pyramid": {"control_step": 1}}, r"This run needs about .* 0\.15 GB .* pyramid\.spacing=2\.$"),
        ((48, 48, 48), {"uncertainty": {"keep": 2000}}, r"This run needs about .*sampler\.keep"),
        ((48, 48), {"sampler": {"type": "mh", "draws": 10**7}}, r"This run needs about 160\."),
    ],
)
def test_a_run_that_would_not_fit_does_not_start(machine, monkeypatch, rng, shape, settings, message):
    machine(container(151_000_000))
    monkeypatch.delattr(runner, "aligned")
    with pytest.raises(InputError, match=message):
        priorwarp.register(*rng.random((2, *shape), np.float32), **settings)


def test_the_estimate_is_near_what_is_allocated(monkeypatch):
    images, estimates = scenes.pair(shape=(64, 64, 64), spacing=1.0, scene=scenes.texture), []
    settings = {"alignment": "none", "sampler": {"iterations": 8}, "threads": 1}

    def begin(needed, *_):
        estimates.append(needed)
        tracemalloc.start()

    priorwarp.register(*scenes.pair(shape=(12, 12, 12)), **settings)  # It compiles.
    monkeypatch.setattr(footprint, "require_memory", begin)
    try:
        priorwarp.register(*images, **settings)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert 0.7 * peak < estimates[0] - footprint._LIBRARIES < 2.5 * peak


@pytest.mark.parametrize(
    ("text", "message"),
    [("#" * 4_000_001, "at most 4,000,000 bytes"), ("a: [" + "1," * 1_000_000, "over the limit")],
    ids=["bytes", "values"],
)
def test_a_large_experiment_is_refused_before_all_of_it_is_parsed(tmp_path, monkeypatch, text, message):
    monkeypatch.setattr(document, "MAX_VALUES", 500)
    (tmp_path / "a.yaml").write_text(text)
    with pytest.raises(ExperimentError, match=message):
        priorwarp.load_experiment(tmp_path / "a.yaml")


def test_a_dense_rank_over_the_limit_is_refused(rng):
    with pytest.raises(ExperimentError, match="20,000 dense modes are over the limit of 10,000"):
        priorwarp.Process.of(kernels.matern(length_scale=1), rng.random((30_000, 3)), rank=60_000)
    with pytest.raises(ExperimentError, match="over the limit of 2000"):
        priorwarp.Process.of(kernels.elastic_body(length_scale=50), priorwarp.Grid((100, 100), np.eye(3)), rank=5000)
