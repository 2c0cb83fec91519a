"""What the example workflows contain. `python -m tools templates` lays them out in the editor."""

from dataclasses import dataclass, field
from typing import Any

SD15 = "Comfy-Org/stable-diffusion-v1-5-archive/v1-5-pruned-emaonly-fp16.safetensors"
SDXL = "stabilityai/stable-diffusion-xl-base-1.0/sd_xl_base_1.0.safetensors"
FLUX = "Comfy-Org/flux1-dev/flux1-dev-fp8.safetensors"
CANNY = "comfyanonymous/ControlNet-v1-1_fp16_safetensors/control_v11p_sd15_canny_fp16.safetensors"

RESTYLE = "a watercolor painting of a girl with fox ears in a meadow, soft light"
RESHAPE = "a drawing of a teddy bear in a meadow"


@dataclass(frozen=True)
class Node:
    """`inputs` holds widget values, and links as (a node's key, its output's number)."""

    type: str
    inputs: dict[str, Any]
    title: str | None = None
    models: list[dict[str, str]] = field(default_factory=list)


Groups = dict[str, dict[str, Node]]
"""Columns from left to right, by title, each with its nodes by key."""

MODEL, CLIP, VAE = (("checkpoint", output) for output in range(3))
PROMPTS = {"positive": ("positive", 0), "negative": ("empty", 0)}
SOURCE = {"model": MODEL, "latent": ("latent", 0)}


def _loader(node: str, widget: str, folder: str, model: str) -> Node:
    repository, name = model.rsplit("/", 1)
    url = f"https://huggingface.co/{repository}/resolve/main/{name}"
    return Node(node, {widget: name}, models=[{"name": name, "url": url, "directory": folder}])


def _example(note: str, prompt: str, middle: Groups, checkpoint: str = SD15) -> Groups:
    """Loaders and prompts, then `middle`, whose node "result" makes the latent that is saved."""
    return {
        "Load": {
            "checkpoint": _loader("CheckpointLoaderSimple", "ckpt_name", "checkpoints", checkpoint),
            "image": Node("LoadImage", {"image": "example.png"}),
        },
        "Describe": {
            "positive": Node("CLIPTextEncode", {"clip": CLIP, "text": prompt}, "Prompt"),
            "empty": Node("CLIPTextEncode", {"clip": CLIP, "text": ""}, "Empty prompt"),
            "note": Node("Note", {"text": note}),
        },
        **middle,
        "Save": {
            "decode": Node("VAEDecode", {"samples": ("result", 0), "vae": VAE}),
            "save": Node("SaveImage", {"images": ("decode", 0), "filename_prefix": "frequency"}),
        },
    }


def _translate(megapixels: float, **inputs: Any) -> Groups:
    wiring = {"model": MODEL, "vae": VAE, "image": ("image", 0), "max_megapixels": megapixels}
    return {"Translate": {"result": Node("FrequencyTranslate", wiring | PROMPTS | inputs)}}


def _inverted(inversion: Node) -> Groups:
    scaling = {"image": ("image", 0), "upscale_method": "area", "width": 512, "height": 0}
    return {
        "Invert": {
            "scaled": Node("ImageScale", scaling, "Scale to 512 wide"),
            "latent": Node("VAEEncode", {"pixels": ("scaled", 0), "vae": VAE}),
            "inversion": inversion,
        }
    }


def _fgd(guides: dict[str, Node], **guided: Any) -> Groups:
    source_prompts = {"positive": ("empty", 0), "negative": ("empty", 0)}
    replay = {
        "sampler": ("inversion", 1),
        "sigmas": ("inversion", 2),
        "latent_image": ("latent", 0),
    }
    sampler = Node("SamplerCustom", {"model": MODEL, "cfg": 7.5} | PROMPTS | replay | guided)
    inversion = Node("FrequencyDDPMInversion", SOURCE | source_prompts)
    return _inverted(inversion) | {"Guide": guides, "Sample": {"result": sampler}}


TRAJECTORY = {"trajectory": ("inversion", 0)}
FBSDIFF = _inverted(Node("FrequencyDDIMInversion", SOURCE | {"conditioning": ("empty", 0)})) | {
    "Guide": {
        "band": Node("FrequencyBandSubstitute", {"model": MODEL, "band": "high"} | TRAJECTORY)
    },
    "Sample": {
        "result": Node(
            "KSampler",
            {"model": ("band", 0), "latent_image": ("latent", 0), "cfg": 7.5, "scheduler": "simple"}
            | PROMPTS,
        )
    },
}
STYLE = {"adain": Node("LowFreqAdaINSampler", TRAJECTORY | {"sampler": ("inversion", 1)})}
STRUCTURE = {
    "inject": Node(
        "HFConvInjectionPatch", TRAJECTORY | {"model": MODEL, "conditioning": ("empty", 0)}
    ),
    "align": Node(
        "HFAlignmentGuidance", {"model": ("inject", 0), "vae": VAE, "image": ("scaled", 0)}
    ),
}
CONTROL = {
    "net": _loader("ControlNetLoader", "control_net_name", "controlnet", CANNY),
    "edges": Node("Canny", {"image": ("image", 0)}),
    "control": Node(
        "ControlNetApplyAdvanced",
        PROMPTS | {"control_net": ("net", 0), "image": ("edges", 0), "strength": 0.6},
    ),
}
CONTROLLED = {"positive": ("control", 0), "negative": ("control", 1), "source": ("empty", 0)}

EXAMPLES = {
    "Frequency Translate": _example(
        "Load a picture, describe the one you want, and choose what to keep. "
        "Raise strength to stay closer to the source.",
        RESTYLE,
        _translate(0.25),
    ),
    "Masked edit": _example(
        "Right-click the picture, open the mask editor and paint what may change. "
        "With nothing painted, everything may.",
        "a drawing of a girl in a blue knitted dress",
        _translate(0.25, mask=("image", 1)),
    ),
    "FBSDiff": _example(
        "The low band keeps appearance, mid keeps layout, high keeps contours. "
        "Leave denoise at 1. Each seed gives another picture from the same inversion.",
        RESTYLE,
        FBSDIFF,
    ),
    "FGD style": _example(
        "Name a new subject; the colours and the look stay. "
        "For another result, change the seed of DDPM Inversion.",
        RESHAPE,
        _fgd(STYLE, sampler=("adain", 0)),
    ),
    "FGD structure": _example(
        "Name a new style; the shapes stay. For another result, change the seed of DDPM Inversion.",
        RESTYLE,
        _fgd(STRUCTURE, model=("align", 0)),
    ),
    "With ControlNet": _example(
        "ControlNet holds the edges while Frequency Translate keeps the colours. "
        "The empty prompt feeds source, so the inversion is reused.",
        "a photograph of a plush doll with fox ears in a meadow",
        {"Control": CONTROL} | _translate(0.25, keep="style", **CONTROLLED),
    ),
    "SDXL": _example(
        "SDXL works best near one megapixel: scale a small picture up first.",
        RESTYLE,
        _translate(1.0, cfg=6.0),
        SDXL,
    ),
    "Flux": _example(
        "Keep cfg at 1. Flux has no UNet, "
        "so structure substitutes the high band instead of injecting features.",
        RESTYLE,
        _translate(1.0, cfg=1.0),
        FLUX,
    ),
}
