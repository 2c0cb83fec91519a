"""What the example workflows contain. `python -m tools templates` lays them out in the editor.

The loaders, links and settings for Flux, Flux.2 klein, Qwen-Image, Z-Image Turbo and the edit
models are those of ComfyUI's own templates (comfyui-workflow-templates-json 0.1.123).
"""

from dataclasses import dataclass, field
from typing import Any

STARTER = "Frequency Translate"
WANTED, AVOIDED = "The picture you want", "What to avoid"
DESCRIBED = "Describes the source, or empty"
PICTURE, LOOK, EDITED = "The source picture", "The look to take", "The edited picture"

DRAWING = "a drawing of a girl with fox ears in a meadow"
RESTYLE = DRAWING.replace("drawing", "watercolor painting")
INSTRUCTION, UNCHANGED = "Make her dress blue", "keep the picture unchanged"
RESHAPE = "a drawing of a teddy bear in a meadow"


@dataclass(frozen=True)
class Node:
    """`inputs` holds widget values, and links as (a node's key, its output's number)."""

    type: str
    inputs: dict[str, Any]
    title: str | None = None
    models: list[dict[str, str]] = field(default_factory=list)


Nodes = dict[str, Node]
Groups = dict[str, Nodes]
"""Columns from left to right, by title, each with its nodes by key."""


@dataclass(frozen=True)
class Model:
    """The nodes that load a model, and the links to its three parts."""

    nodes: Nodes
    model: tuple[str, int]
    clip: tuple[str, int]
    vae: tuple[str, int]


def _loader(node: str, folder: str, files: dict[str, str], **widgets: str) -> Node:
    """`files` gives each file widget's "owner/repository/path" on Hugging Face."""
    models = []
    for widget, file in files.items():
        owner, repository, path = file.split("/", 2)
        widgets[widget] = name = f"{path.split('/')[-1]}.safetensors"
        url = f"https://huggingface.co/{owner}/{repository}/resolve/main/{path}.safetensors"
        models.append({"name": name, "url": url, "directory": folder})
    return Node(node, widgets, models=models)


def _checkpoint(file: str) -> Model:
    loader = _loader("CheckpointLoaderSimple", "checkpoints", {"ckpt_name": file})
    return Model({"checkpoint": loader}, *(("checkpoint", output) for output in range(3)))


def _separate(unet: str, clip: Node, vae: str, shift: float | None = None) -> Model:
    nodes = {
        "unet": _loader("UNETLoader", "diffusion_models", {"unet_name": unet}),
        "clip": clip,
        "vae": _loader("VAELoader", "vae", {"vae_name": vae}),
    }
    if shift:
        nodes["shift"] = Node("ModelSamplingAuraFlow", {"model": ("unet", 0), "shift": shift})
    return Model(nodes, ("shift" if shift else "unet", 0), ("clip", 0), ("vae", 0))


def _text_encoder(file: str, kind: str) -> Node:
    return _loader("CLIPLoader", "text_encoders", {"clip_name": file}, type=kind)


