"""The nodes that save and load trajectories."""

import hashlib
import os
import re
from datetime import datetime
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
        path = trajectory_folder() / f"{name.strip()}_{_digest(content)}{SUFFIX}"
        if not (path.is_file() and path.read_bytes() == content):
            _write_whole(path, content)
        return io.NodeOutput(ui={"text": [path.name]})


class LoadTrajectory(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        saved = sorted(_saved().values(), key=lambda path: -path.stat().st_mtime)
        tooltip = "A file in output/trajectories, the newest first."
        file = io.Combo.Input("file", options=[path.name for path in saved], tooltip=tooltip)
        file.extra_dict["details"] = {path.name: _details(path) for path in saved}
        return schema(
            "FBSDiff",
            "FGD",
            node_id="FrequencyLoadTrajectory",
            display_name="Load Trajectory",
            description="Loads a saved inversion, with the sampler and sigmas that replay it.",
            inputs=[file],
            outputs=replay_outputs(),
        )

    @classmethod
    def validate_inputs(cls, file: str | None = "") -> bool | str:
        """In place of the host's "Value not in list", which does not say where to put the file."""
        return file is None or file in _saved() or _missing(file)

    @classmethod
    def fingerprint_inputs(cls, file: str) -> tuple[int, ...]:
        status = _find(file).stat()
        return status.st_size, status.st_mtime_ns, status.st_ctime_ns

    @classmethod
    def execute(cls, file: str) -> io.NodeOutput:
        trajectory = storage.load(path := _find(file))
        _check_digest(path)
        return io.NodeOutput(*replay_values(trajectory))


def _saved() -> dict[str, Path]:
    return {path.name: path for path in trajectory_folder().glob(f"*{SUFFIX}") if path.is_file()}


def _find(file: str) -> Path:
    """Names are looked up in the listing, so none becomes a path."""
    if path := _saved().get(file):
        return path
    raise ValueError(_missing(file))


def _digest(content: bytes | bytearray) -> str:
    return hashlib.sha256(content).hexdigest()[:DIGEST_LENGTH]


def _check_digest(path: Path) -> None:
    """A file may have been renamed. Twelve digits without a letter are more likely a date."""
    named = re.search(rf"_([0-9a-f]{{{DIGEST_LENGTH}}})$", path.stem)
    if named and not named[1].isdigit() and named[1] != _digest(path.read_bytes()):
        raise ValueError(
            f"file '{path.name}' is damaged: its content does not match the digest in its name. "
            "Copy it again, or repeat the inversion and save it anew."
        )


def _details(path: Path) -> str:
    status = path.stat()
    saved = datetime.fromtimestamp(status.st_mtime)
    return f"{storage.summary(path)}\n{status.st_size / 1e6:.1f} MB, {saved:%Y-%m-%d %H:%M}"


def _missing(file: str) -> str:
    if not file:
        return f"file is not chosen. Save a trajectory, or copy one to {trajectory_folder()}."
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
