from dataclasses import replace

import numpy as np
import pytest
import skimage.data
import torch
from PIL import Image, ImageOps
from scipy import ndimage

from tools.host import wired
from tools.host.inprocess import call

GUIDES = {
    "band": wired.fbsdiff,
    "style": wired.style,
    "injection": wired.injection,
    "alignment": wired.alignment,
}
each_guide = pytest.mark.parametrize("guide", GUIDES.values(), ids=GUIDES)
KEEPS = ("structure", "style", "appearance", "layout", "contours", "surroundings")
each_keep = pytest.mark.parametrize("keep", KEEPS)


def distance(a, b):
    """Of a from b, relative to b. Takes tensors, arrays or LATENTs."""
    a, b = (
        torch.as_tensor(t["samples"] if isinstance(t, dict) else t).double().cpu() for t in (a, b)
    )
    return ((a - b).norm() / b.norm()).item()


def same(a, b):
    return torch.equal(a["samples"], b["samples"])


def assert_acts(guide, job, **widgets):
    """The guidance gives a finite picture of the right size, and another one than without it."""
    guided = guide(job, **widgets)
    assert guided["samples"].shape == job.latent["samples"].shape
    assert guided["samples"].isfinite().all()
    assert distance(guided, guide(job, strength=0.0)) > 1e-3
    return guided


def randn(*shape, seed=0):
    return torch.randn(shape, generator=torch.Generator().manual_seed(seed))


def with_image(job, image):
    return replace(job, image=image, latent=call("VAEEncode", pixels=image, vae=job.vae))


def with_latent(job, *shape):
    """A random source of that latent shape."""
    image = randn(shape[0], 8 * shape[-2], 8 * shape[-1], 3).sigmoid()
    return replace(job, image=image, latent={"samples": 4 * randn(*shape)})


def unasked(job):
    """The source's own prompt, without guidance of either kind."""
    positive = call("FluxGuidance", conditioning=job.empty, guidance=1.0)
    return replace(job, positive=disguised(positive), cfg=1.0)


def disguised(conditioning):
    """The same prompt to the model. Translate cannot tell that, so it does not skip its replay."""
    return [[tokens, extras | {"strength": 1.0}] for tokens, extras in conditioning]


def changed(result, source):
    return (result != source).any(-1)


def near(mask, pixels):
    """Within that distance of the paint."""
    return torch.from_numpy(ndimage.distance_transform_edt(mask[0] == 0) <= pixels)[None]


def with_references(conditioning, *latents, **extras):
    return [[t, e | {"reference_latents": list(latents)} | extras] for t, e in conditioning]


def box(top, bottom, left, right, size=(128, 128)):
    mask = torch.zeros(1, *size)
    mask[:, top:bottom, left:right] = 1
    return mask


def photograph(name, width, height):
    picture = ImageOps.fit(Image.fromarray(getattr(skimage.data, name)()), (width, height))
    return torch.from_numpy(np.array(picture))[None] / 255


def select(name):
    return call("KSamplerSelect", sampler_name=name)


def schedule(job, scheduler="simple", **widgets):
    return call(
        "BasicScheduler", model=job.model, scheduler=scheduler, **{"steps": job.steps} | widgets
    )


def everything(job):
    """The replay sampler, its sigmas, and a model: all four kinds of guidance, at part strength."""
    trajectory, sampler, sigmas = job.ddpm()
    model = job.substitute(trajectory, model=job.align(model=job.inject(trajectory)), strength=0.3)
    return (
        call("LowFreqAdaINSampler", trajectory=trajectory, sampler=sampler, strength=0.3),
        sigmas,
        model,
    )


def tensors_in(value):
    """Of a tensor, or of nested lists and tuples."""
    if isinstance(value, list | tuple):
        return [tensor for item in value for tensor in tensors_in(item)]
    return [value] if torch.is_tensor(value) else []
