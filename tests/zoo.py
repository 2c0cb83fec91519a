"""The host's own architectures, small and with random weights."""

from functools import cache
from unittest import mock

import torch

from tests.helpers import randn
from tools.host.inprocess import call
from tools.host.wired import Job
from tools.shapes.model import SD15_UNET, UNET, randomised
from tools.shapes.networks import build

# isort: split
import comfy.cldm.cldm
import comfy.controlnet
import comfy.ldm.models.autoencoder
import comfy.ldm.wan.vae
import comfy.ldm.wan.vae2_2
import comfy.sd
from comfy import supported_models as families
from comfy.ldm.chroma.model import ChromaParams
from comfy.ldm.chroma_radiance.model import ChromaRadianceParams
from comfy.ldm.flux.model import FluxParams


def known_to(params, config):
    """Hosts differ in which settings these classes take."""
    return {key: value for key, value in config.items() if key in params.__dataclass_fields__}


SD15 = SD15_UNET | {"model_channels": 32}
SD2 = SD15 | {"model_channels": 64, "context_dim": 1024, "use_linear_in_transformer": True}
SDXL = SD2 | {
    "num_res_blocks": [2] * 3,
    "channel_mult": [1, 2, 4],
    "transformer_depth": [0, 0, 1, 1, 1, 1],
    "transformer_depth_output": [0] * 3 + [1] * 6,
    "context_dim": 2048,
    "adm_in_channels": 2816,
    "num_classes": "sequential",
}
STREAMS = {
    "in_channels": 16,
    "out_channels": 16,
    "vec_in_dim": 768,
    "context_in_dim": 64,
    "hidden_size": 64,
    "mlp_ratio": 2.0,
    "num_heads": 2,
    "depth": 2,
    "depth_single_blocks": 2,
    "axes_dim": [8, 12, 12],
    "theta": 10000,
    "patch_size": 2,
    "qkv_bias": True,
    "guidance_embed": True,
    "txt_ids_dims": [],
}
FLUX = known_to(FluxParams, STREAMS)
FLUX2 = FLUX | {
    "in_channels": 128,
    "out_channels": 128,
    "vec_in_dim": None,
    "axes_dim": [8] * 4,
    "patch_size": 1,
    "qkv_bias": False,
    "global_modulation": True,
    "mlp_silu_act": True,
    "ops_bias": False,
    "default_ref_method": "index",
}
LONGCAT = FLUX | {"vec_in_dim": None, "guidance_embed": False, "txt_ids_dims": [1, 2]}
DISTILLED = STREAMS | {"in_dim": 64, "out_dim": 64, "hidden_dim": 32, "n_layers": 1}
CHROMA = known_to(ChromaParams, DISTILLED | {"in_channels": 64, "out_channels": 64})
NERF = {
    "in_channels": 3,
    "out_channels": 3,
    "patch_size": 16,
    "nerf_hidden_size": 8,
    "nerf_mlp_ratio": 1,
    "nerf_depth": 1,
    "nerf_max_freqs": 2,
    "nerf_tile_size": 0,
    "nerf_final_head_type": "linear",
    "nerf_embedder_dtype": None,
    "use_x0": False,
    "use_sequential_txt_ids": False,
}
RADIANCE = known_to(ChromaRadianceParams, DISTILLED | NERF)
LUMINA = {
    "in_channels": 16,
    "dim": 64,
    "n_layers": 4,
    "n_refiner_layers": 1,
    "n_heads": 2,
    "multiple_of": 32,
    "qk_norm": True,
    "cap_feat_dim": 64,
    "axes_dims": [8, 12, 12],
}
Z_IMAGE = LUMINA | {"dim": 256, "n_heads": 8, "ffn_dim_multiplier": 0.5}
Z_IMAGE |= {"z_image_modulation": True, "pad_tokens_multiple": 32}
Z_PIXELS = Z_IMAGE | {"in_channels": 3, "patch_size": 16, "decoder_hidden_size": 32}
SD3 = {
    "in_channels": 16,
    "depth": 4,
    "input_size": None,
    "adm_in_channels": 2048,
    "num_patches": 1024,
    "pos_embed_max_size": 32,
    "mlp_ratio": 1.0,
    "context_embedder_config": {
        "target": "torch.nn.Linear",
        "params": {"in_features": 64, "out_features": 256},
    },
}
HEADS = {"num_layers": 4, "attention_head_dim": 32, "num_attention_heads": 2}
ROTARY = HEADS | {"axes_dims_rope": (8, 12, 12)}
QWEN = ROTARY | {"joint_attention_dim": 64}
LENS = ROTARY | {"enc_hidden_dim": 16}
HIDREAM = ROTARY | {
    "patch_size": 2,
    "in_channels": 16,
    "num_layers": 2,
    "num_single_layers": 2,
    "caption_channels": [64, 64],
    "llama_layers": [0, 1, 0, 1],
}
IDEOGRAM = HEADS | {
    "intermediate_size": 64,
    "adaln_dim": 32,
    "llm_features_dim": 64,
    "mrope_section": (6, 5, 5),
}
KREA = {
    "features": 64,
    "heads": 2,
    "kvheads": 2,
    "layers": 4,
    "txtdim": 32,
    "txtlayers": 2,
    "txtheads": 2,
    "txtkvheads": 2,
    "default_ref_method": "index",
}
ERNIE = {
    "hidden_size": 64,
    "num_attention_heads": 2,
    "num_layers": 4,
    "ffn_hidden_size": 64,
    "text_in_dim": 64,
    "rope_axes_dim": (8, 12, 12),
}
KANDINSKY = {
    "in_text_dim": 64,
    "time_dim": 32,
    "model_dim": 64,
    "ff_dim": 64,
    "visual_embed_dim": 64,
    "num_text_blocks": 1,
    "num_visual_blocks": 4,
    "axes_dims": (8, 12, 12),
}
JOY = {
    "hidden_size": 64,
    "num_attention_heads": 2,
    "text_dim": 64,
    "num_layers": 4,
    "rope_dim_list": [8, 12, 12],
}
PIXEL_DIT = {
    "num_groups": 2,
    "hidden_size": 64,
    "pixel_hidden_size": 4,
    "pixel_attn_hidden_size": 64,
    "pixel_num_groups": 2,
    "patch_depth": 4,
    "pixel_depth": 1,
    "txt_embed_dim": 64,
}
WAN = {"dim": 96, "ffn_dim": 96, "text_dim": 64, "num_heads": 2, "num_layers": 4}
COSMOS = {
    "max_img_h": 64,
    "max_img_w": 64,
    "max_frames": 8,
    "in_channels": 16,
    "out_channels": 16,
    "patch_spatial": 2,
    "patch_temporal": 1,
    "model_channels": 96,
    "num_blocks": 4,
    "num_heads": 2,
    "crossattn_emb_channels": 64,
    "pos_emb_cls": "rope3d",
    "use_adaln_lora": True,
    "adaln_lora_dim": 32,
}
AURA = {
    "dim": 64,
    "n_layers": 4,
    "n_double_layers": 2,
    "n_heads": 2,
    "global_conddim": 64,
    "cond_seq_dim": 64,
}