SD15 = _checkpoint("Comfy-Org/stable-diffusion-v1-5-archive/v1-5-pruned-emaonly-fp16")
SDXL = _checkpoint("stabilityai/stable-diffusion-xl-base-1.0/sd_xl_base_1.0")
FLUX_ENCODERS = {
    "clip_name1": "comfyanonymous/flux_text_encoders/clip_l",
    "clip_name2": "comfyanonymous/flux_text_encoders/t5xxl_fp16",
}
FLUX = _separate(
    "Comfy-Org/flux1-dev/flux1-dev",
    _loader("DualCLIPLoader", "text_encoders", FLUX_ENCODERS, type="flux"),
    "Comfy-Org/Lumina_Image_2.0_Repackaged/split_files/vae/ae",
)
KLEIN = _separate(
    "Comfy-Org/flux2-klein/split_files/diffusion_models/flux-2-klein-4b",
    _text_encoder("Comfy-Org/flux2-klein/split_files/text_encoders/qwen_3_4b", "flux2"),
    "Comfy-Org/flux2-dev/split_files/vae/flux2-vae",
)
QWEN_FILES = "Comfy-Org/Qwen-Image_ComfyUI/split_files"
QWEN = _separate(
    f"{QWEN_FILES}/diffusion_models/qwen_image_fp8_e4m3fn",
    _text_encoder(f"{QWEN_FILES}/text_encoders/qwen_2.5_vl_7b_fp8_scaled", "qwen_image"),
    f"{QWEN_FILES}/vae/qwen_image_vae",
    shift=3.1,
)
Z_IMAGE_FILES = "Comfy-Org/z_image_turbo/split_files"
Z_IMAGE = _separate(
    f"{Z_IMAGE_FILES}/diffusion_models/z_image_turbo_bf16",
    _text_encoder(f"{Z_IMAGE_FILES}/text_encoders/qwen_3_4b", "lumina2"),
    f"{Z_IMAGE_FILES}/vae/ae",
    shift=3.0,
)
KONTEXT = _separate(
    "Comfy-Org/flux1-kontext-dev_ComfyUI/split_files/diffusion_models/flux1-dev-kontext_fp8_scaled",
    _loader(
        "DualCLIPLoader",
        "text_encoders",
        FLUX_ENCODERS | {"clip_name2": "comfyanonymous/flux_text_encoders/t5xxl_fp8_e4m3fn_scaled"},
        type="flux",
    ),
    "Comfy-Org/Lumina_Image_2.0_Repackaged/split_files/vae/ae",
)
KLEIN_EDIT = _separate(
    "black-forest-labs/FLUX.2-klein-4b-fp8/flux-2-klein-4b-fp8",
    _text_encoder(f"{Z_IMAGE_FILES}/text_encoders/qwen_3_4b", "flux2"),
    "Comfy-Org/flux2-dev/split_files/vae/flux2-vae",
)
QWEN_EDIT = _separate(
    "Comfy-Org/Qwen-Image-Edit_ComfyUI/split_files/diffusion_models/qwen_image_edit_2509_fp8_e4m3fn",
    QWEN.nodes["clip"],
    f"{QWEN_FILES}/vae/qwen_image_vae",
    shift=3.0,
)
CANNY = "comfyanonymous/ControlNet-v1-1_fp16_safetensors/control_v11p_sd15_canny_fp16"

IMAGE = {"image": Node("LoadImage", {"image": "example.png"}, PICTURE)}
LOOK_IMAGE = {"look": Node("LoadImage", {"image": "example.png"}, LOOK)}
PROMPTS = {"positive": ("positive", 0), "negative": ("negative", 0)}
SOURCE, TRAJECTORY = ("source", 0), {"trajectory": ("inversion", 0)}


def _note(text: str) -> Nodes:
    return {"note": Node("Note", {"text": text}, "How to use")}


def _inputs(
    note: str, prompt: str, model: Model = SD15, pictures: Nodes = IMAGE, described: str = ""
) -> Groups:
    """The columns with all that a user fills in."""

    def text(title: str, words: str = "") -> Node:
        if model is QWEN_EDIT:
            inputs = {
                "clip": model.clip,
                "vae": model.vae,
                "image1": ("scaled", 0),
                "prompt": words,
            }
            return Node("TextEncodeQwenImageEditPlus", inputs, title)
        return Node("CLIPTextEncode", {"clip": model.clip, "text": words}, title)

    prompts = {"positive": text(WANTED, prompt), "negative": text(AVOIDED)}
    if "image" in pictures:
        prompts = {"source": text(DESCRIBED, described)} | prompts
    if model is QWEN_EDIT:  # its prompts are tall
        return {"Model": model.nodes, "Load": pictures | _note(note), "Describe": prompts}
    describe = {"Describe": _note(note) | prompts}
    if len(model.nodes) == len(pictures) == 1:
        return {"Load": model.nodes | pictures} | describe
    return {"Model": model.nodes, "Load": pictures} | describe


def _save(picture: tuple[str, int]) -> Nodes:
    return {"save": Node("SaveImage", {"images": picture, "filename_prefix": "frequency"})}


def _translate(model: Model = SD15, /, above: Nodes | None = None, **inputs: Any) -> Groups:
    wiring = {"model": model.model, "vae": model.vae, "image": ("image", 0), "source": SOURCE}
    node = Node("FrequencyTranslate", wiring | PROMPTS | {"max_megapixels": 0.0} | inputs)
    return {"Translate": (above or {}) | {"translate": node}, "Save": _save(("translate", 1))}


def _sample(guides: Nodes, node: str, **inputs: Any) -> Groups:
    wiring = {"model": SD15.model, "latent_image": ("latent", 0), "cfg": 7.5} | PROMPTS
    decode = Node("VAEDecode", {"samples": ("sample", 0), "vae": SD15.vae})
    sampler = {"sample": Node(node, wiring | inputs)}  # last, since a live preview makes it grow
    saving = {"decode": decode} | _save(("decode", 0))
    if len(guides) > 1:  # the column would be too tall for a small window
        return {"Guide": guides, "Sample and save": saving | sampler}
    return {"Guide and sample": guides | sampler, "Save": saving}


