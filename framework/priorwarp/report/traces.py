"""Chains' traces, as SVG points."""

from typing import Any

import numpy as np

from priorwarp.sampling.chains import Chains

CHART = 280, 110
_MOST_POINTS = 280
_TITLES = {"lp": "Log density", "noise": "Noise", "pose": "Pose", "coefficients": "Coefficient"}


def _trace(title: str, values: np.ndarray) -> dict[str, Any]:
    """`values` is (chain, draw)."""
    shown = values[:8, :: -(-values.shape[1] // _MOST_POINTS)].astype(float)
    x = np.linspace(0, CHART[0], shown.shape[1])
    rows = CHART[1] * (shown.max() - shown) / (np.ptp(shown) or 1)
    lines = [" ".join(f"{a:.1f},{b:.1f}" for a, b in zip(x, y, strict=True)) for y in rows]
    digits = max(0, 1 - int(np.floor(np.log10(np.ptp(shown) or 1))))
    low, high = (f"{end:,.{digits}f}" for end in (shown.min(), shown.max()))
    return {"title": title, "lines": lines, "low": low, "high": high, "draws": values.shape[1]}


def traces(chains: Chains) -> list[dict[str, Any]]:
    """For each recorded quantity, the entry on which the halves of the chains agree least."""
    found = [_trace(_TITLES["lp"], chains.statistics["lp"])] if "lp" in chains.statistics else []
    for name, values in chains.recorded.items():
        half = values.shape[1] // 2
        halves = values[:, : 2 * half].reshape(2 * len(values), half, -1).astype(float)
        between = halves.mean(axis=1).var(axis=0) / (halves.var(axis=(0, 1)) + 1e-30)
        entry = np.unravel_index(between.argmax(), values.shape[2:])
        title = f"{_TITLES.get(name, name.capitalize())} {', '.join(map(str, entry))}".strip()
        if name == "probes":
            title = f"Probe {entry[0]}, {'RAS'[entry[1]]} coordinate (mm)"
        found.append(_trace(title, values[:, :, *entry]))
    return found
