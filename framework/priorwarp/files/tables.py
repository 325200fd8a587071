"""Text in the cells of tables that people open in spreadsheets."""

import re

_FORMULA = re.compile(r"'*(?:[=@\t\r]|[+-](?![\d.]+$))")
"""The start of a cell that a spreadsheet would evaluate, or of one that looks as if it had been guarded."""


def text_cell(text: str) -> str:
    """The text, with a leading apostrophe if a spreadsheet would evaluate it."""
    return f"'{text}" if _FORMULA.match(text) else text


def cell_text(cell: str) -> str:
    """The inverse of `text_cell`."""
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell[1:]) else cell
