"""DICOM folders among a cohort's subjects and a model's training scans."""

from priorwarp.cohorts.roster import read_roster
from priorwarp.experiment.keys import settings_key
from priorwarp.training.naming import paired_by_name
from test_files_dicom import DATA, write


def test_a_series_folder_counts_as_one_scan(tmp_path):
    scans = [write(tmp_path / name, DATA + n) for n, name in enumerate(("01", "02"))]
    labels = [tmp_path / f"{scan.name}_labels.nii.gz" for scan in scans]
    for path in labels:
        path.touch()
    for sources in ([tmp_path], [tmp_path / "*"], scans + labels):
        subjects = read_roster(sources, tmp_path / "out")
        assert [(each.path, each.labels) for each in subjects] == list(zip(scans, labels, strict=True))
    assert paired_by_name([tmp_path]) == paired_by_name(scans + labels) == list(zip(scans, labels, strict=True))
    assert len({settings_key({"backend": {"type": "cpu"}, "fixed_mask": scan}) for scan in scans}) == 2
