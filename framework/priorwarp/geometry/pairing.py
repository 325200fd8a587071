"""Which point of one list belongs to which of another."""

import re
from typing import TYPE_CHECKING

from priorwarp.errors import InputError
from priorwarp.warning import warn

if TYPE_CHECKING:
    from priorwarp.geometry.points import Points

_REMEDY = "Give partners the same label, or list the same points in the same order."


class _List:
    """Every entry of a point set, placed or not."""

    def __init__(self, points: "Points", ignore_case: bool) -> None:
        self.name = points.name
        self.labels, self.rows = zip(*points.entries(), strict=True)
        self.keys = [label.strip().casefold() if ignore_case else label.strip() for label in self.labels]
        self.row_of = dict(zip(self.keys, self.rows, strict=True))
        self.is_unique = len(self.row_of) == len(self.keys)
        self.counts_up = self.keys == [str(n + 1) for n in range(len(self.keys))]
        """As a file without labels does."""
        self.is_named = not self.counts_up and (self.is_unique or len(self.row_of) > 1)

    def missing_from(self, other: "_List") -> list[str]:
        entries = zip(self.labels, self.keys, self.rows, strict=True)
        return [label for label, key, row in entries if row is not None and key not in other.row_of]

    def numbers(self) -> list[int]:
        """The counters that end labels such as Slicer's F-1 and F_1-1. Empty, unless all share one stem."""
        parts = [match.groups() for key in self.keys if (match := re.fullmatch(r"(.*?)(\d{1,9})", key))]
        is_counted = self.is_unique and len(parts) == len(self.keys) and len({stem for stem, _ in parts}) == 1
        return [int(number) - int(parts[0][1]) for _, number in parts] if is_counted else []


def matching_rows(fixed: "Points", moving: "Points") -> list[tuple[int, int]]:
    """For each pair, its row in either set's coordinates."""
    for ignore_case in (False, True):
        a, b = _List(fixed, ignore_case), _List(moving, ignore_case)
        if a.is_unique and b.is_unique and not a.missing_from(b) and not b.missing_from(a):
            if a.counts_up != b.counts_up and a.keys != b.keys:
                warn(f"{a.name} and {b.name} are paired by their points' numbers, which are in different orders.")
            pairs = [(row, b.row_of.get(key)) for key, row in a.row_of.items()]
            break
    else:
        _check_counts(a, b)
        _check_order(a, b)
        pairs = list(zip(a.rows, b.rows, strict=False))
    placed = [(i, j) for i, j in pairs if i is not None and j is not None]
    if not placed:
        raise InputError(f"{a.name} and {b.name}: no point is placed in both.")
    for side, own in enumerate((a, b)):
        kept = {None, *(pair[side] for pair in placed)}
        if lost := [f"'{label}'" for label, row in zip(own.labels, own.rows, strict=True) if row not in kept]:
            warn(f"{own.name}: left out {', '.join(lost)}, not placed in {(b, a)[side].name}.")
    return placed


def _check_counts(a: _List, b: _List) -> None:
    short, long = sorted((a, b), key=lambda each: len(each.rows))
    # Slicer leaves an unplaced entry at the end of a list that is saved while placing.
    if surplus := [long.labels[n] for n in range(len(short.rows), len(long.rows)) if long.rows[n] is not None]:
        missing = long.missing_from(short) if long.row_of.keys() & short.row_of.keys() else []
        raise InputError(
            f"{a.name} lists {len(a.rows)} points and {b.name} lists {len(b.rows)}: "
            f"'{(missing or surplus)[0]}' of {long.name} has no partner. {_REMEDY}"
        )


def _check_order(a: _List, b: _List) -> None:
    """Stops where labels contradict pairing by order, and warns where they cast doubt on it."""

    def pair(n: int) -> str:
        return f"'{a.labels[n]}' of {a.name} with '{b.labels[n]}' of {b.name}"

    unlike = [n for n, (x, y) in enumerate(zip(a.keys, b.keys, strict=False)) if x != y]
    doubtful = [n for n, (x, y) in enumerate(zip(a.numbers(), b.numbers(), strict=False)) if x != y]
    if a.is_named and b.is_named:
        if crossed := [n for n in unlike if a.keys[n] in b.row_of or b.keys[n] in a.row_of]:
            raise InputError(
                f"The labels {'differ' if a.is_unique and b.is_unique else 'repeat'}, and pairing by order would join "
                f"{pair(crossed[0])}, though one of these labels is in both lists. {_REMEDY}"
            )
        if a.row_of.keys() & b.row_of.keys():
            doubtful = unlike
    if doubtful:
        warn(f"The points are paired by order, which joins {pair(doubtful[0])}. Check that they belong together.")
