"""Run the example workflows on a real ComfyUI server, and write a before/after sheet."""

import argparse
import shutil
import time
from pathlib import Path

import torch
from PIL import Image, ImageOps

from .host.server import Server, serve
from .paths import OUTPUT, ROOT
from .shapes.checkpoint import shapes_checkpoint
from .shapes.world import SIZE, Scene, render
from .sheet import to_picture, write_sheet
from .templates.workflows import Workflow, read_workflow, set_widget, to_prompt

SHAPES_PROMPTS = {
    "Frequency Translate": "a blue star, neon",
    "FGD structure": "a green star, watercolor",
    "FBSDiff": "a purple star, sketch",
    "FGD style": "a heart",
}


def shapes_picture() -> Image.Image:
    return to_picture(torch.from_numpy(render(Scene("star", "poster", "orange", 100_009))))


def adapt(workflow: Workflow, checkpoint: str, image: str, prompt: str, size: int) -> Workflow:
    set_widget(workflow, "CheckpointLoaderSimple", 0, checkpoint)
    set_widget(workflow, "LoadImage", 0, image)
    set_widget(workflow, "Prompt", 0, prompt)
    set_widget(workflow, "ImageScale", 1, size)
    set_widget(workflow, "FrequencyTranslate", -1, round(size**2 / 2**20 + 0.0049, 2))
    return workflow


def run(server: Server, workflow: Workflow) -> Image.Image:
    (path,) = server.pictures(server.run(to_prompt(workflow, server)))
    return Image.open(path).convert("RGB")


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser("python -m tools demo", description=__doc__)
    parser.add_argument("--checkpoint", type=Path, help="default: the small shapes model")
    parser.add_argument("--image", type=Path, help="default: a picture of a star")
    parser.add_argument("--prompt", help="describes the picture that you want")
    parser.add_argument("--size", type=int, help="working width; default 512, or 128 for shapes")
    parser.add_argument("--pack", type=Path, default=ROOT, help="an installed copy of the pack")
    parser.add_argument("--output", type=Path, default=OUTPUT / "demo.png")
    options = parser.parse_args()
    for name in ("checkpoint", "image"):
        if (path := getattr(options, name)) and not path.is_file():
            parser.error(f"--{name}: there is no file {path}")
    if options.checkpoint and not options.prompt:
        parser.error("--checkpoint needs --prompt")
    return options


def main() -> None:
    options = parse()
    source = Image.open(options.image) if options.image else shapes_picture()
    checkpoint = options.checkpoint or shapes_checkpoint()
    size = options.size or (512 if options.checkpoint else SIZE)
    row = [("source", ImageOps.exif_transpose(source))]
    with serve({"checkpoints": checkpoint.parent}, options.pack) as server:
        print(f"Running on {server.request('/system_stats')['devices'][0]['name']}", flush=True)
        image = server.base / "input" / f"source{options.image.suffix if options.image else '.png'}"
        if options.image:
            shutil.copy(options.image, image)
        else:
            source.save(image)
        for name, shapes_prompt in SHAPES_PROMPTS.items():
            started, prompt = time.perf_counter(), options.prompt or shapes_prompt
            workflow = adapt(
                read_workflow(name, options.pack), checkpoint.name, image.name, prompt, size
            )
            row.append((f'{name}\n"{prompt}"', run(server, workflow)))
            print(f"{name}: {time.perf_counter() - started:.0f} s", flush=True)
    model = checkpoint.name if options.checkpoint else "the shapes model (5.6M parameters, 128 px)"
    write_sheet(options.output, f"Made with {model}", [row])
    print(f"Wrote {options.output}")


if __name__ == "__main__":
    try:
        main()
    except (RuntimeError, OSError) as error:
        raise SystemExit(str(error)) from None
