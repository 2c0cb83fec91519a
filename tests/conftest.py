from dataclasses import replace
from types import SimpleNamespace

import pytest
import torch

import tests  # noqa: F401  (ours, before ComfyUI puts its own `tests` first on the path)
from tools.host.executor import Executor
from tools.shapes.model import shapes_model, shapes_transformer
from tools.shapes.tasks import restyle

# isort: split
from frequency_guided_diffusion.nodes.guidance.memo import memo
from frequency_guided_diffusion.nodes.pipeline import translation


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


@pytest.fixture(scope="session")
def transformer():
    return shapes_transformer()


@pytest.fixture
def flux(transformer):
    """The same scene on the trained transformer, at 8 steps and cfg 1."""
    return restyle(transformer, 1).job


@pytest.fixture(params=["job", "flux"], ids=["unet", "transformer"])
def both(request):
    return request.getfixturevalue(request.param)


@pytest.fixture(autouse=True)
def nothing_remembered():
    memo.clear()


@pytest.fixture
def resampled(monkeypatch):
    """Results are sampled anew each time, so that a repeated call shows what reading saves."""
    monkeypatch.setattr(translation, "memo", SimpleNamespace(get=lambda _, __, work, dear: work()))


@pytest.fixture
def executor():
    return Executor()


@pytest.fixture
def passes(model, transformer):
    """The rows that entered either trained network, for each call."""
    rows = []
    first, second = (
        m.model.diffusion_model.register_forward_pre_hook(lambda _, x: rows.append(len(x[0])))
        for m in (model, transformer)
    )
    with first, second:
        yield rows


@pytest.fixture
def remarks(executor, monkeypatch):
    """What nodes have shown on themselves, when run by the executor."""
    shown = []
    monkeypatch.setattr(executor.host.server, "send_progress_text", lambda t, _: shown.append(t))
    return shown
