from dataclasses import replace

import pytest
import torch

import tests  # noqa: F401  (ours, before ComfyUI puts its own `tests` first on the path)
from tools.host.executor import Executor
from tools.shapes.model import shapes_model
from tools.shapes.tasks import restyle


@pytest.fixture(autouse=True)
def inference_mode():
    """As on the server."""
    with torch.inference_mode():
        yield


@pytest.fixture(scope="session")
def model():
    return shapes_model(dtype=torch.float32)


@pytest.fixture
def job(model):
    """One scene on the trained shapes model, in few steps."""
    return replace(restyle(model, 1).job, steps=4, cfg=3.0)


@pytest.fixture
def executor():
    return Executor()


@pytest.fixture
def evaluations(model):
    """Rows that entered the UNet, and rows that reached its end, for each call."""
    unet, rows = model.model.diffusion_model, {"begun": [], "whole": []}
    with (
        unet.time_embed.register_forward_hook(lambda _, __, y: rows["begun"].append(len(y))),
        unet.out.register_forward_hook(lambda _, __, y: rows["whole"].append(len(y))),
    ):
        yield rows