def _invert(inversion: str, **inputs: Any) -> Groups:
    scaling = {"image": ("image", 0), "upscale_method": "area", "width": 512, "height": 0}
    return {
        "Invert": {
            "scaled": Node("ImageScale", scaling, "Scale to 512 wide"),
            "latent": Node("VAEEncode", {"pixels": ("scaled", 0), "vae": SD15.vae}),
            "inversion": Node(inversion, {"model": SD15.model, "latent": ("latent", 0)} | inputs),
        }
    }


def _fgd(guides: Nodes, **guided: Any) -> Groups:
    replay = {"sampler": ("inversion", 1), "sigmas": ("inversion", 2)}
    inversion = _invert("FrequencyDDPMInversion", positive=SOURCE, negative=SOURCE)
    return inversion | _sample(guides, "SamplerCustom", **replay | guided)


def _for_model(model: Model, note: str, **settings: Any) -> Groups:
    usage = "Describe your picture. Copy that, and change only the words that should change."
    inputs = _inputs(f"{usage} {note}", RESTYLE, model, described=DRAWING)
    return inputs | _translate(model, **settings)


def _for_editor(model: Model, note: str, scaled: Node, wiring: Nodes, /, **settings: Any) -> Groups:
    usage = "Load a picture and give an instruction. What it does not touch stays, at full size."
    pictures = IMAGE | {"scaled": scaled}
    inputs = _inputs(f"{usage} {note}", INSTRUCTION, model, pictures, UNCHANGED)
    inputs["Load"] |= wiring
    return inputs | _translate(model, keep="surroundings", **settings)


def _reference(model: Model) -> Nodes:
    return {
        "latent": Node("VAEEncode", {"pixels": ("scaled", 0), "vae": model.vae}),
        "reference": Node(
            "ReferenceLatent", {"conditioning": ("positive", 0), "latent": ("latent", 0)}
        ),
    }


BAND = {"band": Node("FrequencyBandSubstitute", {"model": SD15.model, "band": "high"} | TRAJECTORY)}
STYLE = {"adain": Node("LowFreqAdaINSampler", TRAJECTORY | {"sampler": ("inversion", 1)})}
STRUCTURE = {
    "inject": Node(
        "HFConvInjectionPatch", TRAJECTORY | {"model": SD15.model, "conditioning": SOURCE}
    ),
    "align": Node(
        "HFAlignmentGuidance", {"model": ("inject", 0), "vae": SD15.vae, "image": ("scaled", 0)}
    ),
}
CONTROL = {
    "net": _loader("ControlNetLoader", "controlnet", {"control_net_name": CANNY}),
    "edges": Node("Canny", {"image": ("image", 0)}),
    "control": Node(
        "ControlNetApplyAdvanced",
        PROMPTS | {"control_net": ("net", 0), "image": ("edges", 0), "strength": 0.6},
    ),
}
CREATE = {
    "guide": Node(
        "FrequencyLookGuidance", {"model": SD15.model, "vae": SD15.vae, "image": ("look", 0)}
    ),
    "latent": Node("EmptyLatentImage", {"width": 512, "height": 512}),
}
KLEIN_SIGMAS = {"sigmas": Node("Flux2Scheduler", {"steps": 4, "width": 1024, "height": 1024})}
Z_IMAGE_SIGMAS = {
    "sigmas": Node("BasicScheduler", {"model": Z_IMAGE.model, "scheduler": "simple", "steps": 8})
}
KONTEXT_SCALE = Node("FluxKontextImageScale", {"image": ("image", 0)})
RESTORE = {"restore": Node("FrequencyRestore", {"source": ("image", 0), "edited": ("edited", 0)})}
NO_NEGATIVE = f'At cfg 1, "{AVOIDED}" has no effect.'

