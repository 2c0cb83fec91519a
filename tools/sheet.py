"""Labelled contact sheets."""

import textwrap
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont, ImageOps
from torch import Tensor

CELL, CAPTION, GAP, LETTER = 256, 46, 8, 7

Row = list[tuple[str, Image.Image]]


def to_picture(image: Tensor) -> Image.Image:
    return Image.fromarray(np.uint8((image.clamp(0, 1) * 255).round().cpu().numpy()))


def write_sheet(path: Path, title: str, rows: Sequence[Sequence[tuple[str, Image.Image]]]) -> None:
    """Rows of (caption, picture) under a title. A wide picture gets a wider cell."""
    font, down = ImageFont.load_default(15), CELL + CAPTION
    across = max(sum(_cell_width(picture) + GAP for _, picture in row) for row in rows)
    sheet = Image.new("RGB", (GAP + across, 36 + down * len(rows)), "white")
    draw = ImageDraw.Draw(sheet)
    draw.text((GAP, GAP), title, "black", font)
    for r, row in enumerate(rows):
        x, y = GAP, 36 + r * down
        for caption, picture in row:
            width = _cell_width(picture)
            sheet.paste(ImageOps.pad(picture.convert("RGB"), (width, CELL), color="white"), (x, y))
            room = width // LETTER
            lines = [
                textwrap.shorten(text, room, placeholder="...") for text in caption.splitlines()
            ]
            draw.text((x, y + CELL + 3), "\n".join(lines), "black", font)
            x += width + GAP
    path.parent.mkdir(parents=True, exist_ok=True)
    sheet.save(path)


def _cell_width(picture: Image.Image) -> int:
    return min(max(CELL * picture.width // picture.height, CELL), 2 * CELL)
