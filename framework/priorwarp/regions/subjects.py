"""What a cohort's subjects are called, and which groups they are in."""

import collections
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any
from unicodedata import normalize

from priorwarp.errors import InputError, nearest
from priorwarp.files.tables import read_table
from priorwarp.warning import warn

MOST_GROUPS = 20


def default_ids(fields: Sequence[Any]) -> tuple[str, ...]:
    """The files' names if they differ, or else their folders'. Fields in memory are numbered."""
    if not all(isinstance(field, Path) for field in fields):
        return tuple(str(number) for number in range(1, len(fields) + 1))
    resolved = [path.resolve() for path in fields]
    if twice := [path for path, count in collections.Counter(resolved).items() if count > 1]:
        raise InputError(f"{twice[0]} is given twice. Each subject counts once.")
    common = os.path.commonpath(fields)
    choices = (
        tuple(Path(path.name.removesuffix(".gz")).stem for path in fields),
        tuple(path.parent.name for path in fields),
        tuple(str(path.relative_to(common)) for path in fields),
    )
    return next(names for names in choices if len(set(names)) == len(names))


def group_name(cell: str) -> str:
    """R and spreadsheets write a missing value in words."""
    return "" if cell.upper() in ("NA", "N/A", "#N/A", "NAN") else cell


def _table(path: Path) -> dict[str, str]:
    table: dict[str, str] = {}
    for place, row in read_table(path, {"id", "group"}.issubset, "one column 'id' and one column 'group'").items():
        if row["id"] in table:
            raise InputError(f"{path}, {place}: the id '{row['id']}' is given twice.")
        if row["id"]:
            table[row["id"]] = group_name(row["group"])
    return table


def groups_of(ids: Sequence[str], source: Path | tuple[str, ...]) -> tuple[str, ...]:
    """Each subject's group, from a table or a list. A blank leaves it out of the comparison."""
    where, groups = "groups", source
    if isinstance(groups, Path):
        where, table, ids = str(groups), _table(groups), [normalize("NFC", name) for name in ids]
        if absent := [name for name in ids if name not in table]:
            raise InputError(
                f"{where} has no row for {len(absent)} of the subjects, first '{absent[0]}'."
                f"{nearest(absent[0], table.keys() - set(ids), cutoff=0.3)} An id is a field's file name without its "
                "suffix or, if those are alike, its folder's name."
            )
        groups = tuple(table[name] for name in ids)
    sizes = collections.Counter(filter(None, groups))
    if not 2 <= len(sizes) <= MOST_GROUPS:
        raise InputError(f"{where}: expected from 2 to {MOST_GROUPS} groups to compare, found {len(sizes)}.")
    if len({name.casefold() for name in sizes}) < len(sizes):
        warn(f"{where}: some groups differ only in their capitals, and are kept apart: {', '.join(sizes)}.")
    if lone := [name for name, size in sizes.items() if size < 2]:
        raise InputError(f"{where}: expected two or more subjects in each group, found one in '{lone[0]}'.")
    if blank := [name for name, group in zip(ids, groups, strict=True) if not group]:
        warn(f"{where}: {len(blank)} of the subjects, first '{blank[0]}', have no group and are not compared.")
    return groups
