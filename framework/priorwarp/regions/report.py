"""A parcellation's page."""

import base64
import io
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import PIL.Image

from priorwarp.geometry.grid import Grid
from priorwarp.regions.comparison import LEVEL
from priorwarp.regions.outcome import Parcellation
from priorwarp.regions.partitions import boundary
from priorwarp.regions.reading import Inputs
from priorwarp.report.cuts import Cut, Section, planes
from priorwarp.report.templates import filled

_FRAMES, _FRAME_MS, _ROWS = 24, 300, 20
_LINE, _DIFFERENT = (255, 214, 64), (235, 50, 50)
_CHAIN_COLOURS = ((255, 214, 64), (80, 220, 255), (255, 120, 220), (120, 255, 130))


def _reader(cut: Cut, grid: Grid, order: int = 0) -> Callable[[np.ndarray], np.ndarray]:
    """From values on a grid to their picture."""
    from scipy.ndimage import map_coordinates

    points = cut.grid.points()
    indices, inside = np.moveaxis(grid.to_index(points), -1, 0).copy(), grid.contains(points)
    return lambda values: cut.flat(map_coordinates(values, indices, order=order, mode="nearest") * inside)


def _backdrop(inputs: Inputs) -> tuple[np.ndarray, Grid]:
    """Grey values from 0 to 255, and their grid: the template, or else how far the subjects move."""
    if template := inputs.images.get("template"):
        values, grid = template.values.astype(np.float32), template.space.grid_in(inputs.space)
    else:
        squares = np.einsum("nsd,nsd->n", inputs.cohort.values, inputs.cohort.values)
        values, grid = inputs.image(np.sqrt(squares)).values, inputs.space.grid
    finite = values[np.isfinite(values)]
    low, high = np.percentile(finite, [0.5, 99.5]) if finite.size else (0, 1)
    return np.clip(np.nan_to_num((values - low) * 255 / (high - low or 1)), 0, 255), grid


def _animation(frames: list[np.ndarray]) -> str:
    """A looping GIF of frames that hold 0 where they are clear, and otherwise the number from 1 of a colour."""
    images, buffer = [PIL.Image.fromarray(frame.astype(np.uint8)) for frame in frames], io.BytesIO()
    for image in images:
        image.putpalette([0, 0, 0, *np.ravel(_CHAIN_COLOURS).tolist()])
    options = {"duration": _FRAME_MS, "loop": 0, "transparency": 0, "disposal": 2, "optimize": False}
    images[0].save(buffer, "gif", save_all=True, append_images=images[1:], **options)
    return f"data:image/gif;base64,{base64.b64encode(buffer.getvalue()).decode()}"


def _tinted(grey: np.ndarray, colour: Any, share: np.ndarray) -> np.ndarray:
    return grey + share[..., None] * (colour - grey)


def _lines(labels: np.ndarray) -> np.ndarray:
    """One pixel wide."""
    return boundary(labels) & ((labels != np.roll(labels, 1, 0)) | (labels != np.roll(labels, 1, 1)))


def _sections(done: Parcellation, inputs: Inputs, draws: list[np.ndarray]) -> list[Section]:
    grid, chains, count = inputs.space.grid, len(done.counts), done.summary["regions"]
    (backdrop, backdrop_grid), found = _backdrop(inputs), []
    colours = np.random.default_rng(0).uniform(30, 255, (count + 1, 3))
    is_different = np.isin(np.arange(count + 1), (done.summary["groups"] or {}).get("differing_regions", ()))
    shown = sorted(range(min(_FRAMES, len(draws))), key=lambda number: number % chains)
    maps = [(1 + number % chains % len(_CHAIN_COLOURS), inputs.image(draws[number] + 1).values) for number in shown]
    inside = np.argwhere(inputs.cohort.mask)
    for cut in planes(inputs.space, inside[np.square(inside - inside.mean(axis=0)).sum(axis=1).argmin()]):
        read = _reader(cut, grid)
        grey, labels = _reader(cut, backdrop_grid, 1)(backdrop)[..., None], read(done.regions.values)
        pictures = {
            "regions": _tinted(grey, colours[labels], 0.4 * (labels > 0)) * ~_lines(labels)[..., None],
            "boundary": _tinted(0.7 * grey, _LINE, 0.85 * read(done.boundary.values) ** 2),
            "under_draws": 0.8 * grey[..., 0],
        }
        if done.summary["groups"]:
            pictures["groups"] = _tinted(grey, _DIFFERENT, 0.5 * is_different[labels])
            pictures["groups"][_lines(labels)] = _LINE
        section = cut.section(pictures)
        frames = [colour * _lines(read(values)) for colour, values in maps]
        found.append(replace(section, pictures=section.pictures | {"draws": _animation(frames)}))
    return found


def _traces(counts: np.ndarray) -> dict[str, Any]:
    """Each chain's number of regions, as lines in a box of 400 × 120."""
    low, high = int(counts.min()) - 1, int(counts.max()) + 1
    counts = counts[:, :: 1 + counts.shape[1] // 400]
    x, y = np.linspace(0, 400, counts.shape[1]), 120 * (high - counts) / (high - low)
    return {"low": low, "high": high, "lines": [" ".join(map("{:.1f},{:.1f}".format, x, chain)) for chain in y]}


def render(done: Parcellation, inputs: Inputs, draws: list[np.ndarray], experiment: str) -> str:
    table = done.table
    order = np.lexsort((-table["statistic"], table["p_corrected"])) if "p" in table else np.arange(len(table["region"]))
    return filled(
        "regions",
        summary=done.summary,
        warnings=done.summary["warnings"],
        has_template="template" in inputs.images,
        has_transforms=bool(done.transforms),
        sections=_sections(done, inputs, draws),
        traces=_traces(done.counts),
        colours=_CHAIN_COLOURS,
        rows=[{name: column[row].item() for name, column in table.items()} for row in order[:_ROWS]],
        level=LEVEL,
        experiment=experiment,
    )
