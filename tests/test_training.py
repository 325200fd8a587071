"""Finding the scans to train on, and refusing bad ones."""

import json

import numpy as np
import pytest

import beans
import priorwarp
from priorwarp import Image, InputError, Mesh, OutputError
from priorwarp.results.stored import FORMAT
from priorwarp.training.naming import all_pairs, paired_by_name


def paired(folder, names):
    for name in names.split():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(json.dumps({"format": FORMAT} if name.startswith("run/") else {}))
    return " ".join(str(path.relative_to(folder)) for pair in paired_by_name([folder]) for path in pair)


@pytest.mark.parametrize(
    ("pairs", "others"),
    [
        ("001.nii.gz 001_labels.nii.gz 002.nii.gz 002.stl", "notes.txt model.h5 ._001.nii.gz"),
        ("1.nii 1-seg.nrrd 10.nii 10.seg.nrrd 11.mhd 11_Mask.mha", "11.raw"),
        ("imagesTr/hip_001.nii.gz labelsTr/hip_001.nii.gz", "imagesTs/hip_001.nii.gz dataset.json"),
        ("imagesTr/a_001_0000.nii.gz labelsTr/a_001.nii.gz imagesTr/a_002_0000.nii.gz labelsTr/a_002.nii.gz", ""),
        ("volume-0.nii segmentation-0.nii volume-1.nii segmentation-1.nii", "run/summary.json run/labels.nii.gz"),
        ("case1/imaging.nii case1/segmentation.nii case2/ct.hdr case2/gt.nii", "case2/ct.img"),
        ("s1.nii s1_liver_mask.nii s2.nii s2_liver.ply", "s3.nii"),
        ("1_T1w.nii 1_dseg.nii 2.nii 2_segm.nii 3.nii 3_roi.nii", ""),
        ("c1/ct.nii c1/gt.nii c2/ct.nii c2/gt.nii", "c2/summary.json"),
    ],
)
def test_names(tmp_path, pairs, others):
    assert paired(tmp_path, f"{pairs} {others}") == pairs


@pytest.mark.parametrize(
    ("names", "message"),
    [
        ("1.nii 1_labels.nii 1.stl", r"1.nii has both .*1.stl and .*1_labels.nii"),
        ("1_t1.nii 1_t2.nii 1_seg.nii", r"could belong to .*1_t1.nii or to .*1_t2.nii"),
        ("1.nii 2_labels.nii", "2_labels.nii has no image"),
        ("1.nii 1_2_seg.nii", "1_2_seg.nii has no image"),
        ("1.nii 2.nii", "None of the 2 files"),
        ("notes.txt", "holds no images"),
    ],
)
def test_names_that_do_not_settle_it(tmp_path, names, message):
    with pytest.raises(InputError, match=message):
        paired(tmp_path, names)


def test_given_pairs_mend_a_folder_and_nothing_counts_twice(tmp_path, caplog):
    folder, again = tmp_path / "a", tmp_path / "a/../a"
    folder.mkdir()
    for name in ("1.nii", "1_seg.nii", "2.nii", "drawn_mask.nii", "3.nii", "3_seg.nii", "3.stl"):
        (folder / name).touch()
    given = [(again / "2.nii", again / "drawn_mask.nii"), (folder / "3.nii", folder / "3.stl")]
    found = all_pairs([folder, again, *given, (again / "3.nii", again / "3.stl")])
    assert found == [*given, (folder / "1.nii", folder / "1_seg.nii")] and "WARNING" not in caplog.text


def test_the_command_takes_folders_and_pairs_and_overwrites_nothing(cli, tmp_path, caplog):
    scans, more, output = beans.folder(tmp_path / "a", 2), beans.folder(tmp_path / "b", 3), tmp_path / "asm.h5"
    pair = more / "002.nii.gz", more / "002_labels.nii.gz"
    result = cli("model", "train", scans, "--pair", *pair, "--flexibility", 0, "--label", 1, "-o", output)
    assert "2-D shape model of rank 2" in result.output and "intensity profiles" in result.output
    assert f"Training on 3 scans, such as {pair[0]} with {pair[1]}." in caplog.text
    with pytest.raises(OutputError, match="exists"):
        priorwarp.train_model(scans, output)


def test_a_turn_is_believed_only_where_the_shape_shows_it(caplog):
    x, y = np.indices((50, 50)) - 25
    ovals = [np.hypot(x / a, y / b) < 1 for a, b in ((16, 15), (15, 16))]
    model = priorwarp.train_model([(oval * (50 + x), oval) for oval in ovals], flexibility=0, threads=1)
    assert not caplog.text.count("WARNING") and model.variances.sum() / len(model.points) == pytest.approx(0.5, rel=0.5)
    priorwarp.train_model([beans.scan(0), beans.scan(0, degrees=90)], threads=1)
    assert "matches only when turned by" in caplog.text


def ring(centre, is_closed=True):
    angles, numbers = np.linspace(0, 2 * np.pi, 30, endpoint=False), np.arange(30)
    points = np.column_stack([np.cos(angles), np.sin(angles)]) * 10 + centre
    return Mesh(points, np.column_stack([numbers, np.roll(numbers, 1)])[1 - is_closed :])


IMAGE, LABELS = beans.scan(0, shift=(100, 100, 0))


@pytest.mark.parametrize(
    ("pair", "options", "message"),
    [
        ((IMAGE, ring(-100)), {}, "With RAS and LPS swapped, 100% would"),
        ((IMAGE, ring(400)), {}, "would not mend that"),
        ((IMAGE, ring(100, is_closed=False)), {}, "not a closed contour"),
        ((IMAGE, Image(LABELS.data)), {}, "lies mostly outside"),
        ((IMAGE, LABELS.data[1:]), {}, "needs its image's shape"),
        ((LABELS, IMAGE), {}, "expected a label map"),
        ((IMAGE, LABELS), {"labels": 2}, "no voxel with the label 2"),
        ((IMAGE, LABELS), {"flexibility": -1}, "flexibility"),
        ((IMAGE, "nowhere.nii"), {}, "there is no file"),
        (beans.scan(0, 3), {}, "is 3-D, and image 1 is 2-D"),
        (None, {}, "at least two"),
    ],
)
def test_bad_pairs(tmp_path, pair, options, message):
    with pytest.raises(InputError, match=message):
        priorwarp.train_model([(IMAGE, LABELS)] + [pair] * bool(pair), tmp_path / "asm.h5", **options)
    assert not list(tmp_path.iterdir())


def test_an_unwritable_output_is_refused_before_the_scans_are_read(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(OutputError, match="cannot be written"):
        priorwarp.train_model([(IMAGE, LABELS)], tmp_path / "file/asm.h5")
