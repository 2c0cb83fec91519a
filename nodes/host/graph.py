"""Node expansion, and the host's folder for trajectories."""

from pathlib import Path
from typing import Any

import folder_paths
from comfy_execution.graph_utils import GraphBuilder

__all__ = ["GraphBuilder", "Link", "incoming_links", "trajectory_folder"]

Link = list[Any]
"""A node's id and the number of one of its outputs."""


def incoming_links(hidden: Any) -> dict[str, Link]:
    """Where the running node's inputs come from. The host caches by links, never by tensors."""
    return dict(hidden.dynprompt.get_node(hidden.unique_id)["inputs"])


def trajectory_folder() -> Path:
    return Path(folder_paths.get_output_directory(), "trajectories")
