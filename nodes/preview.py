"""The node that shows a band at work on a picture, without a model."""

from dataclasses import replace

import torch
import torch.nn.functional as F
from comfy_api.latest import io, ui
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
from .inputs.pictures import check_picture
from .inputs.widgets import (
    CATEGORY,
    CUSTOM,
    advanced,
    custom_band_inputs,
    dct_band,
    threshold_input,
)

STYLE = "style"
FACTOR = PICTURE_SIDE // LATENT_SIDE
HIGHLIGHT = (1.0, 0.7, 0.2)


class BandPreview(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="FrequencyBandPreview",
            display_name="Frequency Band Preview",
            category=CATEGORY,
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
                advanced(threshold_input("radius", STYLE_RADIUS, 46.0, "The style band's radius.")),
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
        check_picture(image, FACTOR)
        kept = (
            Band("fft", LATENT_SIDE, up_to=radius)
            if band == STYLE
            else dct_band(band, above, up_to)
        )
        rgb = image[..., :3] if image.shape[-1] >= 3 else image[..., [0, 0, 0]]
        edges = edge_mask(grey(image), edge_radius).float()
        panels = torch.cat([_filtered(rgb, kept), _spectrum(grey(image), kept)], dim=2)
        shown = torch.cat([panels, edges[..., None].expand_as(rgb)], dim=2)
        return io.NodeOutput(panels, edges, ui=ui.PreviewImage(shown, cls=cls))


def _filtered(rgb: Tensor, band: Band) -> Tensor:
    """A bin means the same cycles per picture on a latent and on its pixels."""
    kept = replace(band, side=PICTURE_SIDE)(rgb.movedim(-1, 1)).movedim(1, -1)
    return (kept if band.above < 0 else kept + 0.5).clamp(0, 1)


def _spectrum(pictures: Tensor, band: Band) -> Tensor:
    """Log magnitudes of the bins that a latent has, with the band's bins lit."""
    small = F.avg_pool2d(pictures[:, None], FACTOR).cpu()
    level = (100 * band.spectrum(small).abs()).log1p()
    level = level / level.amax((2, 3), keepdim=True).clamp(min=1e-6)
    lit = (0.35 + 0.65 * level) * torch.tensor(HIGHLIGHT).view(3, 1, 1)
    panel = torch.where(band.mask(*small.shape[-2:]), lit, 0.6 * level)
    if band.transform == "fft":
        panel = torch.fft.fftshift(panel, dim=(2, 3))
    return F.interpolate(panel, pictures.shape[-2:]).movedim(1, -1).to(pictures.device)
