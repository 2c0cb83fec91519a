"""The speed benchmark: plain sampling, the published recipes and ours, side by side."""

import argparse
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import torch

from ..demo import adapt
from ..host.inprocess import IMPORT_SECONDS, call
from ..host.server import serve
from ..host.wired import Job
from ..paths import CACHE
from ..shapes.checkpoint import write_checkpoint
from ..shapes.model import SD15_UNET, build, randomised
from ..sheet import to_picture
from ..templates.workflows import read_workflow, to_prompt
from . import literal
from .measures import photographs
from .meter import Cost, best_of, measure
from .report import table

# isort: split
import comfy.model_management
import comfy.sd
import comfy.supported_models

Works = dict[str, Callable[[], Any]]
PLAIN = "plain KSampler"


def random_checkpoint() -> Path:
    """SD1.5's UNet at full size with random weights, and the real VAE."""
    path = CACHE / "benchmark" / "random-sd15.safetensors"
    if not path.exists():
        unet = build(comfy.supported_models.SD15, SD15_UNET, torch.float16).model.diffusion_model
        write_checkpoint(path, randomised(unet).state_dict())
    return path


def our_stages(job: Job) -> tuple[Works, Works]:
    """What a picture costs once, and what each prompt costs. Guidance is on at every step."""
    made: dict[str, Any] = {}

    def invert_ddim() -> None:
        made["band"] = job.substitute(job.ddim(steps=job.steps), end_percent=1.0)

    def invert_ddpm() -> None:
        made["trajectory"], made["replay"], made["sigmas"] = job.ddpm()
        inputs = {"trajectory": made["trajectory"], "sampler": made["replay"]}
        made["style"] = call("LowFreqAdaINSampler", band_end_percent=1.0, **inputs)

    def capture() -> None:
        made["structure"] = job.align(model=job.inject(made["trajectory"]))

    return {"DDIM inversion": invert_ddim, "DDPM inversion": invert_ddpm, "features": capture}, {
        PLAIN: job.ksampler,
        "FBSDiff": lambda: job.ksampler(model=made["band"]),
        "FGD style": lambda: job.custom(made["style"], made["sigmas"]),
        "FGD structure": lambda: job.custom(
            made["replay"], made["sigmas"], model=made["structure"]
        ),
    }


def through_nodes(job: Job, rounds: int, has_literal: bool) -> None:
    decode = partial(call, "VAEDecode", vae=job.vae, samples=job.latent)
    encode = partial(call, "VAEEncode", vae=job.vae, pixels=job.image)
    fit = measure(job.align)
    once, each = our_stages(job)
    if has_literal:
        step = partial(literal.of_job(job).ddim_step, literal.source_of(job), 500, 480)
        each["literal step"] = lambda: [step(0) for _ in range(job.steps)]
        each["literal step with CFG"] = lambda: [step(7.5) for _ in range(job.steps)]
    costs = {
        n: replace(c, seconds=c.seconds / job.steps)
        for n, c in best_of(rounds, once | each).items()
    }
    costs |= {"linear decoder's fit": fit} | best_of(
        1, {"VAE encode": encode, "VAE decode": decode}
    )
    if has_literal:
        work = partial(literal.fgd_structure_step, job, literal.source_of(job))
        costs["literal FGD structure step"] = measure(work)
    _show("Through the nodes, per step", costs)
    if has_literal:
        header = ["Work", "Baseline", "Evaluations", "Speed-up", "With the VAE"]
        table(
            "Extrapolated from those steps",
            header,
            _comparisons({n: c.seconds for n, c in costs.items()}),
        )


def _comparisons(t: dict[str, float]) -> Iterator[list[str]]:
    single, pair = t["literal step"], t["literal step with CFG"]
    fbsdiff = 12 * t["DDIM inversion"] + 20 * t["FBSDiff"]
    style = 20 * (t["DDPM inversion"] + t["FGD style"])
    structure = (
        20 * (t["DDPM inversion"] + t["features"] + t["FGD structure"]) + t["linear decoder's fit"]
    )
    vae = t["VAE encode"] + t["VAE decode"]
    for work, baseline, evaluations, theirs, ours in (
        ("FBSDiff", "paper", "1,128 : 52", 1028 * single + 50 * pair, fbsdiff),
        ("FBSDiff", "FBSDiff++, 50 steps", "150 : 52", 50 * (single + pair), fbsdiff),
        ("FGD style", "DDPM-Edit", "328 : 60", 164 * pair, style),
        (
            "FGD structure",
            "literal, 20 steps",
            "80 : 60",
            20 * t["literal FGD structure step"],
            structure,
        ),
    ):
        yield [
            work,
            baseline,
            evaluations,
            f"{theirs / ours:.1f}x",
            f"{(theirs + vae) / (ours + vae):.1f}x",
        ]


