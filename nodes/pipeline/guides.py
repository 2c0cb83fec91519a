"""Guides: settings and a source, which prepare an edit for each run. None runs the network."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import lru_cache, partial

import torch
import torch.nn.functional as F
from torch import Tensor

from ...frequency.alignment import Decoder, align, step_share
from ...frequency.bands import FEATURE_SIDE, LATENT_SIDE, STYLE_RADIUS, Band, substitute
from ...frequency.colour import match_covariance
from ...frequency.device import upload
from ...frequency.schedule import nearest, step_at
from ...frequency.trajectory import Reference, Trajectory
from ..host.capture import model_sites, obstacle
from ..host.model import Model, latent_factor, noise_schedule, to_model_space, to_vae_space
from ..host.patches import edit_features, edit_latents, edit_predictions, reserve_memory
from ..host.replaying import expect
from ..host.run import Edit, Run
from .extent import Extent, Window
from .fit import check_canvas, check_run

ALIGNMENT_SCALE = 0.4
TOKEN_SPAN = 384  # on a transformer, the injection radius counts cycles in this many pixels


@dataclass(frozen=True)
class Substitution:
    """FBSDiff: one band of the latent follows the source."""

    trajectory: Trajectory
    band: Band
    extent: Extent

    def patch(self, model: Model) -> Model:
        return edit_latents(model, self.prepare)

    def prepare(self, run: Run) -> Edit:
        check_run(self.trajectory, run)
        band = self.band.at_factor(latent_factor(run.model))
        if not band.mask(*run.shape[-2:]).any():
            raise ValueError(
                "above and up_to enclose no frequency of a latent this small. "
                "Widen the band, or use a larger picture."
            )

        def edit(x: Tensor, sigma: float) -> Tensor:
            return substitute(x, upload(self.trajectory.at(sigma), x.device), band)

        return self.extent.confine(_within_noise_mask(edit, run), run)


@dataclass(frozen=True)
class Style:
    """FGD's low-frequency guidance: the lowest band during its own window, and the colours."""

    trajectory: Trajectory
    extent: Extent
    band_window: Window
    radius: float = STYLE_RADIUS
    colour_share: float = 1.0
    match_colours: Callable[[Tensor, Tensor], Tensor] = match_covariance

    def patch(self, model: Model) -> Model:
        return edit_latents(model, self.prepare)

    def prepare(self, run: Run) -> Edit:
        check_run(self.trajectory, run)
        band = Band("fft", LATENT_SIDE, up_to=self.radius).at_factor(latent_factor(run.model))
        band_shares = self.band_window(run.model, run.sigmas)

        def edit(x: Tensor, sigma: float) -> Tensor:
            source = upload(self.trajectory.at(sigma), x.device)
            if share := band_shares[step_at(run.sigmas, sigma)]:
                x = x.lerp(substitute(x, source, band), share)
            return (
                x.lerp(self.match_colours(x, source), self.colour_share) if self.colour_share else x
            )

        return self.extent.confine(_within_noise_mask(edit, run), run)


@dataclass(frozen=True)
class Injection:
    """FGD's high-frequency injection: the high band of some blocks' features follows the source.

    `blocks` gives each its own extent.
    """

    reference: Reference
    blocks: Mapping[int, Extent]
    radius: float

    def patch(self, model: Model) -> Model:
        held = sum(self.reference.features[0][block].nbytes for block in self.blocks)
        return edit_features(reserve_memory(model, lambda _: held), self.prepare)

    def prepare(self, run: Run) -> Mapping[int, Edit]:
        check_injectable(run.model, run.shape)
        check_run(self.reference.trajectory, run)
        expect(run, self.reference.trajectory)
        band = injected_band(run.model, self.radius)

        @lru_cache(len(self.blocks))  # one level stays on the device
        def donor(level: int, block: int, device: torch.device) -> Tensor:
            return upload(self.reference.features[level][block], device)

        def inject(block: int, h: Tensor, sigma: float) -> Tensor:
            source = donor(nearest(self.reference.levels, sigma), block, h.device)
            if source.shape[-2:] != h.shape[-2:]:  # a later patch shrinks a UNet's maps
                source = F.interpolate(source.float(), h.shape[-2:], mode="bilinear")
            return substitute(h, source, band)

        return {
            block: extent.confine(partial(inject, block), run, leading=1)
            for block, extent in self.blocks.items()
        }


@dataclass(frozen=True, eq=False)
class Alignment:
    """FGD's high-frequency alignment, towards a source in the VAE's space, along its `edges`.

    The target is the decoder's own view of the source, so the source itself is left alone.
    """

    source: Tensor
    edges: Tensor
    make_decoder: Callable[[torch.device], Decoder]
    extent: Extent
    scale: float = ALIGNMENT_SCALE

    def patch(self, model: Model) -> Model:
        return edit_predictions(model, self.prepare)

    def prepare(self, run: Run) -> Edit:
        check_canvas("image", self.source.shape, run)
        decode, schedule = self.make_decoder(run.device), noise_schedule(run.model)
        target = decode(upload(self.source, run.device).flatten(1, -3))
        changeable = F.interpolate(run.open_cells()[:, None], target.shape[1:])[:, 0] > 0
        edges = upload(self.edges, run.device) & changeable

        def edit(picture: Tensor, sigma: float) -> Tensor:
            latent = to_vae_space(run.model, picture).flatten(1, -3)
            share = step_share(self.scale, schedule.ratio(sigma))
            aligned = align(latent, decode, target, edges, share)
            return to_model_space(run.model, aligned.reshape(picture.shape))

        return self.extent.confine(edit, run)


def check_injectable(model: Model, shape: torch.Size) -> None:
    if found := obstacle(model, shape):
        raise ValueError("{}, so its features cannot be injected. {}".format(*found))


def injected_band(model: Model, radius: float) -> Band:
    """On a UNet the radius counts bins of the block's own map, as in the paper."""
    if patch := model_sites(model).patch:
        return Band("mirrored", TOKEN_SPAN / (patch * latent_factor(model)), above=radius)
    return Band("fft", FEATURE_SIDE, above=radius)


def _within_noise_mask(edit: Edit, run: Run) -> Edit:
    if (mask := run.noise_mask) is None:
        return edit
    return lambda x, sigma: x.lerp(edit(x, sigma), mask.float())
