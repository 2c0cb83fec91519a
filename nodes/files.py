"""The nodes that save and load trajectories."""

import hashlib
import os
import re
from pathlib import Path
from uuid import uuid4

from comfy_api.latest import io

from ..frequency import storage
from ..frequency.trajectory import Trajectory
from .guidance.replay import replay_outputs, replay_values
from .host.graph import trajectory_folder
from .inputs.widgets import schema, trajectory_input

SUFFIX = ".safetensors"
DIGEST_LENGTH = 12
LONGEST_NAME = 220  # in UTF-8; with the digest and suffix, file systems allow 255
# What Windows, macOS or Linux bars from a file's name. A leading dot would hide the file.
BARRED = re.compile(r'^\.|[<>:"/\\|?*\x00-\x1f\x7f-\x9f\ud800-\udfff]')


class SaveTrajectory(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return schema(
            "FBSDiff",
            "FGD",
            node_id="FrequencySaveTrajectory",
            display_name="Save Trajectory",
            description="Saves an inversion in output/trajectories, named after its content.",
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
    def validate_inputs(cls, name: str | None) -> bool | str:
        """Before the inversion runs. A linked name is not known yet, and arrives as None."""
        return name is None or _name_fault(name) or True

    @classmethod
    def fingerprint_inputs(cls, trajectory: None, name: str | None) -> str:
        """Never cached: only the trajectory tells which file to look for, and it is not given."""
        return uuid4().hex

    @classmethod
    def execute(cls, trajectory: Trajectory, name: str) -> io.NodeOutput:
        if fault := _name_fault(name):
            raise ValueError(fault)
        content = storage.serialise(trajectory)
        digest = hashlib.sha256(content).hexdigest()[:DIGEST_LENGTH]
        path = trajectory_folder() / f"{name.strip()}_{digest}{SUFFIX}"
        if not (path.is_file() and path.read_bytes() == content):
            _write_whole(path, content)
        return io.NodeOutput(ui={"text": [path.name]})


class LoadTrajectory(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return schema(
            "FBSDiff",
            "FGD",
            node_id="FrequencyLoadTrajectory",
            display_name="Load Trajectory",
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
    def validate_inputs(cls, file: str | None) -> bool | str:
        """In place of the host's "Value not in list", which does not say where to put the file."""
        return file is None or file in _saved() or _missing(file)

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
    raise ValueError(_missing(file))


def _missing(file: str) -> str:
    return f"file '{file}' is not in {trajectory_folder()}. Copy it there and press R."


def _name_fault(name: str) -> str | None:
    name = name.strip()
    if not name or BARRED.search(name):
        return (
            f"name {name[:80]!r} is not a plain file name. Give one that does not begin with a "
            'dot, without folders, line breaks or any of < > : " | ? *'
        )
    if len(name.encode()) > LONGEST_NAME:
        return f"name is too long for a file. Shorten it to {LONGEST_NAME // 4} characters."
    return None


def _write_whole(path: Path, content: bytearray) -> None:
    """The file appears whole or not at all, however many write it at once."""
    path.parent.mkdir(parents=True, exist_ok=True)
    unfinished = path.with_name(f"{uuid4().hex}.part")
    try:
        with unfinished.open("xb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        unfinished.replace(path)
    finally:
        unfinished.unlink(missing_ok=True)
