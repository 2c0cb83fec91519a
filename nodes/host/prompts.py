"""What a CONDITIONING holds."""

from dataclasses import dataclass
from typing import Any

from .model import Model
from .patches import is_guided

Conditioning = list[Any]

# Anything else may make the host take a batch's first sigma for all of it, or fix the batch's size.
PLAIN_KEYS = {"pooled_output", "guidance", "attention_mask"}
PLACED_KEYS = {"control", "area", "mask", "gligen", "concat_latent_image", "reference_latents"}


@dataclass(frozen=True)
class Prompt:
    positive: Conditioning
    negative: Conditioning
    cfg: float = 1.0


def is_plain(conditioning: Conditioning) -> bool:
    return all(extras.keys() <= PLAIN_KEYS for _, extras in conditioning)


def is_zeroed(conditioning: Conditioning) -> bool:
    """Even in part, as by ConditioningZeroOut. No text encoder gives only zeros."""
    return not all(tokens.any() for tokens, _ in conditioning)


def has_references(conditioning: Conditioning) -> bool:
    return any("reference_latents" in extras for _, extras in conditioning)


def is_placed(model: Model, *conditionings: Conditioning) -> bool:
    """Whether something is lined up with the whole picture, as a ControlNet's hint is."""
    patches = model.model_options["transformer_options"].get("patches", {})
    hinted = any(hasattr(patch, "image") for kind in patches.values() for patch in kind)
    return (
        hinted
        or is_guided(model)
        or any(PLACED_KEYS & extras.keys() for c in conditionings for _, extras in c)
    )


def at_guidance_1(model: Model, conditioning: Conditioning) -> Conditioning:
    """Without the CFG that is distilled into some models, unless the conditioning sets it."""
    if not model.model.model_config.unet_config.get("guidance_embed"):
        return conditioning
    return [[tokens, {"guidance": 1.0} | extras] for tokens, extras in conditioning]
