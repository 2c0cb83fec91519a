"""Run the example workflows on a real ComfyUI server, and write a before/after sheet."""

import argparse
import shutil
import time
from pathlib import Path

import numpy as np
import torch
from PIL import Image, ImageOps
from scipy import ndimage

from .host.server import Server, serve
from .paths import OUTPUT, ROOT
from .scenes import demo as photographs
from .shapes.checkpoint import shapes_checkpoint
from .shapes.world import COLORS, PAINTS, SHAPES, SIZE, Scene, render, silhouette
from .sheet import Row, to_picture, write_sheet
from .templates.examples import DESCRIBED, LOOK, PICTURE, WANTED
from .templates.workflows import Workflow, read_workflow, set_widget, to_prompt

SHAPES_PROMPTS = {
    "Frequency Translate": "a blue star, neon",
    "FGD structure": "a green star, watercolor",
    "FBSDiff": "a purple star, sketch",
    "FGD style": "a heart",
    "Restyle from a picture": "a star",
    "Create in a style": "a heart",
    "Masked edit": "a blue star, poster",
}
TRANSLATIONS = ("Frequency Translate", "FGD structure", "FBSDiff", "FGD style")
LOOKS = ("Restyle from a picture", "Create in a style")
STAR = Scene("star", "poster", "orange", 100_009)
LARGE, TILE, BACKDROP = (1500, 1000), 2 * SIZE, (0.24, 0.29, 0.33)
BRUSH = 12  # how many pixels the paint overshoots the star
SEAM = 4  # Frequency Translate's feather
MEGAPIXELS = 6  # where Frequency Translate stores max_megapixels


def shapes_picture(scene: Scene = STAR) -> Image.Image:
    return to_picture(torch.from_numpy(render(scene)))


def look_picture() -> Image.Image:
    return shapes_picture(Scene("circle", "neon", "green", 100_004))


def large_picture() -> Image.Image:
    """Fifteen shapes, the middle one painted as the mask editor does it: made transparent."""
    pixels = np.ones((LARGE[1], LARGE[0], 4), np.float32)
    pixels[..., :3] = BACKDROP
    for number in range(15):
        row, column = divmod(number, 5)
        other = Scene(
            SHAPES[number % 6], "poster", COLORS[(number + 2 * row) % 6], 100_020 + number
        )
        scene = STAR if number == 7 else other
        top, left = (LARGE[1] - TILE) // 2 + 320 * (row - 1), 22 + 300 * column
        tile, inside = pixels[top : top + TILE, left : left + TILE], silhouette(scene, 2)
        tile[inside, :3] = PAINTS[scene.color]
        if scene is STAR:
            tile[ndimage.distance_transform_edt(~inside) <= BRUSH, 3] = 0
    return to_picture(torch.from_numpy(pixels))


def outlined(picture: Image.Image) -> Image.Image:
    """Opaque, with a white line around the paint."""
    pixels, beyond = np.array(picture.convert("RGB")), _beyond_paint(picture)
    pixels[(beyond > 0) & (beyond <= 4)] = 255
    return Image.fromarray(pixels)


