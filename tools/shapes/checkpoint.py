"""The shapes model as a Stable Diffusion 1.5 checkpoint.

ComfyUI's stock loader insists on 320 channels, so every channel is repeated five times, which
leaves the function unchanged. The text encoder looks up the known words; the VAE is the real one.
`unet_weights(1)` gives the narrow UNet, 25 times cheaper, for loading in-process.
"""

from pathlib import Path

import torch
from huggingface_hub import hf_hub_download
from safetensors.torch import load_file, save_file
from torch import Tensor

from ..paths import CACHE

# CLIP's token for each word of world.WORDS, in that order.
TOKENS: tuple[int, ...] = (7117, 3999, 14615, 1565, 1936, 3417, 5269, 13919, 3574, 14211, 22192)
TOKENS += (736, 4287, 4481, 1901, 1746, 5496)
CONTEXT, PROMPT_LENGTH, VOCABULARY = 768, 77, 49408
WEIGHTS = Path(__file__).with_name("shapes.safetensors")


def _cross_attention(block: str, words: Tensor) -> dict[str, Tensor]:
    """Attention that is uniform over the prompt, so it adds up the words' vectors."""
    c = len(words)
    values = torch.zeros(c, CONTEXT)
    values[:, : 2 * len(TOKENS) : 2] = PROMPT_LENGTH * words
    return {
        f"{block}norm2.weight": torch.ones(c),
        f"{block}norm2.bias": torch.zeros(c),
        f"{block}attn2.to_q.weight": torch.zeros(c, c),
        f"{block}attn2.to_k.weight": torch.zeros(c, CONTEXT),
        f"{block}attn2.to_v.weight": values,
        f"{block}attn2.to_out.0.weight": torch.eye(c),
        f"{block}attn2.to_out.0.bias": torch.zeros(c),
    }


def _widen(name: str, weight: Tensor, times: int) -> Tensor:
    if (
        name == "time_embed.0.weight"
    ):  # every times-th sinusoid of the wide embedding is a narrow one
        wide = torch.zeros(len(weight), weight.shape[1] * times)
        wide[:, ::times] = weight
        weight = wide
    elif weight.ndim > 1 and weight.shape[1] not in (4, CONTEXT):
        weight = weight.repeat_interleave(times, 1) / times
    if name.endswith("to_q.weight"):
        weight = weight / times**0.5
    return weight if name.startswith("out.2") else weight.repeat_interleave(times, 0)


def unet_weights(times: int = 5, path: Path = WEIGHTS) -> dict[str, Tensor]:
    weights = {name: weight.float() for name, weight in load_file(path).items()}
    for name in [name for name in weights if name.endswith("words.weight")]:
        weights |= _cross_attention(name.removesuffix("words.weight"), weights.pop(name))
    return {name: _widen(name, weight, times) for name, weight in weights.items()}


def context(word_indices: list[int]) -> Tensor:
    """What the text encoder gives for these words of world.WORDS, up to their order."""
    encoded = torch.zeros(1, PROMPT_LENGTH, CONTEXT)
    encoded[..., -1] = 1  # unread by the UNet: like any encoder's, an empty prompt is not zero
    for position, word in enumerate(word_indices, start=1):
        encoded[0, position, 2 * word : 2 * word + 2] = torch.tensor([1.0, -1.0])
    return encoded


def text_encoder_weights() -> dict[str, Tensor]:
    """CLIP-L with every layer zeroed: a known word passes through, any other reads as nothing."""
    embedding = torch.zeros(VOCABULARY, CONTEXT)
    for word, token in enumerate(TOKENS):
        embedding[token] = (context([word]) - context([]))[0, 1]
    weights = {
        "embeddings.token_embedding.weight": embedding,
        "embeddings.position_embedding.weight": torch.zeros(PROMPT_LENGTH, CONTEXT),
        "final_layer_norm.weight": torch.full((CONTEXT,), (2 / CONTEXT + 1e-5) ** 0.5),
        "final_layer_norm.bias": context([])[0, 0],
    }
    shapes: dict[str, tuple[int, ...]]
    shapes = {f"self_attn.{n}_proj": (CONTEXT, CONTEXT) for n in ("q", "k", "v", "out")}
    shapes |= {"mlp.fc1": (4 * CONTEXT, CONTEXT), "mlp.fc2": (CONTEXT, 4 * CONTEXT)}
    shapes |= {"layer_norm1": (CONTEXT,), "layer_norm2": (CONTEXT,)}
    for layer in range(12):
        for name, shape in shapes.items():
            weights[f"encoder.layers.{layer}.{name}.weight"] = torch.zeros(shape)
            weights[f"encoder.layers.{layer}.{name}.bias"] = torch.zeros(shape[0])
    return weights


def vae_weights() -> dict[str, Tensor]:
    return load_file(
        hf_hub_download("stabilityai/sd-vae-ft-mse", "diffusion_pytorch_model.safetensors")
    )


def write_checkpoint(path: Path, unet: dict[str, Tensor]) -> None:
    parts = {
        "model.diffusion_model.": unet,
        "cond_stage_model.transformer.text_model.": text_encoder_weights(),
        "first_stage_model.": vae_weights(),
    }
    path.parent.mkdir(parents=True, exist_ok=True)
    weights = {p + name: w.half() for p, part in parts.items() for name, w in part.items()}
    save_file(weights, unfinished := path.with_suffix(".part"))
    unfinished.replace(path)


def shapes_checkpoint() -> Path:
    """The file for the stock Load Checkpoint node, written on first use."""
    path = CACHE / "models" / "shapes.safetensors"
    if not path.exists():
        write_checkpoint(path, unet_weights())
    return path
