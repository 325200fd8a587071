"""Text files and paths as people type and save them."""

import io
import json
import os
from pathlib import Path
from unicodedata import normalize

from priorwarp.errors import InputError


def read_text(path: Path) -> str:
    """UTF-8, or UTF-16 as Excel and PowerShell save it, with any line ends. Accents are joined to their letters."""
    content = path.read_bytes()
    try:
        return normalize("NFC", io.TextIOWrapper(io.BytesIO(content), json.detect_encoding(content)).read())
    except UnicodeError:
        raise InputError(f"{path}: expected UTF-8 text. In a spreadsheet, save it as 'CSV UTF-8'.") from None


def located(folder: Path, name: str | os.PathLike[str]) -> Path:
    """The absolute path of a name typed relative to `folder`, perhaps with Windows' backslashes or macOS's accents."""
    typed = os.path.expanduser(name)  # noqa: PTH111
    spellings = [typed, *(normalize(form, typed.replace("\\", "/")) for form in ("NFC", "NFD", "NFKC"))]
    return (folder / next((each for each in spellings if os.path.lexists(folder / each)), typed)).absolute()
