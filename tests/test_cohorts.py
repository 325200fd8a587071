"""Many subjects at once, on real Dask workers."""

import csv
import os
import signal
import subprocess
import sys
import threading
import time

import distributed
import numpy as np
import psutil
import pytest

import priorwarp
import scenes
import shapes
from priorwarp import ExperimentError, InputError, OutputError
from priorwarp.cohorts import workers
from priorwarp.cohorts.doubts import Entry, majority, ranked
from priorwarp.cohorts.roster import Subject, read_roster

PLAIN = {"prior": {"learn": False}, "pyramid": {"search": False}, "sampler": {"iterations": 10}}
"""A quick registration. The manual's cohort runs the default one."""
RADII = [17, 19, 19.5, 20, 20.5, 21]


def disc(radius):
    def scene(x):
        return scenes.texture(x * 20 / radius) / (1 + np.exp(2 * (np.linalg.norm(x, axis=-1) - radius)))

    return scenes.picture(scene, (40, 40), 1.5)


@pytest.fixture
def table(tmp_path):
    rows = [["ID", "Image", "labels", "group", "age"]]
    for number, radius in enumerate(RADII):
        scenes.save(disc(radius), tmp_path / f"{number}.nii.gz")
        labels = scenes.picture(lambda x, r=radius: np.linalg.norm(x, axis=-1) < r, (40, 40), 1.5)
        scenes.save(labels, tmp_path / f"{number}_labels.nii.gz")
        rows.append([f"00{number}", f"{number}.nii.gz", f"{number}_labels.nii.gz", "ab"[number % 2], 60 + number])
    rows[2][0] = "../<b>=1"
    with (tmp_path / "subjects.csv").open("w", newline="", encoding="utf-8-sig") as file:
        csv.writer(file, delimiter=";").writerows(rows)
    return tmp_path / "subjects.csv"


@pytest.fixture(scope="module")
def cluster():
    options = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with distributed.LocalCluster(n_workers=2, **options) as started:
        yield started


def test_from_scans_to_regions_despite_a_bad_subject_and_a_killed_worker(cli, cluster, table, tmp_path):
    whole, folder = (tmp_path / "3.nii.gz").read_bytes(), tmp_path / "study"
    (tmp_path / "3.nii.gz").write_bytes(whole[:500])
    with distributed.Client(cluster, set_as_default=False) as client:
        victim = min(client.run(os.getpid).values())

    def kill():
        while not (folder / "subjects").exists() and not (folder / "report.html").exists():
            time.sleep(0.005)
        os.kill(victim, signal.SIGKILL)

    threading.Thread(target=kill, daemon=True).start()
    words = "cohort", table, "-o", folder, "--scheduler", cluster.scheduler_address, "--set", "regions.sampler.draws=4"
    words += "--set", "regions.sampler.chains=2"
    words += "--set", f"registration={PLAIN}"
    result = cli(*words)
    assert not psutil.pid_exists(victim)
    assert result.exit_code == 1
    assert "5 of 6 are registered" in result.stdout
    assert "The subject '003' failed" in result.stderr
    assert not list(folder.rglob(".priorwarp-partial-*"))
    page = (folder / "report.html").read_text()
    assert "<b>=1" not in page
    assert page.index(">003<") < page.index(">000<")
    assert (folder / "regions" / "regions.nii.gz").is_file()

    # The first subject is far the smallest, and the template must not take after it.
    area = np.count_nonzero(priorwarp.read_image(folder / "labels.nii.gz").data) * 1.5**2
    assert (area / np.pi) ** 0.5 == pytest.approx(np.exp(np.log(np.delete(RADII, 3)).mean()), rel=0.03)

    (tmp_path / "3.nii.gz").write_bytes(whole)
    before = (folder / "subjects" / "000" / "warp.nii.gz").stat().st_mtime_ns
    assert "6 of 6 are registered, 1 of them now" in cli(*words).stdout
    scenes.save(disc(18), tmp_path / "4.nii.gz")
    (folder / "subjects" / "005" / "velocity.nii.gz").unlink()
    again = priorwarp.run(folder / "experiment.yaml", folder)
    assert again.summary["registered"] == 2
    assert (folder / "subjects" / "000" / "warp.nii.gz").stat().st_mtime_ns == before
    assert priorwarp.build_model(list(again.runs.values())).kind == "velocity"
    (folder / "results.csv").write_text("my notes")
    table.write_text("\n".join(table.read_text().splitlines()[:-1]))
    changed = priorwarp.run(
        folder / "experiment.yaml", folder, overrides=["registration.likelihood.weight=2", "regions=false"]
    )
    assert changed.summary["registered"] == 5
    assert (folder / "earlier" / "results.csv").read_text() == "my notes"
    assert set(folder.glob("subjects/*")) == set(changed.runs.values())
    assert not (folder / "regions").exists()


