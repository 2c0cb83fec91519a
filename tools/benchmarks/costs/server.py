"""The starter template against plain KSampler on a real server, from queue to history."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import count
from typing import Any

import torch

from ...demo import adapt
from ...host.server import Server, serve
from ...shapes.world import COLORS
from ...sheet import to_picture
from ...templates.workflows import read_workflow, to_prompt
from ..measures import photographs
from ..meter import Works, take_turns
from ..report import table
from .rig import Rig, random_checkpoint

Prompt = dict[str, Any]

FEW_STEPS = 6  # the fewest at which structure's passes stand to plain sampling's about as at 20
OURS, PLAIN = "Frequency Translate", "KSampler"


@dataclass
class _Artist:
    """Queues one graph, each time with another prompt than the last."""

    server: Server
    graph: str
    size: int
    steps: int
    image: str = ""
    numbers: Iterator[int] = field(default_factory=count)

    def new_picture(self) -> None:
        number = next(self.numbers)
        self.image = f"{self.graph} {number}.png"
        picture = to_picture(photographs(self.size)[0].roll(number, 1))
        picture.save(self.server.base / "input" / self.image)
        self.new_prompt()

    def new_prompt(self) -> None:
        # The checkpoint's text encoder knows few words, and equal conditioning is remembered.
        text = f"a {COLORS[next(self.numbers) % len(COLORS)]} star"
        checkpoint = random_checkpoint().name
        workflow = adapt(read_workflow(OURS), checkpoint, self.image, text, self.size)
        prompt = to_prompt(workflow, self.server)
        (key,) = (key for key, n in prompt.items() if n["class_type"] == "FrequencyTranslate")
        prompt[key]["inputs"]["steps"] = self.steps
        self.server.run(prompt if self.graph == OURS else _plain(prompt, key))


def server(rig: Rig) -> None:
    size = rig.size if torch.accelerator.is_available() else rig.size // 2
    steps = max(rig.steps, FEW_STEPS)
    with serve({"checkpoints": random_checkpoint().parent}) as host:
        _Artist(host, OURS, 64, 1).new_picture()  # loads the models
        works: Works = {}
        for graph in (PLAIN, OURS):
            artist = _Artist(host, graph, size, steps, numbers=count(2))
            works |= {f"{graph} picture": artist.new_picture, f"{graph} prompt": artist.new_prompt}
        timings = take_turns(rig.rounds, works, host.process.pid)

    def row(new: str) -> list[str]:
        plain, ours = (timings.best[f"{graph} {new}"] for graph in (PLAIN, OURS))
        seconds, ratio = (plain.seconds, ours.seconds), timings.ratio(ours.seconds, plain.seconds)
        return [new, *(f"{s:.3g}" for s in seconds), ratio, f"{ours.peak / plain.peak:.2f}"]

    table(
        f"The starter template through the server: {size}x{size}, {steps} steps",
        ["New", "KSampler, seconds", "Translate, seconds", "Ratio", "Peak memory, ratio"],
        map(row, ("picture", "prompt")),
        f"Whole runs, with the text encoder and the VAE. Memory is the resident size. {timings}",
    )


def _plain(prompt: Prompt, key: str) -> Prompt:
    """The graph with an encode, KSampler and a decode in place of the node of that key."""
    given = prompt.pop(key)["inputs"]
    shared = {
        name: given[name] for name in ("model", "positive", "negative", "seed", "steps", "cfg")
    }
    usual = {"sampler_name": "euler", "scheduler": "simple", "denoise": 1.0}
    for node in prompt.values():
        if node["class_type"] == "SaveImage":
            node["inputs"]["images"] = ["VAEDecode", 0]
    nodes = {
        "VAEEncode": {"pixels": given["image"], "vae": given["vae"]},
        "KSampler": shared | usual | {"latent_image": ["VAEEncode", 0]},
        "VAEDecode": {"samples": ["KSampler", 0], "vae": given["vae"]},
    }
    return prompt | {name: {"class_type": name, "inputs": inputs} for name, inputs in nodes.items()}
