"""Models from files, and at another shift."""

import copy
import math
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ..host import inprocess  # noqa: F401  (starts the host)

# isort: split
import comfy.model_sampling
import comfy.sd
import comfy.utils

Loaded = tuple[Any, Any, Any]  # MODEL, CLIP and VAE
CLIP_TYPES = [kind.name.lower() for kind in comfy.sd.CLIPType]


def load_checkpoint(path: Path) -> Loaded:
    return comfy.sd.load_checkpoint_guess_config(str(path))[:3]


def load_parts(network: Path, encoders: Sequence[Path], clip_type: str, vae: Path) -> Loaded:
    """As Load Diffusion Model, the CLIP loaders and Load VAE do."""
    kind = comfy.sd.CLIPType[clip_type.upper()]
    weights, metadata = comfy.utils.load_torch_file(str(vae), return_metadata=True)
    autoencoder = comfy.sd.VAE(sd=weights, metadata=metadata)
    autoencoder.throw_exception_if_invalid()
    clip = comfy.sd.load_clip([str(path) for path in encoders], clip_type=kind)
    return comfy.sd.load_diffusion_model(str(network)), clip, autoencoder


def shifted(model: Any, shift: float) -> Any:
    """The host has a node for each family; this keeps the model's own kind of timestep."""
    sampling = copy.deepcopy(model.get_model_object("model_sampling"))
    if isinstance(sampling, comfy.model_sampling.ModelSamplingFlux):
        sampling.set_parameters(shift=math.log(shift))
    elif isinstance(sampling, comfy.model_sampling.ModelSamplingDiscreteFlow):
        sampling.set_parameters(shift=shift, multiplier=sampling.multiplier)
    else:
        sys.exit("--shift is for flow models, and this is not one. Leave it out.")
    clone = model.clone()
    clone.add_object_patch("model_sampling", sampling)
    return clone
