"""Point clouds as text, with a point on each line."""

import io
import re

import numpy as np


def parse(content: bytes) -> np.ndarray:
    """The first three columns; the rest are normals or colours. A malformed file raises ValueError."""
    text = re.sub(r"(?:#|//).*", "", content.decode("utf-8-sig")).strip()
    text = re.sub(r'\A"?[xX]"?[\s,;]+"?[yY]\b.*', "", text).strip()
    if not text:
        raise ValueError("it holds no points")
    first = text.partition("\n")[0].replace(";", " ").split()
    has_decimal_commas = len(first) >= 3 and not first[0].endswith(",") and first[1] != ","
    lines = text.replace(",", "." if has_decimal_commas else " ").replace(";", " ").splitlines()
    return np.loadtxt(lines, usecols=(0, 1, 2), ndmin=2)


def encoded(points: np.ndarray, comment: str) -> bytes:
    buffer = io.BytesIO()
    np.savetxt(buffer, points, "%.10g", header=comment)
    return buffer.getvalue()
