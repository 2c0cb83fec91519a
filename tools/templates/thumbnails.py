"""The templates' thumbnails: what goes in and what comes out, on the shapes model."""

from collections.abc import Sequence

from PIL import Image, ImageDraw, ImageFont, ImageOps

SIDE, RESULT, INSET, MARGIN, LABEL = 400, 250, 110, 13, 26
TOP = 62  # the template browser puts a badge above this


def thumbnail(
    inputs: Sequence[tuple[str, Image.Image]], result: Image.Image, prompt: str, credit: str
) -> Image.Image:
    """The labelled inputs in a column, the result beside them, and the credit below."""
    picture = Image.new("RGB", (SIDE, SIDE), "#26262b")
    draw, font = ImageDraw.Draw(picture), ImageFont.load_default(18)

    def place(label: str, part: Image.Image, side: int, x: int, y: int) -> None:
        picture.paste(ImageOps.fit(part.convert("RGB"), (side, side)), (x, y))
        draw.text((x + side // 2, y + side + 2), label, "white", font, "ma")

    top = TOP + (RESULT + LABEL - len(inputs) * (INSET + LABEL)) // 2
    for row, (label, given) in enumerate(inputs):
        place(label, given, INSET, MARGIN, top + row * (INSET + LABEL))
    place(f'"{prompt}"', result, RESULT, SIDE - MARGIN - RESULT, TOP)
    draw.multiline_text((SIDE // 2, SIDE - 32), credit, "#b8b8c0", font, "mm", align="center")
    return picture