# Family, configuration, width of the text context and of its pooled vector, and any sampling patch.
UNETS = {
    "SD1.5": (families.SD15, SD15, 768, 1, {}),
    "SD2.1": (families.SD20, SD2, 1024, 1, {"sampling": "eps"}),
    "SD2.1 v": (families.SD20, SD2, 1024, 1, {"sampling": "v_prediction"}),
    "SDXL": (families.SDXL, SDXL, 2048, 1280, {}),
    "zero terminal SNR": (
        families.SDXL,
        SDXL,
        2048,
        1280,
        {"sampling": "v_prediction", "zsnr": True},
    ),
    "inpainting": (families.SD15, SD15 | {"in_channels": 9}, 768, 1, {}),
    "LCM": (families.SD15, SD15, 768, 1, {"sampling": "lcm"}),
}
# The family's name on the host, its configuration, and the width of its pooled vector.
TRANSFORMERS = {
    "Flux": ("Flux", FLUX, 768),
    "Flux.2": ("Flux2", FLUX2, 1),
    "LongCat": ("LongCatImage", LONGCAT, 1),
    "Chroma": ("Chroma", CHROMA, 1),
    "Chroma Radiance": ("ChromaRadiance", RADIANCE, 1),
    "Z-Image": ("ZImage", Z_IMAGE, 1),
    "Z-Image pixel space": ("ZImagePixelSpace", Z_PIXELS, 1),
    "Lumina 2": ("Lumina2", LUMINA, 1),
    "Qwen-Image": ("QwenImage", QWEN, 1),
    "Mage Flow": ("MageFlow", QWEN, 1),
    "Lens": ("Lens", LENS, 1),
    "Krea 2": ("Krea2", KREA, 1),
    "SD3": ("SD3", SD3, 2048),
    "Wan": ("WAN21_T2V", WAN, 1),
    "Wan 2.2 5B": ("WAN22_T2V", WAN | {"in_dim": 48, "out_dim": 48}, 1),
    "Kandinsky 5": ("Kandinsky5Image", KANDINSKY, 768),
    "Anima": ("Anima", COSMOS, 1),
    "Cosmos Predict2": ("CosmosT2IPredict2", COSMOS, 1),
    "HiDream": ("HiDream", HIDREAM, 2048),
    "JoyImage": ("JoyImage", JOY, 1),
    "PixelDiT": ("PixelDiTT2I", PIXEL_DIT, 1),
    "Ernie": ("ErnieImage", ERNIE, 1),
    "Ideogram 4": ("Ideogram4", IDEOGRAM, 1),
}
FLOWS = {
    name: (getattr(families, family), config, 64, pooled, {})
    for name, (family, config, pooled) in TRANSFORMERS.items()
    if hasattr(families, family)
}
UNKNOWN = "AuraFlow"
MODELS = UNETS | FLOWS | {UNKNOWN: (families.AuraFlow, AURA, 64, 1, {})}


