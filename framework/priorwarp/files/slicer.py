"""3D Slicer's markups: .mrk.json and .fcsv."""

import re
from typing import Any

from priorwarp.files.frames import FLIP
from priorwarp.files.listing import Entry, Listing, Malformed, label_of, numerals, split
from priorwarp.files.point_tables import check_labels, table_text
from priorwarp.files.tables import cell_text, text_cell
from priorwarp.geometry.grid import transformed
from priorwarp.geometry.points import Points

_SYSTEMS = {"RAS": "ras", "0": "ras", "LPS": "lps", "1": "lps"}
_UNITS = {"mm": 1.0, "um": 1e-3}
_STATUSES = ("undefined", "preview", "defined", "missing")
_SCHEMA = (
    "https://raw.githubusercontent.com/slicer/slicer/master/"
    "Modules/Loadable/Markups/Resources/Schema/markups-schema-v1.0.0.json#"
)
_FCSV_HEADER = """\
# Markups fiducial file version = 4.11
# CoordinateSystem = LPS
# columns = id,x,y,z,ow,ox,oy,oz,vis,sel,lock,label,desc,associatedNodeID
"""
_LABEL, _STATUS = 11, 14
"""Columns of an .fcsv. Slicer 5 appends the status, which is 2 for a placed point, without naming it."""


def _frame(name: Any) -> str:
    if str(name).strip().upper() not in _SYSTEMS:
        raise Malformed(f"expected the coordinate system RAS or LPS, found {name!r}")
    return _SYSTEMS[str(name).strip().upper()]


def _entry(place: str, point: dict[str, Any]) -> Entry:
    status = str(point.get("positionStatus", "defined")).strip().lower()
    if status not in _STATUSES:
        raise Malformed(f"{place}: expected a positionStatus among {', '.join(_STATUSES)}, found {status!r}")
    return Entry(place, label_of(point, "label"), (point.get("position") or []) if status == "defined" else None)


def from_markups(tree: dict[str, Any]) -> Listing:
    if "markups" not in tree:
        raise Malformed("expected Slicer's JSON, which has the key 'markups', or Scalismo's, which is a list")
    if len(tree["markups"]) != 1:
        raise Malformed(f"expected one list of markups, found {len(tree['markups'])}")
    markup = tree["markups"][0]
    units = markup.get("coordinateUnits", "mm")
    if (unit := units if isinstance(units, str) else units[0]) not in _UNITS:
        raise Malformed(f"expected the coordinate units mm or um, found {unit!r}")
    entries = [_entry(f"point {n}", point) for n, point in enumerate(markup.get("controlPoints", []), 1)]
    return Listing(entries, _frame(markup.get("coordinateSystem", "LPS")), unit=_UNITS[unit])


def to_markups(points: Points) -> dict[str, Any]:
    positions = (transformed(FLIP, points.coordinates) + 0.0).tolist()
    states = {row: {"position": position, "positionStatus": "defined"} for row, position in enumerate(positions)}
    listed = [
        {"id": str(n), "label": label} | ({"positionStatus": "undefined"} if row is None else states[row])
        for n, (label, row) in enumerate(points.entries(), 1)
    ]
    markup = {"type": "Fiducial", "coordinateSystem": "LPS", "coordinateUnits": "mm", "controlPoints": listed}
    return {"@schema": _SCHEMA, "markups": [markup]}


def from_fcsv(text: str) -> Listing | None:
    """None if its rows are too short for Slicer's: other tools use the suffix for bare numbers."""
    system = re.search(r'^[\s"]*#\s*CoordinateSystem\s*=\s*(\w+)', text, re.MULTILINE | re.IGNORECASE)
    lines = [(place, cells) for place, cells in split(text, ",") if not cells[0].startswith("#")]
    if not system and not any("".join(cells[3:]).strip() for _, cells in lines):
        return None
    entries = []
    for place, cells in lines:
        status = "".join(cells[_STATUS : _STATUS + 1]).strip()
        if len(cells) < 4 or status not in ("", "0", "1", "2", "3"):
            raise Malformed(f"{place}: expected Slicer's comma-separated columns id,x,y,z,..., found {cells}")
        label = cell_text(cells[_LABEL if len(cells) > _LABEL else 0].strip())
        entries.append(Entry(place, label, cells[1:4] if status in ("", "2") else None))
    return Listing(entries, _frame(system[1]) if system else "ras", is_assumed=not system)


def to_fcsv(points: Points) -> str:
    check_labels(points, r"[\r\n]", "a line break")
    positions = transformed(FLIP, points.coordinates)
    rows = [
        [str(n), *numerals(position), *"0001110", text_cell(label), "", ""]
        for n, (label, position) in enumerate(zip(points.labels, positions, strict=True), 1)
    ]
    return _FCSV_HEADER + table_text(rows)
