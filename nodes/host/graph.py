"""The running node: its identity, what it shows in the editor, and its folder for trajectories."""

import logging
from pathlib import Path
from typing import Any

import comfy.model_management
import folder_paths
import latent_preview
import server
from comfy_execution.utils import get_executing_context
from torch import Tensor

from .model import Model

logger = logging.getLogger(__name__)


class Progress:
    """The node's bar, with previews. `done` of its `total` steps belong to earlier work."""

    def __init__(self, model: Model, total: int, done: int = 0) -> None:
        self.total, self.done = total, done
        self._report = latent_preview.prepare_callback(model, total)

    def advance(self, steps: int, denoised: Tensor) -> None:
        self.done += steps
        self._report(self.done - 1, denoised, None, self.total)

    def reach(self, done: int, denoised: Tensor) -> None:
        """Past work that was remembered."""
        if done > self.done:
            self.advance(done - self.done, denoised)


def running_node() -> str | None:
    """Its id. None when a node is called from Python, outside any graph."""
    context = get_executing_context()
    return context and context.node_id


def running_job() -> str | None:
    """The id of the queued prompt that the running node belongs to."""
    context = get_executing_context()
    return context and context.prompt_id


def is_wordless(graph: Any, name: str) -> bool:
    """Whether that input of the running node comes straight from a text encoder with no text.

    A CONDITIONING does not tell. `graph` is the host's hidden dynamic prompt.
    """
    link = graph.get_node(running_node())["inputs"].get(name) if graph else None
    if not isinstance(link, list):
        return False
    inputs = graph.get_node(link[0])["inputs"]
    texts = [value for value in inputs.values() if isinstance(value, str)]
    links = {key for key, value in inputs.items() if isinstance(value, list)}
    return links == {"clip"} and bool(texts) and not "".join(texts).strip()


def check_cancelled() -> None:
    comfy.model_management.throw_exception_if_processing_interrupted()


def say(text: str) -> None:
    """Show a remark on the running node."""
    logger.info(text)
    if node := running_node():
        server.PromptServer.instance.send_progress_text(text, node)


def trajectory_folder() -> Path:
    return Path(folder_paths.get_output_directory(), "trajectories")
