"""One item of Frequency Translate's job: a plan, then frame, read, guide, sample, finish."""

import math
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from ...frequency import masks
from ...frequency.finish import Canvas
from ...frequency.frame import Size, fitted
from ...frequency.grade import is_graphic
from ...frequency.look import Look
from ..guidance.look import look_of
from ..guidance.memo import memo
from ..guidance.reader import Reader, check_features, check_size, encoded
from ..host.capture import model_sites, obstacle
from ..host.graph import Progress, say
from ..host.model import (
    as_noise_mask,
    latent_factor,
    noise_schedule,
    scheduled_sigmas,
    to_model_space,
)
from ..host.patches import patches_of
from ..host.placement import View, can_crop, framed, reaches
from ..host.prompts import Prompt, references_of, with_each_reference
from ..host.vae import encode, shrink_factor, side_multiple
from ..inputs.masks import blank_mask
from ..inputs.pictures import flat_picture, in_colour, is_flat
from ..inputs.sigmas import noise_levels
from .finish import Sampled, finish
from .frame import Framing, Region
from .guide import guide
from .plan import STRUCTURE, SURROUNDINGS, Plan, Planner
from .profiles import profile_of
from .read import read, reading_prompt, repeats_source
from .references import source_reference
from .request import KEEP_THE_LOOK, Request
from .sample import sample

REFERENCE_AREA = 2**20  # the host's encoders scale an edit model's references to this
SMALLER = "Lower steps or max_megapixels, or give image as a list or a smaller batch."


