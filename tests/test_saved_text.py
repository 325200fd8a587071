"""Landmarks, subject tables and YAML, as people and spreadsheets save them."""

import csv
import io
from unicodedata import normalize

import numpy as np
import pytest

from priorwarp import ExperimentError, InputError, Points, load_experiment, read_points, write_points
from priorwarp.cohorts.roster import read_roster
from priorwarp.files.tables import cell_text, text_cell
from priorwarp.regions.subjects import groups_of

POINTS = [["label", "r", "a", "s"], ["nose", "-1.5", "2.25", "3"], ["épine", "40", "5e1", "6"], ["ear", "7", "8", "9"]]
SUBJECTS = [["id", "image", "group"], ["01", "scans/é b.nii", "ill"], ["02", "c.nii", "NA"]]


def saved(rows, delimiter=",", end="\n", encoding="utf-8", above=(), cell=str, title=str, margin=0, **options):
    rows = [*above, map(title, rows[0]), *(map(cell, row) for row in rows[1:])]
    writer = csv.writer(text := io.StringIO(), delimiter=delimiter, lineterminator=end, **options)
    writer.writerows([*[""] * margin, *row, *[""] * margin] for row in rows)
    return text.getvalue().encode(encoding)


WAYS = {
    "CSV UTF-8": {"encoding": "utf-8-sig", "end": "\r\n"},
    "Unicode text": {"encoding": "utf-16", "delimiter": "\t", "end": "\r\n"},
    "old Mac": {"end": "\r"},
    "semicolons": {"delimiter": ";", "quoting": csv.QUOTE_ALL},
    "capitals": {"title": lambda name: f" {name.upper()} "},
    "blank rows": {"end": "\n \n,,\n", "margin": 1},
    "titles": {"above": [["Study 7; points, by eye"], [], *[["Exported", "today"]] * 20]},
    "split accents": {"cell": lambda text: normalize("NFD", text)},
}
NUMBERS = {
    "decimal commas": {"delimiter": ";", "cell": lambda text: text.replace(".", ",")},
    "quoted decimal commas": {"cell": lambda text: text.replace(".", ",")},
    "minus signs": {"cell": lambda text: text.replace("-", "−")},
    "own titles": {"title": lambda name: "Landmark" if name == "label" else f"{name.upper()} (mm)", "margin": 1},
}


@pytest.mark.parametrize("way", WAYS | NUMBERS)
def test_points(tmp_path, way):
    (path := tmp_path / "mes points é.CSV").write_bytes(saved(POINTS, **(WAYS | NUMBERS)[way]))
    points = read_points(path)
    assert points.labels == ("nose", "épine", "ear")
    assert points.coordinates.tolist() == [[-1.5, 2.25, 3], [40, 50, 6], [7, 8, 9]]


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("Total,45.5,60.25,18", "line 5: this row holds the sum"),
        ("MEAN:,15.2,20.1,6\nSD,21.9,26.1,3", "line 5: this row holds the mean"),
        (",15,20,6", "line 5: this row holds the mean"),
        ('toe,"1,200",5,6', "line 5: '1,200' is ambiguous"),
    ],
)
def test_what_a_spreadsheet_added_is_not_a_point(tmp_path, rows, message):
    (path := tmp_path / "a.csv").write_bytes(saved(POINTS) + rows.encode())
    with pytest.raises(InputError, match=message):
        read_points(path)


def test_a_point_may_have_a_statistics_name_or_its_place(tmp_path):
    (path := tmp_path / "a.csv").write_bytes(saved(POINTS) + b"centre,15.17,20.08,6\nMax,1,2,3")
    assert read_points(path).labels[3:] == ("centre", "Max")


@pytest.mark.parametrize(("text", "expected"), [("1,200;2,5;3", 1.2), ("1,200;2;3", 1.2), ("1.200;2,5;3", None)])
def test_the_rest_of_a_table_says_what_a_separator_means(tmp_path, text, expected):
    (path := tmp_path / "a.csv").write_text(f"r;a;s\n{text}")
    if expected:
        assert read_points(path).coordinates[0, 0] == expected
    else:
        with pytest.raises(InputError, match=r"'1\.200' is ambiguous"):
            read_points(path)