@pytest.mark.skipif(sys.platform != "linux", reason="It sets the CPU affinity.")
def test_a_killed_batch_resumes_and_keeps_to_its_core_and_its_scratch_folder(cli, cluster, tmp_path):
    scans, scratch, folder = tmp_path / "scans", tmp_path / "scratch", tmp_path / "study"
    scans.mkdir(), scratch.mkdir()
    for number in range(20):
        scenes.save(disc(18 + number / 8), scans / f"{number:02}.nii")
    (scans / "07.nii").write_bytes(b"damaged")
    words = ["cohort", scans, "-o", folder, "--template", scans / "10.nii", "--no-regions"]
    words += ["--set", f"registration={PLAIN | {'alignment': 'none', 'sampler': {'iterations': 3}}}"]
    core = min(os.sched_getaffinity(0))
    command = ["taskset", "-c", str(core), sys.executable, "-m", "priorwarp", *words]
    process = psutil.Popen(command, env=os.environ | {"TMPDIR": str(scratch)}, cwd=scans, stderr=subprocess.DEVNULL)
    while not list(folder.glob("subjects/02/.cohort-key")):
        assert process.poll() is None
        time.sleep(0.01)
    children = [child for child in process.children() if "spawn_main" in " ".join(child.cmdline())]
    assert [child.cpu_affinity() for child in children] == [[core]]
    assert list(scratch.iterdir())
    process.terminate()
    assert process.wait() == 128 + signal.SIGTERM
    assert not psutil.wait_procs(children, 10)[1]
    assert not list(scratch.iterdir())
    assert len(list(scans.iterdir())) == 20

    finished = len(list(folder.glob("subjects/*/.cohort-key")))
    result = cli(*words, "--scheduler", cluster.scheduler_address)
    assert 3 <= finished < 19
    assert f"19 of 20 are registered, {19 - finished} of them now" in result.stdout
    assert "The subject '07' failed" in result.stderr
    assert not list(folder.rglob(".priorwarp-partial-*"))


def test_an_interrupted_rerun_keeps_the_last_results(cluster, table, tmp_path, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    table.write_text("id,image,note\n=A1,1.nii.gz,@x\n-b,2.nii.gz,-2.5\n")
    folder, keys = tmp_path / "study", {"scheduler": cluster.scheduler_address, "regions": False, "rounds": 1}
    keys["registration"] = PLAIN
    priorwarp.register_cohort(table, folder, **keys)
    before = {name: (folder / name).read_bytes() for name in ("results.csv", "report.html", "template.nii.gz")}
    rows = csv.DictReader(before["results.csv"].decode().splitlines())
    assert {row["id"]: row["note"] for row in rows} == {"'=A1": "'@x", "'-b": "-2.5"}
    with monkeypatch.context() as patch:
        patch.setattr("priorwarp.cohorts.running._Job.register", interrupt)
        for weight in (2, 3):
            with pytest.raises(KeyboardInterrupt):
                priorwarp.register_cohort(table, folder, overrides={"registration.likelihood.weight": weight}, **keys)
    assert not (folder / "report.html").exists()
    assert {name: (folder / "earlier/last-finished" / name).read_bytes() for name in before} == before
    priorwarp.register_cohort(table, folder, **keys)
    assert not (folder / "earlier").exists()

    before = {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*.nii.gz")}
    monkeypatch.setattr("priorwarp.cohorts.folder.DEFAULTS", 3)
    assert priorwarp.register_cohort(table, folder, **keys).summary["registered"] == 2
    assert {name: (folder / "earlier/defaults-2" / name).read_bytes() for name in before} == before


def test_it_gives_up_when_every_worker_has_left(monkeypatch):
    monkeypatch.setattr(workers, "_WAIT", 0.3)
    options = {"n_workers": 1, "processes": False, "host": "127.0.0.1", "protocol": "tcp"}
    with (
        distributed.LocalCluster(dashboard_address="127.0.0.1:0", **options) as cluster,
        workers.started(cluster.scheduler_address, None, 1, 1) as pool,
    ):
        assert list(pool.each(time.sleep, [(0.7,)], lambda share: None)) == [None]
        cluster.scale(0)
        while pool.client.nthreads():
            time.sleep(0.01)
        with pytest.raises(ExperimentError, match="Every worker has left"):
            list(pool.each(abs, [(1,)], lambda share: None))


def test_meshes_on_this_machine_which_listens_only_to_itself(tmp_path):
    for number, stretch in enumerate([1.3, 1.0, 0.9]):
        ring = shapes.ring(60 + 9 * number, lambda a: 20 + 3 * np.cos(3 * a) + 2 * np.sin(2 * a))
        priorwarp.write_mesh(shapes.moved(ring, lambda x, s=stretch: x * s), tmp_path / f"{number}.vtp")
    heard, is_done = set(), threading.Event()

    def listen():
        while not is_done.wait(0.2):
            for process in [psutil.Process(), *psutil.Process().children(recursive=True)]:
                try:
                    heard.update(c.laddr.ip for c in process.net_connections() if c.status == psutil.CONN_LISTEN)
                except psutil.Error:
                    continue

    threading.Thread(target=listen, daemon=True).start()
    try:
        done = priorwarp.register_cohort(tmp_path / "*.vtp", tmp_path / "study", workers=2, rounds=1)
    finally:
        is_done.set()
    assert heard == {"127.0.0.1"}
    template = priorwarp.read_mesh(done.summary["template"]["path"])
    assert np.linalg.norm(template.points, axis=1).mean() == pytest.approx(20 * (1.3 * 0.9) ** (1 / 3), rel=0.02)
    assert len(priorwarp.build_model([run / "fitted.ply" for run in done.runs.values()]).points) == 60


def test_a_folder_pairs_labels_with_their_scans(table):
    subjects = read_roster([table.parent], table.parent / "study")
    assert [(each.id, each.labels.name) for each in subjects] == [(str(n), f"{n}_labels.nii.gz") for n in range(6)]
    listed = read_roster([table], table.parent / "study")
    assert (listed[0].id, listed[0].group, listed[0].covariates) == ("000", "a", {"age": "60"})
    assert listed[1].folder_name == "%2E.%2F%3Cb%3E%3D1"
    assert Subject("t\udceate", table).folder_name == "t%EAte"


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        ("img_01.nii seg_1.nii img_02.nii 3_mask.nii", {"img_01": "seg_1.nii", "img_02": None}),
        ("a_t1.nii a_GT.nrrd b_t1.nii b.seg.nrrd", {"a_t1": "a_GT.nrrd", "b_t1": "b.seg.nrrd"}),
        ("a_roi.nii a_roi_seg.nii b_roi.nii", {"a_roi": "a_roi_seg.nii", "b_roi": None}),
        ("a_seg.nii b_seg.nii", {"a_seg": None, "b_seg": None}),
        ("a.ply b.ply", {"a": None, "b": None}),
    ],
)
def test_labels_are_paired_as_for_training(tmp_path, names, expected):
    for name in names.split():
        (tmp_path / name).touch()
    subjects = read_roster([tmp_path], tmp_path / "study")
    assert {each.id: each.labels and each.labels.name for each in subjects} == expected