def close_up(picture: Image.Image) -> Image.Image:
    return ImageOps.crop(picture, ((LARGE[0] - TILE) // 2, (LARGE[1] - TILE) // 2))


def _beyond_paint(picture: Image.Image) -> np.ndarray:
    return np.asarray(ndimage.distance_transform_edt(np.array(picture.getchannel("A")) > 0))


def adapt(
    workflow: Workflow, checkpoint: str, image: str, prompt: str, size: int, look: str | None = None
) -> Workflow:
    """Fill in a template. Without a `look`, one that needs it takes `image`."""
    set_widget(workflow, "CheckpointLoaderSimple", 0, checkpoint)
    set_widget(workflow, PICTURE, 0, image)
    set_widget(workflow, LOOK, 0, look or image)
    set_widget(workflow, WANTED, 0, prompt)
    set_widget(workflow, DESCRIBED, 0, "")
    set_widget(workflow, "ImageScale", 1, size)
    set_widget(workflow, "EmptyLatentImage", 0, size)
    set_widget(workflow, "EmptyLatentImage", 1, size)
    set_widget(workflow, "FrequencyTranslate", MEGAPIXELS, size**2 / 2**20)
    return workflow


def run(server: Server, workflow: Workflow) -> Image.Image:
    return server.picture(to_prompt(workflow, server))


def masked_row(source: Image.Image, caption: str, result: Image.Image) -> Row:
    changed = (np.array(result) != np.array(source.convert("RGB"))).any(2)
    outside = _beyond_paint(source) > SEAM
    count = f"{changed[outside].sum():,} of {outside.sum():,} pixels"
    print(f"Beyond a {SEAM}-pixel seam, {count} changed", flush=True)
    return [
        (
            f"source, {source.width}x{source.height}\nwith the painted area outlined",
            outlined(source),
        ),
        (f"result, {result.width}x{result.height}\n{count} changed beyond {SEAM} px", result),
        (caption, close_up(result)),
        ("every changed pixel", Image.fromarray(changed).crop((250, 0, 1250, LARGE[1]))),
    ]


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser("python -m tools demo", description=__doc__)
    parser.add_argument("--checkpoint", type=Path, help="default: the small shapes model")
    parser.add_argument("--image", type=Path, help="default: a picture of a star")
    parser.add_argument("--look", type=Path, help="a picture whose look to take")
    parser.add_argument("--prompt", help="describes the picture that you want")
    parser.add_argument("--size", type=int, help="working width; default 512, or 128 for shapes")
    parser.add_argument("--pack", type=Path, default=ROOT, help="an installed copy of the pack")
    parser.add_argument("--output", type=Path, default=OUTPUT / "demo.png")
    options = parser.parse_args()
    for name in ("checkpoint", "image", "look"):
        if (path := getattr(options, name)) and not path.is_file():
            parser.error(f"--{name}: there is no file {path}")
    if options.checkpoint and not options.prompt:
        parser.error("--checkpoint needs --prompt")
    return options


def main() -> None:
    options = parse()
    checkpoint = options.checkpoint or shapes_checkpoint()
    size = options.size or (512 if options.checkpoint else SIZE)
    with serve(
        {"checkpoints": checkpoint.parent}, options.pack, custom_nodes=[photographs.LOADER]
    ) as server:
        print(f"Running on {server.request('/system_stats')['devices'][0]['name']}", flush=True)

        def upload(name: str, file: Path | None, default: Image.Image) -> tuple[str, Image.Image]:
            path = server.base / "input" / f"{name}{file.suffix if file else '.png'}"
            if file:
                shutil.copy(file, path)
            else:
                default.save(path)
            with Image.open(path) as picture:
                return path.name, ImageOps.exif_transpose(picture)

        def panel(name: str, image: str, look: str | None = None) -> tuple[str, Image.Image]:
            started, prompt = time.perf_counter(), options.prompt or SHAPES_PROMPTS[name]
            template = read_workflow(name, options.pack)
            result = run(server, adapt(template, checkpoint.name, image, prompt, size, look))
            print(f"{name}: {time.perf_counter() - started:.0f} s", flush=True)
            return f'{name}\n"{prompt}"', result

        image, source = upload("source", options.image, shapes_picture())
        own = options.checkpoint or options.image or options.prompt
        rows = [] if own else photographs.rows(server, options.pack)
        rows.append([("source", source), *(panel(name, image) for name in TRANSLATIONS)])
        if not own:
            large, painted = upload("large", None, large_picture())
            rows.append(masked_row(painted, *panel("Masked edit", large)))
        if options.look or not own:
            look, reference = upload("look", options.look, look_picture())
            results = (panel(name, image, look) for name in LOOKS)
            rows.append([("source", source), ("look", reference), *results])
    model = (
        checkpoint.name
        if options.checkpoint
        else "the small models in tools/, which work at 128x128"
    )
    write_sheet(options.output, f"Made with {model}", rows)
    print(f"Wrote {options.output}")


if __name__ == "__main__":
    try:
        main()
    except (RuntimeError, OSError) as error:
        raise SystemExit(str(error)) from None