class Translation:
    """Making it plans and frames the work, and checks every limit. `run` does the work.

    Attributes:
        reference: The reference latent that shows the source, if an edit model is given one.
        asks: Whether sampling could change the source, even without a look.
        refusal: Why there is nothing to do, if there is not. Beside other items, that is no error.
    """

    def __init__(self, request: Request) -> None:
        self.request = r = request
        self.factor, self.target = shrink_factor(r.vae), Prompt(r.positive, r.negative, r.cfg)
        colours = in_colour(r.image)[..., :3]
        self.reference = source_reference(r.model, r.vae, colours, r.positive)
        size = self._working_size()
        self.plan = self._plan(size)
        self.reading = reading_prompt(r, self.plan)
        self.asks = not repeats_source(r, self.plan, self.reading)
        self.framing = self._framing(size)
        self.regions, self.refusal = self._regions()
        for region in self.regions:
            self._check(region)
        self.steps = len(self.regions) * self.plan.steps

    def run(self, progress: Progress) -> tuple[dict[str, Any], Tensor, Tensor]:
        """The node's LATENT, IMAGE and MASK."""
        r, sampled = self.request, None
        canvas, mask = Canvas(r.pictures()), r.masks()
        for region in self.regions:
            sampled = self._sampled(region, canvas.source, mask, progress)
            finish(r, self.plan, sampled, mask, canvas)
        return self._latent(sampled, canvas.result, mask), canvas.result, canvas.changed

    def _sampled(
        self, region: Region, image: Tensor, mask: Tensor | None, progress: Progress
    ) -> Sampled:
        """The result is remembered too, so a job that stopped goes on from where it was."""
        r, view, end = self.request, region.view, progress.done + self.plan.steps
        pictures, cells = region.cut(image), region.cells(mask, r.feather, self.factor)
        latent = encoded(r.model, r.vae, pictures)
        items = [0 if r.same_noise else item for item in view.items]
        graphic, look, grades = self._looks(view, pictures)

        def work() -> Tensor:
            reading, target = (self._on(region, p, latent) for p in (self.reading, self.target))
            reader = Reader(r.model, reading, progress, name=(self.reading, view))
            reference = read(reader, self.plan, latent, r.seed, items)
            guided = guide(r.model, self.plan, reference, cells, graphic, look)
            progress.done = end - len(self.plan.levels)
            return sample(guided, self.plan, target, latent, cells, r.seed, items, progress)

        settings = patches_of(r.model, ours=True), self.plan, self.reading, self.target, view
        key = settings, latent, cells, look, r.seed, items
        result = memo.get(r.model, key, work, dear=True) if self.asks or look else latent
        progress.reach(end, to_model_space(r.model, result))
        return Sampled(region, pictures, latent, result, grades)

    def _looks(self, view: View, pictures: Tensor) -> tuple[Tensor, Look | None, dict[int, Tensor]]:
        """Which pictures are graphics, the look to guide by, and the colours to grade towards.

        Guiding would smear the detail that a replay keeps of a photograph, so that is only graded.
        """
        r = self.request
        asked = self.plan.own_look or r.look is not None
        graphic = torch.tensor([bool(asked) and is_graphic(picture) for picture in pictures])
        if r.look is None:
            return graphic, None, {}
        area = math.prod(self.framing.size)
        look, colours = look_of(r.model, r.vae, view.rows(r.look), None, area, graphic)
        graded = (row for row, both_graphics in enumerate(look.graphic) if not both_graphics)
        grades = {row: colours[row % len(colours)] for row in graded}
        if self.plan.replay:
            look = replace(look, present=look.present & look.graphic)
        return graphic, look if look.present.any() else None, grades

    def _on(self, region: Region, prompt: Prompt, latent: Tensor) -> Prompt:
        """The prompt as it lies on a region, whose latent stands for the source's reference."""
        if (own := self.reference) and not own.marked:
            prompt = with_each_reference(prompt, lambda z: latent if own.is_same(z) else z)
        return framed(prompt, region.view, self.factor)

    def _latent(
        self, sampled: Sampled | None, result: Tensor, mask: Tensor | None
    ) -> dict[str, Any]:
        """The whole result at the working size. It costs an encode unless it was sampled whole."""
        r, size = self.request, [side // self.factor for side in self.framing.size]
        cells = None if mask is None else as_noise_mask(r.model, masks.resized(mask, size))
        if sampled and len(self.regions) == 1 and sampled.region.is_whole and not sampled.grades:
            shares = r.amount * (torch.ones(()) if cells is None else cells)
            samples = sampled.before.lerp(sampled.after, shares)
        else:
            samples = encode(r.vae, self.framing.whole(range(len(result))).cut(result))
        return {"samples": samples} | ({} if cells is None else {"noise_mask": cells})

    def _working_size(self) -> Size:
        """0 megapixels is the model's own area. Any other number only ever scales down."""
        r = self.request
        shape: Size = r.image.shape[1], r.image.shape[2]
        own, most = profile_of(r.model).side ** 2, math.prod(shape)
        if self.reference is not None:
            shape = self.reference.size
            own = most = math.prod(shape)
        elif references_of(r.positive):
            own = min(own, REFERENCE_AREA)
        area = min(r.max_megapixels * 2**20, most) if r.max_megapixels else own
        return fitted(shape, area, side_multiple(r.vae))

    def _plan(self, size: Size) -> Plan:
        r, schedule = self.request, noise_schedule(self.request.model)
        hindrance = obstacle(r.model, self._shape(len(r.image), size))
        if hindrance and r.keep == STRUCTURE and self.reference is None:
            say(f"{hindrance[0]}. So structure takes a weaker route: the high band, not features.")
        usual = scheduled_sigmas(r.model, "simple", r.steps)
        planner = Planner(
            profile_of(r.model),
            schedule,
            scale=tuple(scheduled_sigmas(r.model, "simple", 1000)[:-1]),
            sites=None if hindrance else model_sites(r.model),
            factor=latent_factor(r.model),
            asked=noise_levels(usual if r.sigmas is None else r.sigmas.tolist(), schedule),
            given=r.sigmas is not None,
            sees_source=self.reference is not None,
            strength=r.strength,
        )
        return planner.plan(r.keep, 0.0 if r.look is None else r.look_strength)

    def _framing(self, size: Size) -> Framing:
        r = self.request
        crops = can_crop(r.model, r.positive, r.negative, self.reading.positive)
        crops &= not (self.reference and self.reference.marked)
        if r.mask is not None and not crops:
            say("Working on the whole picture, not a crop: a hint, guide or mark lines up with it.")
        batch, height, width, _ = r.image.shape
        multiple = side_multiple(r.vae)
        return Framing(batch, (height, width), size, multiple, r.feather, crops, r.same_noise)

    def _regions(self) -> tuple[list[Region], ValueError | None]:
        r = self.request
        needs_shapes = r.keep not in (*KEEP_THE_LOOK, SURROUNDINGS) and self.reference is None
        items = [i for i, p in enumerate(r.pictures()) if not (needs_shapes and is_flat(p))]
        if regions := self.framing.regions(items, r.masks()):
            return regions if r.amount else [], None
        return [], blank_mask("mask") if items else flat_picture()

    def _check(self, region: Region) -> None:
        r, plan = self.request, self.plan
        shape = self._shape(len(region.view.items), region.view.size)
        check_size(shape, 2 * len(plan.read_at), SMALLER)
        if plan.injection:
            check_features(r.model, plan.injection, shape, len(plan.read_at), self.reading, SMALLER)
        prompts = {"positive": r.positive, "source": self.reading.positive}
        for name, prompt in (prompts | ({} if r.cfg == 1 else {"negative": r.negative})).items():
            if not reaches(prompt, region.view, self.factor):
                raise ValueError(
                    f"{name} has only prompts with an area or a mask, and none of them covers the "
                    "part to redraw. Combine them with a prompt for the whole picture."
                )

    def _shape(self, batch: int, size: Size) -> tuple[int, ...]:
        return batch, self.request.vae.latent_channels, *(side // self.factor for side in size)