@pytest.mark.parametrize(
    ("text", "settings", "message"),
    [
        ("id,image\na,0.nii.gz\nA,1.nii.gz", {}, "'A' is given twice"),
        ("id,scan\na,0.nii.gz", {}, "'image' or 'mesh'"),
        ("id,image\na,0.nii.gz\nb,", {}, "line 3: its 'image' is blank"),
        ("image\nx.nii.gz\ny.nii.gz", {}, "No subject can be read"),
        ("image\n0.nii.gz\nstudy/labels.nii.gz", {}, "the cohort writes there"),
        ("image\n0.nii.gz\n1.nii.gz", {"registration": {"likelihod": "mi"}}, "Did you mean 'likelihood'"),
        ("image\n0.nii.gz\n1.nii.gz", {"regions": {"spacin": 3}}, "Did you mean 'spacing'"),
    ],
)
def test_what_would_stop_all_is_refused_before_any_work(table, tmp_path, text, settings, message):
    table.write_text(text)
    with pytest.raises((InputError, ExperimentError, OutputError), match=message):
        priorwarp.register_cohort(table, tmp_path / "study", **settings)
    assert not (tmp_path / "study").exists()


def test_a_folder_of_other_things_is_refused(table):
    with pytest.raises(OutputError, match="not a cohort's"):
        priorwarp.register_cohort(table, table.parent)


def test_the_majority_and_the_doubtful(tmp_path, rng):
    truth = rng.integers(0, 4, (12, 12)).astype(np.uint8)
    paths = [
        scenes.save(priorwarp.Image(labels), tmp_path / f"{n}.nii")
        for n, labels in enumerate([(truth + 1) % 4, truth, truth, np.where(truth == 3, 0, truth), truth])
    ]
    labels, scores = majority(paths)
    np.testing.assert_array_equal(labels.data, truth)
    assert scores == pytest.approx([0, 1, 1, 2 / 3, 1])
    entries = [Entry(Subject(str(n), path), figures={"label_dice": scores[n]}) for n, path in enumerate(paths)]
    entries[4].error = "unreadable"
    assert [(each.subject.id, each.status) for each in ranked(entries)][:4] == [
        ("4", "failed"),
        ("0", "doubtful"),
        ("3", "doubtful"),
        ("1", "ok"),
    ]
