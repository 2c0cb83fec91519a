"""The host's own architectures, small and with random weights."""

from functools import cache

import torch

from tests.helpers import randn, with_latent
from tools.host.inprocess import call
from tools.host.wired import Job
from tools.shapes.model import SD15_UNET, UNET, build, randomised

# isort: split
import comfy.cldm.cldm
import comfy.controlnet
import comfy.ldm.models.autoencoder
import comfy.ldm.wan.vae
import comfy.sd
from comfy import supported_models as families
from comfy.ldm.flux.model import FluxParams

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
FLUX = {
    "image_model": "flux",
    "in_channels": 16,
    "out_channels": 16,
    "vec_in_dim": 768,
    "context_in_dim": 64,
    "hidden_size": 64,
    "mlp_ratio": 2.0,
    "num_heads": 2,
    "depth": 1,
    "depth_single_blocks": 1,
    "axes_dim": [8, 12, 12],
    "theta": 10000,
    "patch_size": 2,
    "qkv_bias": True,
    "guidance_embed": True,
}
FLUX |= {"txt_ids_dims": []} if "txt_ids_dims" in FluxParams.__annotations__ else {}
SD3 = {
    "in_channels": 16,
    "depth": 2,
    "input_size": None,
    "adm_in_channels": 2048,
    "num_patches": 1024,
    "pos_embed_max_size": 32,
    "context_embedder_config": {
        "target": "torch.nn.Linear",
        "params": {"in_features": 64, "out_features": 128},
    },
}
QWEN = {
    "image_model": "qwen_image",
    "num_layers": 1,
    "attention_head_dim": 32,
    "num_attention_heads": 2,
    "joint_attention_dim": 64,
    "axes_dims_rope": (8, 12, 12),
}
WAN = {
    "image_model": "wan2.1",
    "dim": 96,
    "ffn_dim": 96,
    "text_dim": 64,
    "num_heads": 2,
    "num_layers": 1,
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
FLOWS = {
    "Flux": (families.Flux, FLUX, 64, 768, {}),
    "SD3": (families.SD3, SD3, 64, 2048, {}),
    "Qwen-Image": (families.QwenImage, QWEN, 64, 1, {}),
    "Wan": (families.WAN21_T2V, WAN, 64, 1, {}),
}


@cache
def image_vae(channels, width=32):
    shape = {"ch": width, "ch_mult": [1, 2, 4, 4], "num_res_blocks": 2, "attn_resolutions": []}
    sizes = {
        "double_z": True,
        "z_channels": channels,
        "resolution": 256,
        "in_channels": 3,
        "out_ch": 3,
    }
    params = {"ddconfig": shape | sizes, "embed_dim": channels}
    weights = randomised(comfy.ldm.models.autoencoder.AutoencoderKL(**params)).state_dict()
    vae = comfy.sd.VAE(sd=weights, config={"params": params})
    vae.latent_channels = channels
    return vae


@cache
def video_vae():
    model = comfy.ldm.wan.vae.WanVAE(dim=8, z_dim=16, temperal_downsample=[False, True, True])
    return comfy.sd.VAE(sd=randomised(model).state_dict())


@cache
def job_for(name):
    family, config, width, pooled, patch = (UNETS | FLOWS)[name]
    model = build(family, config, torch.float32)
    randomised(model.model.diffusion_model)
    if patch:
        model = call("ModelSamplingDiscrete", model=model, **patch)
    space = model.model.latent_format
    frames = [1] * (space.latent_dimensions - 2)
    vae = video_vae() if frames else image_vae(space.latent_channels)
    prompts = ([[randn(1, 77, width, seed=s), {"pooled_output": randn(1, pooled)}]] for s in (1, 2))
    job = Job(model, vae, None, None, *prompts, cfg=2.0, steps=4)
    return with_latent(job, 1, space.latent_channels, *frames, 10, 16)


@cache
def controlnet():
    """For the shapes model's UNet."""
    config = UNET | {"hint_channels": 3, "num_heads": 8, "transformer_depth": [0, 1, 1]}
    network = randomised(comfy.cldm.cldm.ControlNet(**config))
    return comfy.controlnet.ControlNet(
        network, load_device=comfy.model_management.get_torch_device()
    )