EXAMPLES: dict[str, Groups] = {
    STARTER: _for_model(SD15, "Raise strength to stay closer to the source."),
    "Masked edit": _inputs(
        "Right-click the picture, open the mask editor, and paint one area or several. Describe "
        "the painted part. To add, remove or replace a thing, set keep to surroundings. "
        "For a cut-out, connect MASK to alpha instead.",
        "a drawing of a blue knitted dress",
    )
    | _translate(mask=("image", 1)),
    "Restyle from a picture": _inputs(
        "Load a source, and a second picture of any size whose look you want. Name only the "
        "subject in the prompt, with no style or colours. The colours carry over; "
        "brushwork does not.",
        "a girl with fox ears in a meadow",
        pictures=IMAGE | LOOK_IMAGE,
    )
    | _translate(look=("look", 0)),
    "Create in a style": _inputs(
        "Load a picture of any size whose look you want, and name a subject, with no style or "
        "colours. Palette and grain carry over, but none of the layout. Change the seed for "
        "another picture.",
        "a lighthouse on a cliff",
        pictures=LOOK_IMAGE,
    )
    | _sample(CREATE, "KSampler", model=("guide", 0), scheduler="simple"),
    "FBSDiff": _inputs(
        "The low band keeps appearance, mid keeps layout, high keeps contours. "
        "Leave denoise at 1. Each seed gives another picture from the same inversion.",
        RESTYLE,
    )
    | _invert("FrequencyDDIMInversion", conditioning=SOURCE)
    | _sample(BAND, "KSampler", model=("band", 0), scheduler="simple"),
    "FGD style": _inputs(
        "Name a new subject; the colours and the look stay. "
        "For another result, change the seed of DDPM Inversion.",
        RESHAPE,
    )
    | _fgd(STYLE, sampler=("adain", 0)),
    "FGD structure": _inputs(
        "Name a new style; the shapes stay. For another result, change the seed of DDPM Inversion.",
        RESTYLE,
    )
    | _fgd(STRUCTURE, model=("align", 0)),
    "With ControlNet": _inputs(
        "ControlNet holds the edges while Frequency Translate keeps the colours. "
        "The source's description bypasses ControlNet, so the source is read only once.",
        "a photograph of a plush doll with fox ears in a meadow",
    )
    | {"Control": CONTROL}
    | _translate(keep="style", positive=("control", 0), negative=("control", 1)),
    "SDXL": _for_model(SDXL, "Raise strength to stay closer to the source.", cfg=6.0),
    "Flux": _for_model(FLUX, NO_NEGATIVE, steps=20, cfg=1.0),
    "Flux.2 klein": _for_model(
        KLEIN,
        f"Flux2Scheduler sets the steps. {NO_NEGATIVE} Update ComfyUI if it cannot load klein.",
        above=KLEIN_SIGMAS,
        sigmas=("sigmas", 0),
        steps=4,
        cfg=1.0,
    ),
    "Qwen-Image": _for_model(
        QWEN, "With a Lightning LoRA, use 8 steps and cfg 1.", steps=20, cfg=4.0
    ),
    "Z-Image Turbo": _for_model(
        Z_IMAGE,
        f"BasicScheduler sets the steps. {NO_NEGATIVE}",
        above=Z_IMAGE_SIGMAS,
        sigmas=("sigmas", 0),
        steps=8,
        cfg=1.0,
    ),
    "Flux Kontext": _for_editor(
        KONTEXT,
        NO_NEGATIVE,
        KONTEXT_SCALE,
        _reference(KONTEXT),
        above={"guided": Node("FluxGuidance", {"conditioning": ("reference", 0), "guidance": 2.5})},
        positive=("guided", 0),
        steps=20,
        cfg=1.0,
    ),
    "Flux.2 klein edit": _for_editor(
        KLEIN_EDIT,
        "Flux2Scheduler sets the steps. Update ComfyUI if it cannot load klein.",
        Node("ImageScaleToTotalPixels", {"image": ("image", 0), "upscale_method": "nearest-exact"}),
        _reference(KLEIN_EDIT),
        above=KLEIN_SIGMAS,
        positive=("reference", 0),
        sigmas=("sigmas", 0),
        steps=4,
        cfg=1.0,
    ),
    "Qwen-Image-Edit": _for_editor(
        QWEN_EDIT,
        "With a Lightning LoRA, use 4 steps and cfg 1.",
        KONTEXT_SCALE,
        {},
        above={"normed": Node("CFGNorm", {"model": QWEN_EDIT.model})},
        model=("normed", 0),
        steps=20,
        cfg=4.0,
    ),
    "Frequency Restore": {
        "Load": IMAGE | {"edited": Node("LoadImage", {"image": "example.png"}, EDITED)},
        "Restore": _note(
            "Load a picture and any editor's result of it. The edit comes back at the source's "
            "size and with its detail, without zoom, shift or an unasked tint. No model is needed."
        )
        | RESTORE,
        "Save": _save(("restore", 0)),
    },
}
