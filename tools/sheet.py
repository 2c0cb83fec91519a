"""Labelled contact sheets."""

import textwrap
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont, ImageOps
from torch import Tensor

CELL, CAPTION, GAP = 256, 46, 8


def to_picture(image: Tensor) -> Image.Image:
    return Image.fromarray(np.uint8((image.clamp(0, 1) * 255).round().cpu().numpy()))


def write_sheet(path: Path, title: str, rows: Sequence[Sequence[tuple[str, Image.Image]]]) -> None:
    """Rows of (caption, picture) under a title."""
    font, (across, down) = ImageFont.load_default(15), (CELL + GAP, CELL + CAPTION)
    size = (GAP + across * max(map(len, rows)), 36 + down * len(rows))
    sheet = Image.new("RGB", size, "white")
    draw = ImageDraw.Draw(sheet)
    draw.text((GAP, GAP), title, "black", font)
    for r, row in enumerate(rows):
        for c, (caption, picture) in enumerate(row):
            x, y = GAP + c * across, 36 + r * down
            sheet.paste(ImageOps.pad(picture.convert("RGB"), (CELL, CELL), color="white"), (x, y))
            lines = [textwrap.shorten(line, 36, placeholder="...") for line in caption.splitlines()]
            draw.text((x, y + CELL + 3), "\n".join(lines), "black", font)
    path.parent.mkdir(parents=True, exist_ok=True)
    sheet.save(path)
