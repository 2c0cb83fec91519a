"""What a CONDITIONING holds."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from torch import Tensor

from .model import Model

Conditioning = list[Any]

# Anything else may make the host take a batch's first sigma for all of it, or fix the batch's size.
PLAIN_KEYS = {"pooled_output", "guidance", "attention_mask"}
REFERENCES = "reference_latents"  # the keys of their method and their captions begin alike


@dataclass(frozen=True)
class Prompt:
    positive: Conditioning
    negative: Conditioning
    cfg: float = 1.0

    @classmethod
    def alone(cls, conditioning: Conditioning) -> "Prompt":
        return cls(conditioning, conditioning)

    @property
    def effective(self) -> "Prompt":
        """At cfg 1 a reading never looks at the negative."""
        return Prompt.alone(self.positive) if self.cfg == 1 else self


def is_plain(conditioning: Conditioning) -> bool:
    return all(extras.keys() <= PLAIN_KEYS for _, extras in conditioning)


def is_zeroed(conditioning: Conditioning) -> bool:
    """Even in part, as by ConditioningZeroOut. No text encoder gives only zeros."""
    return not all(tokens.any() for tokens, _ in conditioning)


def references_of(conditioning: Conditioning) -> list[Tensor]:
    """The pictures that an edit model is given, as latents in the VAE's space."""
    return next((list(e[REFERENCES]) for _, e in conditioning if e.get(REFERENCES)), [])


def with_references_of(conditioning: Conditioning, target: Conditioning) -> Conditioning:
    """With the target's references and their method, if it has any."""
    given = next((extras for _, extras in target if extras.get(REFERENCES)), None)
    if given is None:
        return conditioning
    theirs = {key: value for key, value in given.items() if key.startswith(REFERENCES)}
    return [
        [tokens, {k: v for k, v in extras.items() if not k.startswith(REFERENCES)} | theirs]
        for tokens, extras in conditioning
    ]


def with_each_reference(prompt: Prompt, replace: Callable[[Tensor], Tensor]) -> Prompt:
    def replaced(conditioning: Conditioning) -> Conditioning:
        return [
            [tokens, e | {REFERENCES: [*map(replace, e[REFERENCES])]} if REFERENCES in e else e]
            for tokens, e in conditioning
        ]

    return Prompt(replaced(prompt.positive), replaced(prompt.negative), prompt.cfg)


def without_control(conditioning: Conditioning) -> Conditioning:
    return [
        [tokens, {key: value for key, value in extras.items() if not key.startswith("control")}]
        for tokens, extras in conditioning
    ]


def at_guidance_of(conditioning: Conditioning, target: Conditioning) -> Conditioning:
    """With the CFG that is distilled into some models at the target's, unless it sets its own."""
    theirs = [{"guidance": extras["guidance"]} for _, extras in target if "guidance" in extras]
    return [[tokens, (theirs[0] if theirs else {}) | extras] for tokens, extras in conditioning]


def at_guidance_1(model: Model, conditioning: Conditioning) -> Conditioning:
    """Without that CFG, unless the conditioning sets it."""
    if not model.model.model_config.unet_config.get("guidance_embed"):
        return conditioning
    return [[tokens, {"guidance": 1.0} | extras] for tokens, extras in conditioning]