@cache
def image_vae(channels, width=32):
    """With 128 channels it is Flux.2's kind, which folds 2x2 latent pixels into one."""
    fold = 2 if channels == 128 else 1
    shape = {"ch": width, "ch_mult": [1, 2, 4, 4], "num_res_blocks": 2, "attn_resolutions": []}
    sizes = {
        "double_z": True,
        "z_channels": channels // fold**2,
        "batch_norm_latent": fold > 1,
        "resolution": 256,
        "in_channels": 3,
        "out_ch": 3,
    }
    params = {"ddconfig": shape | sizes, "embed_dim": channels // fold**2}
    weights = randomised(comfy.ldm.models.autoencoder.AutoencoderKL(**params)).state_dict()
    vae = comfy.sd.VAE(sd=weights, config={"params": params})
    vae.latent_channels = channels
    vae.downscale_ratio = vae.upscale_ratio = 8 * fold
    return vae


@cache
def video_vae(channels=16):
    """Wan 2.1's, or with 48 channels Wan 2.2's."""
    shape = {"dim": 8, "z_dim": channels, "temperal_downsample": [False, True, True]}
    if channels == 16:
        return comfy.sd.VAE(sd=randomised(comfy.ldm.wan.vae.WanVAE(**shape)).state_dict())
    model = randomised(comfy.ldm.wan.vae2_2.WanVAE(dec_dim=8, **shape))
    with mock.patch("comfy.ldm.wan.vae2_2.WanVAE", return_value=model):  # the host fixes its width
        return comfy.sd.VAE(sd=model.state_dict())


def vae_for(space):
    if space.latent_channels == 3:
        return comfy.sd.VAE(sd={"pixel_space_vae": torch.tensor(1.0)})
    return (video_vae if space.latent_dimensions == 3 else image_vae)(space.latent_channels)


def random_model(family, config):
    fixed = {key: value for key, value in family.unet_extra_config.items() if key not in config}
    with mock.patch.object(family, "unet_extra_config", fixed):  # or it overrides our sizes
        model = build(family, config, torch.float32)
    network = model.model.diffusion_model
    if hasattr(network, "llm_adapter"):
        del network.llm_adapter  # Anima's is of a fixed, large size, and idle without token ids
    randomised(network)
    if config is KREA:
        for name, weight in network.state_dict().items():
            if name.endswith(".scale"):
                weight.zero_()  # its norms add 1 to these, and at 2 its attention is chaotic
    return model


def prompt(name, length=77, seed=0, **extras):
    _, _, width, pooled, _ = MODELS[name]
    extras["pooled_output"] = randn(1, pooled)
    if name == "HiDream":
        extras["conditioning_llama3"] = randn(1, 2, length, width, seed=seed)
    return [[randn(1, length, width, seed=seed), extras]]


@cache
def job_for(name):
    family, config, _, _, patch = MODELS[name]
    model = random_model(family, config)
    if patch:
        model = call("ModelSamplingDiscrete", model=model, **patch)
    space = model.model.latent_format
    vae = vae_for(space)
    factor = vae.spacial_compression_encode()
    size = (80, 128) if factor == 1 else (10, 16)
    frames = [1] * (space.latent_dimensions - 2)
    image = randn(1, factor * size[0], factor * size[1], 3).sigmoid()
    latent = {"samples": 4 * randn(1, space.latent_channels, *frames, *size)}
    prompts = (prompt(name, seed=seed) for seed in (1, 2))
    return Job(model, vae, image, latent, *prompts, cfg=2.0, steps=4)


@cache
def controlnet():
    """For the shapes model's UNet."""
    config = UNET | {"hint_channels": 3, "num_heads": 8, "transformer_depth": [0, 1, 1]}
    network = randomised(comfy.cldm.cldm.ControlNet(**config))
    return comfy.controlnet.ControlNet(
        network, load_device=comfy.model_management.get_torch_device()
    )