@pytest.mark.parametrize("form", ["NFC", "NFD"])
@pytest.mark.parametrize("way", [*WAYS, "backslashes"])
def test_subjects(tmp_path, way, form):
    (tmp_path / "scans").mkdir()
    (scan := tmp_path / normalize(form, "scans/é b.nii")).touch()
    options = WAYS.get(way, {"cell": lambda text: text.replace("/", "\\")})
    (table := tmp_path / ("a.txt" if way == "Unicode text" else "a.csv")).write_bytes(saved(SUBJECTS, **options))
    subjects = read_roster([table], tmp_path / "study")
    assert [(each.id, each.group, each.covariates) for each in subjects] == [("01", "ill", {}), ("02", "", {})]
    assert subjects[0].path.samefile(scan)


def test_a_missing_group_is_no_group(tmp_path):
    (table := tmp_path / "a.csv").write_text("id,group\n1,a\n2,a\n3,b\n4,b\n5,NA\n6,NA\n")
    assert groups_of("123456", table) == ("a", "a", "b", "b", "", "")


def test_label_maps_under_another_title_are_not_dropped_silently(tmp_path, caplog):
    (table := tmp_path / "a.csv").write_text("image,Label\n1.nii,1_seg.nii\n2.nii,2_seg.nii\n")
    read_roster([table], tmp_path / "study")
    assert "the column 'label' names files" in caplog.text


@pytest.mark.parametrize("name", ["a.csv", "a.xlsx"])
def test_other_encodings_and_workbooks_are_told_how_to_save(tmp_path, name):
    (path := tmp_path / name).write_bytes(saved(POINTS, encoding="cp1252") if name == "a.csv" else b"PK\3\4\x14\xff")
    for read in (read_points, lambda path: read_roster([path], tmp_path / "study")):
        with pytest.raises(InputError, match="save it as 'CSV UTF-8'"):
            read(path)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_yaml(tmp_path, encoding):
    (scan := tmp_path / "é b.nii").touch()
    (path := tmp_path / "a.yaml").write_bytes("fixed: é b.nii \r\n\r\nmoving: 'é b.nii' # same\r\n".encode(encoding))
    assert load_experiment(path).fixed == load_experiment(path).moving == scan


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (b"prior:\n\trank: 3", ":2: .*Use spaces, not tabs"),
        ("seed:\xa01\nalignment: none".encode(), "no-break spaces"),
        (rb'fixed: "C:\Users\a.nii"', "Write paths with /"),
        ("fixed: é.nii".encode("cp1252"), "expected YAML in UTF-8"),
    ],
)
def test_what_cannot_be_seen_in_yaml_is_named(tmp_path, text, message):
    (path := tmp_path / "a.yaml").write_bytes(text)
    with pytest.raises(ExperimentError, match=message):
        load_experiment(path)


@pytest.mark.parametrize("name", ["a.csv", "a.tsv", "a.fcsv"])
def test_no_label_is_written_as_a_formula(tmp_path, name):
    labels = ("=1+1", "+A1", "-A1", "@SUM(A1)", "'=1", '=HYPERLINK("a","b")', "-1+1", "a\t=1", "a,=1", "<b>")
    write_points(Points(np.ones((len(labels), 3)), labels), path := tmp_path / name)
    rows = csv.reader(path.read_text().splitlines(), delimiter="\t" if name == "a.tsv" else ",")
    assert not [cell for row in rows for cell in row if cell.startswith(tuple("=+-@")) and cell != "-1"]
    assert read_points(path).labels == labels


@pytest.mark.parametrize("number", ["-3", "-1.5e-05", "+2,5"])
def test_numbers_stay_numbers(number):
    assert text_cell(number) == cell_text(number) == number
