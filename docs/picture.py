"""Draws the README's picture from a run on the demo's heads: python docs/picture.py"""

from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont

import priorwarp
from priorwarp import phantom

SLICE, WIDTH, HEIGHT, BAR, MOST_MM = 42, 240, 288, 36, 3
HEAT = np.array([[0, 0, 4], [87, 16, 110], [188, 55, 84], [249, 142, 9], [252, 255, 164]])
GREY = np.array([[0, 0, 0], [255, 255, 255]])


def coloured(shares, colours):
    channels = [np.interp(shares, np.linspace(0, 1, len(colours)), channel) for channel in colours.T]
    return Image.fromarray(np.rot90(np.dstack(channels)).astype(np.uint8))


fixed, moving = phantom.heads()
run = priorwarp.register(fixed, moving, uncertainty=True)
points = fixed.space.grid.points()[:, :, SLICE]
landings = run.to_moving(points.reshape(-1, 3)).reshape(points.shape)
in_head = np.linalg.norm(phantom.true_map(points) / [62, 78, 58], axis=-1) < 1
errors = np.linalg.norm(landings - phantom.true_map(points), axis=-1)
panels = {
    "Fixed": (fixed.data[:, :, SLICE] / 110, GREY),
    "Moving": (moving.data[:, :, SLICE] / 110, GREY),
    "Moving, registered": (priorwarp.apply(run, moving, to="fixed").data[:, :, SLICE] / 110, GREY),
    "Uncertainty": (in_head * run.uncertainty().data[:, :, SLICE] / MOST_MM, HEAT),
    "True error": (in_head * errors / MOST_MM, HEAT),
}

sheet = Image.new("RGB", (WIDTH * len(panels), HEIGHT + 2 * BAR))
pen, style = ImageDraw.Draw(sheet), {"font": ImageFont.load_default(20), "anchor": "mm"}
for number, (title, panel) in enumerate(panels.items()):
    sheet.paste(coloured(*panel).resize((WIDTH, HEIGHT), Image.Resampling.BICUBIC), (number * WIDTH, BAR))
    pen.text(((number + 0.5) * WIDTH, BAR * 0.6), title, **style)
left, middle = int(3.5 * WIDTH), HEIGHT + BAR * 3 // 2 - 4
sheet.paste(coloured(np.linspace(0, 1, WIDTH)[:, None].repeat(12, axis=1), HEAT), (left, middle - 6))
pen.text((left - 14, middle), "0", **style)
pen.text((left + WIDTH + 36, middle), f"{MOST_MM} mm", **style)
sheet.save(Path(__file__).with_name("picture.jpg"), quality=85)
