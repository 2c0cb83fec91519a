"""The node that shows a band at work on a picture, without a model."""

import math
from dataclasses import replace

import numpy as np
import torch
import torch.nn.functional as F
from comfy_api.latest import io, ui
from PIL import Image, ImageDraw
from torch import Tensor

from ..frequency.alignment import edge_mask, grey
from ..frequency.bands import (
    EDGE_RADIUS,
    FBSDIFF_BANDS,
    LATENT_SIDE,
    PICTURE_SIDE,
    STYLE_RADIUS,
    Band,
)
from ..frequency.limits import check_bytes
from .inputs.pictures import check_picture
from .inputs.widgets import (
    CUSTOM,
    band_input,
    check_widgets,
    custom_band_inputs,
    dct_band,
    schema,
    threshold_input,
)

STYLE = "style"
FACTOR = PICTURE_SIDE // LATENT_SIDE
HIGHLIGHT = (1.0, 0.7, 0.2)
LONGEST_SIDE = 16384  # a transform's basis grows with the square of a side
BYTES_PER_PIXEL = 4 * (3 + 3 + 1)  # two colour panels and a mask
SHOWN_SIDES = 384, 1024  # the least and the most of each panel on the node itself


class BandPreview(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return schema(
            "FBSDiff",
            "FGD",
            node_id="FrequencyBandPreview",
            display_name="Frequency Band Preview",
            description="Shows what a band keeps, its place in the spectrum, and the edge mask.",
            inputs=[
                io.Image.Input("image", tooltip="The source picture, at the size you will sample."),
                io.Combo.Input(
                    "band",
                    options=[*FBSDIFF_BANDS, CUSTOM, STYLE],
                    default="high",
                    tooltip="One of FBSDiff's bands, or the AdaIN sampler's ('style').",
                ),
                *custom_band_inputs(),
                band_input(STYLE, "radius", STYLE_RADIUS, 46.0, "its radius."),
                threshold_input(
                    "edge_radius", EDGE_RADIUS, 256.0, "HF Alignment Guidance's radius."
                ),
            ],
            outputs=[
                io.Image.Output(
                    tooltip="What the band keeps, beside the spectrum with the band lit."
                ),
                io.Mask.Output(tooltip="The edges that alignment would use."),
            ],
            is_output_node=True,
        )

    @classmethod
    def execute(
        cls, image: Tensor, band: str, above: float, up_to: float, radius: float, edge_radius: float
    ) -> io.NodeOutput:
        limits = {"above": above, "up_to": up_to, "radius": radius}
        check_widgets(cls, {"band": band, "edge_radius": edge_radius} | limits)
        _check_size(image)
        check_picture(image, FACTOR)
        kept = (
            Band("fft", LATENT_SIDE, up_to=radius)
            if band == STYLE
            else dct_band(band, above, up_to)
        )
        batch, height, width, _ = image.shape
        edges = torch.stack([edge_mask(grey(one), edge_radius)[0] for one in image.split(1)])
        panels = torch.empty(batch, height, 2 * width, 3, device=image.device)
        for picture, panel in zip(image, panels, strict=True):
            _draw_kept(panel[:, :width], picture, kept)
            _draw_spectrum(panel[:, width:], picture, kept)
        mask = edges.float()
        shown = ui.PreviewImage(_shown(panels, mask, band), cls=cls)
        return io.NodeOutput(panels, mask, ui=shown)


def _check_size(image: Tensor) -> None:
    batch, height, width, _ = image.shape
    if max(height, width) > LONGEST_SIDE:
        raise ValueError(
            f"image is {width}x{height}. Scale it to at most {LONGEST_SIDE} pixels a side."
        )
    check_bytes(
        BYTES_PER_PIXEL * batch * height * width,
        f"The preview of image ({batch} of {width}x{height})",
        "Scale image to the size that you will sample, or send fewer pictures.",
    )


def _draw_kept(panel: Tensor, picture: Tensor, band: Band) -> None:
    """A bin means the same cycles per picture on a latent and on its pixels.

    A band that reaches the latent's last bin also keeps the finer detail, which the VAE carries
    in the latent's channels.
    """
    height, width, channels = picture.shape
    if replace(band, above=-math.inf).mask(height // FACTOR, width // FACTOR).all():
        band = replace(band, up_to=math.inf)
    band = replace(band, side=PICTURE_SIDE)
    for channel in range(3):
        panel[..., channel] = band(picture[..., channel if channels >= 3 else 0].contiguous())
    panel.add_(0.0 if band.above < 0 else 0.5).clamp_(0, 1)


def _draw_spectrum(panel: Tensor, picture: Tensor, band: Band) -> None:
    """Log magnitudes of the bins that a latent has, with the band's bins lit."""
    small = F.avg_pool2d(grey(picture[None]), FACTOR)[0].cpu()
    level = (100 * band.spectrum(small).abs()).log1p()
    level = level / level.max().clamp(min=1e-6)
    for channel, highlight in enumerate(HIGHLIGHT):
        bins = torch.where(band.mask(*small.shape), (0.35 + 0.65 * level) * highlight, 0.6 * level)
        bins = torch.fft.fftshift(bins) if band.transform == "fft" else bins
        panel[..., channel] = F.interpolate(bins[None, None], panel.shape[:2])[0, 0]


def _shown(panels: Tensor, mask: Tensor, band: str) -> Tensor:
    """The three panels side by side under their captions, at a size that a screen can use."""
    longest = max(mask.shape[1:])
    zoom = min(max(longest, SHOWN_SIDES[0]), SHOWN_SIDES[1]) / longest
    height, width = (math.ceil(zoom * side) for side in mask.shape[1:])
    colour = F.adaptive_avg_pool2d(panels.movedim(-1, 1), (height, 2 * width))
    edges = F.adaptive_avg_pool2d(mask[:, None], (height, width)).expand(-1, 3, -1, -1)
    pictures = torch.cat([colour, edges], dim=3).movedim(1, -1).cpu()
    captions = _captions([f"{band} band: kept", "its frequencies", "edges to align"], width)
    return torch.cat([captions.expand(len(pictures), -1, -1, -1), pictures], dim=1)


def _captions(texts: list[str], width: int) -> Tensor:
    size = max(width // 14, 8)
    strip = Image.new("RGB", (len(texts) * width, 2 * size), (40, 40, 40))
    for number, text in enumerate(texts):
        middle = (number + 0.5) * width, size
        ImageDraw.Draw(strip).text(middle, text, "white", anchor="mm", font_size=size)
    return torch.from_numpy(np.array(strip))[None] / 255
