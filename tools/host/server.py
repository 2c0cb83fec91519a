"""A real ComfyUI server on loopback, in a folder of its own, with the pack installed."""

import json
import os
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from uuid import uuid4

import requests
import torch
from PIL import Image

from ..paths import COMFYUI, ROOT

PACK_FOLDER = "frequency-guided-diffusion"
RUN_TIME_FILES = ("__init__.py", "frequency", "nodes", "example_workflows")


def host_arguments() -> list[str]:
    """FGD_COMFYUI_ARGS adds to ComfyUI's command line, as in "--lowvram"."""
    device = [] if torch.accelerator.is_available() else ["--cpu"]
    return [*device, *os.environ.get("FGD_COMFYUI_ARGS", "").split()]


@dataclass(frozen=True)
class Server:
    url: str
    base: Path
    process: subprocess.Popen[bytes]

    def request(self, path: str, body: Any = None) -> Any:
        with requests.Session() as session:
            session.trust_env = False  # loopback needs no proxy
            reply = session.request(
                "POST" if body else "GET", self.url + path, json=body, timeout=120
            )
        if not reply.ok:
            raise RuntimeError(f"ComfyUI refused {path}: {reply.text}")
        return reply.json() if reply.content else None

    def run(self, prompt: dict[str, Any]) -> dict[str, Any]:
        """Queue an API prompt, and return its history entry once it has succeeded."""
        return self.wait(self.request("/prompt", {"prompt": prompt})["prompt_id"])

    def wait(self, prompt_id: str) -> dict[str, Any]:
        while not (history := self.request(f"/history/{prompt_id}")):
            time.sleep(0.05)
        status = history[prompt_id]["status"]
        if status["status_str"] != "success":
            event = status["messages"][-1][1]
            raise RuntimeError(
                f"{event['node_type']}: {event.get('exception_message', 'cancelled')}"
            )
        return dict(history[prompt_id])

    def upload(self, picture: Image.Image) -> str:
        """Its name for Load Image."""
        picture.save(self.base / "input" / (name := f"{uuid4().hex}.png"))
        return name

    def picture(self, prompt: dict[str, Any]) -> Image.Image:
        """Run a prompt that saves one."""
        (path,) = self.pictures(self.run(prompt))
        return Image.open(path).convert("RGB")

    def pictures(self, entry: dict[str, Any]) -> list[Path]:
        """The files that a finished prompt saved."""
        images = [i for node in entry["outputs"].values() for i in node.get("images", [])]
        saved = [i for i in images if i["type"] == "output"]
        return [self.base / "output" / i["subfolder"] / i["filename"] for i in saved]


@contextmanager
def serve(
    models: Mapping[str, Path],
    pack: Path = ROOT,
    arguments: Sequence[str] = (),
    custom_nodes: Sequence[Path] = (),
) -> Iterator[Server]:
    """`models` maps a kind of model, such as "checkpoints", to a folder that holds some.

    `arguments` add to ComfyUI's command line. `custom_nodes` are Python files to install too.
    """
    with tempfile.TemporaryDirectory() as scratch, socket.socket() as probe:
        base = Path(scratch)
        _furnish(base, models, pack)
        for file in custom_nodes:
            shutil.copy(file, base / "custom_nodes")
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
        probe.close()
        command = [sys.executable, str(COMFYUI / "main.py"), *host_arguments(), *arguments]
        command += ["--listen", "127.0.0.1", "--port", str(port), "--base-directory", scratch]
        command += ["--disable-api-nodes", "--database-url", "sqlite:///:memory:"]
        command += ["--extra-model-paths-config", str(base / "models.yaml")]
        paths = [str(ROOT), *filter(None, [os.environ.get("PYTHONPATH")])]  # for custom_nodes
        environment = os.environ | {"PYTHONPATH": os.pathsep.join(paths)}
        with (base / "server.log").open("wb") as log:
            process = subprocess.Popen(command, cwd=base, env=environment, stdout=log, stderr=log)
        try:
            server = Server(f"http://127.0.0.1:{port}", base, process)
            _await_pack(server)
            yield server
        except requests.ConnectionError as error:
            raise _failure(server, "stopped") from error
        finally:
            process.kill()
            process.wait()


def _furnish(base: Path, models: Mapping[str, Path], pack: Path) -> None:
    (base / "input").mkdir()
    installed = base / "custom_nodes" / PACK_FOLDER
    installed.mkdir(parents=True)
    for name in RUN_TIME_FILES:
        copy = shutil.copytree if (pack / name).is_dir() else shutil.copy
        copy(pack / name, installed / name)
    folders = {kind: str(folder.resolve()) for kind, folder in models.items()}
    (base / "models.yaml").write_text(json.dumps({"tools": folders}, ensure_ascii=False), "utf-8")


def _await_pack(server: Server) -> None:
    """The host only logs a pack that fails to import, so ask it for one of the nodes."""
    while server.process.poll() is None:
        try:
            if server.request("/object_info/FrequencyTranslate"):
                return
            break
        except requests.ConnectionError:
            time.sleep(0.2)
    raise _failure(server, "did not start with the pack loaded")


def _failure(server: Server, what: str) -> RuntimeError:
    log = (server.base / "server.log").read_text(errors="replace")
    return RuntimeError(f"ComfyUI {what}. Its log ends:\n{log[-4000:]}")