def growth(job: Job, name: str) -> None:
    """At CFG 1, with all four kinds of guidance at once."""
    job = replace(job, cfg=1.0)
    made: list[Any] = []

    def prepare() -> None:
        trajectory, sampler, sigmas = job.ddpm()
        model = job.substitute(trajectory, model=job.align(model=job.inject(trajectory)))
        made.extend(
            [call("LowFreqAdaINSampler", trajectory=trajectory, sampler=sampler), sigmas, model]
        )

    works: Works = {PLAIN: job.ksampler, "inversion and features": prepare}
    _show(
        f"{name} (steps: {job.steps})",
        best_of(1, works | {"all guidance": lambda: job.custom(*made[:2], model=made[2])}),
    )


def through_server(checkpoint: Path, job: Job, rounds: int) -> None:
    """The templates from queue to history, ending at the latent."""
    templates = ("FBSDiff", "FGD style", "FGD structure")
    with serve({"checkpoints": checkpoint.parent}) as server:
        for template in templates:  # a file each, or they would share a cached inversion
            to_picture(job.image[0]).save(server.base / "input" / f"{template}.png")

        def run(template: str, text: str, **overrides: Any) -> Cost:
            workflow = adapt(
                read_workflow(template),
                checkpoint.name,
                f"{template}.png",
                text,
                job.image.shape[2],
            )
            prompt = {
                i: n
                for i, n in to_prompt(workflow, server).items()
                if n["class_type"] != "SaveImage"
            }
            for node in prompt.values():
                changes = {"steps": job.steps, "end_percent": 1.0} | overrides
                node["inputs"] |= {name: v for name, v in changes.items() if name in node["inputs"]}
                if node["class_type"] == "VAEDecode":
                    samples = node["inputs"]["samples"]
                    node.update(
                        class_type="SaveLatent", inputs={"samples": samples, "filename_prefix": "x"}
                    )
            return measure(partial(server.run, prompt), server.process.pid)

        costs = {}
        run("FGD style", "loads the checkpoint")
        for template in templates:
            costs[f"{template}, new picture"] = run(template, "a cat")
            costs[f"{template}, new prompt"] = min(run(template, f"cat {i}") for i in range(rounds))
            if template == "FBSDiff":
                costs[PLAIN] = min(run(template, f"dog {i}", strength=0) for i in range(rounds))
    _show(f"Through the server (steps: {job.steps})", costs)


def _show(title: str, costs: dict[str, Cost]) -> None:
    plain = costs[PLAIN]
    rows = (
        [
            name,
            f"{c.seconds:.2f}",
            f"{c.seconds / plain.seconds:.3f}",
            f"{c.peak:.2f}",
            f"{c.peak / plain.peak:.2f}",
        ]
        for name, c in costs.items()
    )
    table(title, ["Work", "Seconds", "Of plain", "Peak GiB", "Of plain"], rows)


def main() -> None:
    on_gpu, parts = torch.accelerator.is_available(), ("nodes", "growth", "server")
    parser = argparse.ArgumentParser("python -m tools speed", description=__doc__)
    parser.add_argument("--checkpoint", type=Path, help="default: SD1.5's size, random weights")
    parser.add_argument("--size", type=int, default=512)
    parser.add_argument("--steps", type=int, default=20 if on_gpu else 1, help="steps to time")
    parser.add_argument("--rounds", type=int, default=2, help="the fastest counts")
    parser.add_argument("--only", nargs="+", choices=parts, default=parts)
    options = parser.parse_args()
    checkpoint = options.checkpoint or random_checkpoint()
    print(f"Importing the pack: {1000 * IMPORT_SECONDS:.0f} ms")

    # Outside inference mode, because the literal recipe differentiates these weights.
    model, clip, vae = comfy.sd.load_checkpoint_guess_config(str(checkpoint))[:3]
    for module in (model.model, vae.first_stage_model):
        module.requires_grad_(False)
    comfy.model_management.load_models_gpu([model, vae.patcher], force_full_load=True)
    image = photographs(options.size)[:1]
    positive, empty = (call("CLIPTextEncode", clip=clip, text=text) for text in ("a red star", ""))
    latent = {"samples": call("VAEEncode", vae=vae, pixels=image)["samples"].clone()}
    job = Job(model, vae, image, latent, positive, empty, steps=options.steps)
    if "nodes" in options.only:
        through_nodes(
            job, options.rounds, has_literal=type(model.model.latent_format).__name__ == "SD15"
        )
    if "growth" in options.only:
        for name, (batch, side) in {"Twice the side": (1, 2), "Batch of 8": (8, 1)}.items():
            samples = latent["samples"].tile(side, side).repeat_interleave(batch, 0)
            growth(
                replace(job, image=image.repeat(batch, side, side, 1), latent={"samples": samples}),
                name,
            )
    if "server" in options.only:
        through_server(checkpoint, job, options.rounds)


if __name__ == "__main__":
    main()
