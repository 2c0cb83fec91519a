"""The nodes that save and load trajectories."""

import os
import re
from itertools import count
from pathlib import Path

from comfy_api.latest import io

from ..frequency import storage
from ..frequency.trajectory import Trajectory
from .host.graph import trajectory_folder
from .inputs.widgets import CATEGORY, trajectory_input
from .pipeline.replay import replay_outputs, replay_values

SUFFIX = ".safetensors"
PLAIN_NAME = re.compile(r"\w[\w .,()-]{0,59}")


class SaveTrajectory(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="FrequencySaveTrajectory",
            display_name="Save Trajectory",
            category=CATEGORY,
            description="Saves an inversion in output/trajectories, under a new number each time.",
            inputs=[
                trajectory_input(),
                io.String.Input(
                    "name", default="trajectory", tooltip="How the file's name begins."
                ),
            ],
            outputs=[],
            is_output_node=True,
        )

    @classmethod
    def execute(cls, trajectory: Trajectory, name: str) -> io.NodeOutput:
        if not PLAIN_NAME.fullmatch(name := name.strip()):
            raise ValueError(
                f"name '{name[:80]}' is not a plain file name. Begin with a letter or digit, and "
                "use up to 60 letters, digits, spaces and _ - . , ( ) without folders."
            )
        path = _write_new(trajectory_folder(), name, storage.serialise(trajectory))
        return io.NodeOutput(ui={"text": [path.name]})


class LoadTrajectory(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="FrequencyLoadTrajectory",
            display_name="Load Trajectory",
            category=CATEGORY,
            description="Loads a saved inversion, with the sampler and sigmas that replay it.",
            inputs=[
                io.Combo.Input(
                    "file",
                    options=sorted(_saved()),
                    tooltip="A file in output/trajectories. Press R to refresh the list.",
                )
            ],
            outputs=replay_outputs(),
        )

    @classmethod
    def fingerprint_inputs(cls, file: str) -> tuple[int, ...]:
        status = _find(file).stat()
        return status.st_size, status.st_mtime_ns, status.st_ctime_ns

    @classmethod
    def execute(cls, file: str) -> io.NodeOutput:
        return io.NodeOutput(*replay_values(storage.load(_find(file))))


def _saved() -> dict[str, Path]:
    return {path.name: path for path in trajectory_folder().glob(f"*{SUFFIX}") if path.is_file()}


def _find(file: str) -> Path:
    """Names are looked up in the listing, so none becomes a path."""
    if path := _saved().get(file):
        return path
    raise ValueError(f"file '{file}' is not in output/trajectories. Copy it there and press R.")


def _write_new(folder: Path, name: str, content: bytes) -> Path:
    """Write under the first free number. The file appears whole or not at all."""
    folder.mkdir(parents=True, exist_ok=True)
    for number in count(1):
        path = folder / f"{name}_{number:05}{SUFFIX}"
        claim = path.with_suffix(".part")  # creating it claims the number against other writers
        try:
            claim.touch(exist_ok=False)
        except FileExistsError:
            continue
        try:
            if not os.path.lexists(path):
                with claim.open("wb") as file:
                    file.write(content)
                    file.flush()
                    os.fsync(file.fileno())
                claim.rename(path)
                break
        finally:
            claim.unlink(missing_ok=True)
    return path
