"""A node that loads the scenes models on a server, where no stock loader can detect them."""

from typing import Any, ClassVar

import comfy.sd

from tools.scenes.model import conditioning, scenes_model
from tools.shapes.checkpoint import vae_weights


class Words:
    """Stands in for a CLIP."""

    def tokenize(self, text: str) -> str:
        return text

    def encode_from_tokens_scheduled(self, text: str) -> list[Any]:
        return conditioning([text])


class ScenesLoader:
    RETURN_TYPES: ClassVar = "MODEL", "CLIP", "VAE"
    FUNCTION = "load"

    @classmethod
    def INPUT_TYPES(cls) -> dict[str, Any]:
        return {"required": {"name": (["scenes", "editor"],)}}

    def load(self, name: str) -> tuple[Any, Words, Any]:
        return scenes_model(name), Words(), comfy.sd.VAE(sd=vae_weights())


NODE_CLASS_MAPPINGS = {"ScenesLoader": ScenesLoader}
