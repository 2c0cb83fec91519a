"""The whole job in one node, which expands into the graph that one would wire by hand."""

import math
from typing import Any

from comfy_api.latest import io
from torch import Tensor

from ..frequency.limits import MAX_STEPS
from .alignment import AlignmentGuidance
from .host.graph import GraphBuilder, Link, incoming_links
from .host.unet import decoder_blocks
from .host.vae import VAE, reads_batch_as_video, shrink_factor
from .injection import ConvInjectionPatch
from .inputs.pictures import check_batch, check_picture, clean_mask, latent_mask, resize_mask
from .inputs.widgets import CATEGORY, STEPS, cfg_input, defaults, fraction_input, seed_input
from .inversion import DDIMInversion, DDPMInversion
from .substitution import BandSubstitute, LowFreqAdaINSampler

BANDS = {"appearance": "low", "layout": "mid", "contours": "high"}
STYLE, STRUCTURE = "style", "structure"
LAST_BAND_END, MOST_STEPS_SKIPPED = 0.9, 0.5  # where strength 1 leads


class Translate(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="FrequencyTranslate",
            display_name="Frequency Translate",
            category=CATEGORY,
            description="Redraws a picture from a prompt, keeping its look, layout or outlines.",
            inputs=[
                io.Model.Input("model", tooltip="Any text-to-image model, with its LoRAs."),
                io.Vae.Input("vae", tooltip="The model's VAE."),
                io.Image.Input("image", tooltip="The source picture."),
                io.Conditioning.Input("positive", tooltip="Describes the picture that you want."),
                io.Conditioning.Input("negative", tooltip="What to avoid. It may be empty."),
                io.Combo.Input(
                    "keep",
                    options=[STRUCTURE, STYLE, *BANDS],
                    default=STRUCTURE,
                    tooltip="structure: the same shapes in a new style. style: a new subject in "
                    "the same look. appearance: colours and layout. layout: the arrangement. "
                    "contours: the outlines, loosely.",
                ),
                fraction_input("strength", 0.5, "From free (0) to faithful to the source (1)."),
                seed_input(),
                io.Int.Input(
                    "steps", default=STEPS, min=1, max=MAX_STEPS, tooltip="Sampling steps."
                ),
                cfg_input(
                    7.5, "How closely to follow the prompt. Use 1 for Flux and turbo models."
                ),
                io.Float.Input(
                    "max_megapixels",
                    default=1.0,
                    min=0.01,
                    max=16.0,
                    step=0.01,
                    tooltip="A larger picture is scaled down to this area. "
                    "SD1.5 works best at 0.25 (512x512), SDXL and Flux at 1 (1024x1024).",
                ),
                io.Conditioning.Input(
                    "source",
                    optional=True,
                    tooltip="Describes the source picture; it may be empty. Without it negative "
                    "stands in, and the inversion repeats whenever negative changes.",
                ),
                io.Mask.Input(
                    "mask",
                    optional=True,
                    tooltip="Only the white area changes. With nothing painted, everything may.",
                ),
            ],
            outputs=[io.Latent.Output()],
            hidden=[io.Hidden.unique_id, io.Hidden.dynprompt],
            is_input_list=True,
            enable_expand=True,
        )

    @classmethod
    def execute(cls, **lists: list[Any]) -> io.NodeOutput:
        """Inputs come as lists only so that real ones can be refused: a link names no one item."""
        for name, values in lists.items():
            if len(values) > 1:
                raise ValueError(
                    f"{name} is a list of {len(values)}. Give one value or a batch, or use the "
                    "wired FBSDiff and FGD templates, which take lists."
                )
        one = {name: values[0] for name, values in lists.items()}
        settings = (one[name] for name in ("strength", "seed", "steps", "cfg"))
        recipe = _Recipe(incoming_links(cls.hidden), *settings)
        recipe.encode(one["vae"], one["image"], clean_mask(one.get("mask")), one["max_megapixels"])
        if one["keep"] in BANDS:
            result = recipe.fbsdiff(BANDS[one["keep"]])
        else:
            result = recipe.fgd(one["keep"], has_unet=decoder_blocks(one["model"]) > 0)
        return io.NodeOutput(result, expand=recipe.graph.finalize())


class _Recipe:
    """Builds the graph. The inversion takes no link from the prompt, strength or mask.

    Up to strength 0.5, which is every node at its defaults, guidance fades in. Its effect
    compounds over the steps, hence the square. Beyond, the source holds for more of the schedule.
    """

    def __init__(
        self, links: dict[str, Link], strength: float, seed: int, steps: int, cfg: float
    ) -> None:
        self.graph, self.links, self.seed, self.steps = GraphBuilder(), links, seed, steps
        self.blend, self.hold = min(2 * strength, 1.0) ** 2, max(2 * strength - 1, 0.0)
        self.source = links.get("source", links["negative"])
        self.prompt = {"positive": links["positive"], "negative": links["negative"], "cfg": cfg}

    def add(self, node: str | type[io.ComfyNode], **inputs: Any) -> Any:
        """Add a core node by name, or one of ours with its defaults."""
        if not isinstance(node, str):
            node, inputs = node.define_schema().node_id, defaults(node) | inputs
        return self.graph.node(node, id=node, **inputs)

    def encode(self, vae: VAE, image: Tensor, mask: Tensor | None, megapixels: float) -> None:
        factor, (batch, height, width, channels) = shrink_factor(vae), image.shape
        check_picture(image, factor)
        if batch > 1 and reads_batch_as_video(vae):
            raise ValueError(
                f"image holds {batch} pictures, which this vae would encode as one video. "
                "Send them one at a time."
            )
        self.image = self.links["image"] if channels >= 3 else image[..., [0, 0, 0]]
        if (zoom := math.sqrt(megapixels * 2**20 / (height * width))) < 1:
            height, width = (max(round(s * zoom / factor), 1) * factor for s in (height, width))
            scaling = {
                "upscale_method": "area",
                "crop": "disabled",
                "width": width,
                "height": height,
            }
            self.image = self.add("ImageScale", image=self.image, **scaling).out(0)
        self.latent = self.add("VAEEncode", pixels=self.image, vae=self.links["vae"]).out(0)
        self.canvas = self.latent
        if mask is not None:
            check_batch("mask", len(mask), batch)
            fit = resize_mask if zoom < 1 else latent_mask
            mask = fit(mask, (height // factor, width // factor))
            self.canvas = self.add("SetLatentNoiseMask", samples=self.latent, mask=mask).out(0)

    def fbsdiff(self, band: str) -> Link:
        model = self.links["model"]
        inversion = self.add(
            DDIMInversion, model=model, latent=self.latent, conditioning=self.source
        )
        return self.add(
            "KSampler",
            model=self.substitute(model, inversion.out(0), band),
            seed=self.seed,
            steps=self.steps,
            sampler_name="euler",
            scheduler="simple",
            latent_image=self.canvas,
            denoise=1.0,
            **self.prompt,
        ).out(0)

    def fgd(self, keep: str, has_unet: bool) -> Link:
        model = self.links["model"]
        inversion = self.add(
            DDPMInversion,
            model=model,
            latent=self.latent,
            positive=self.source,
            negative=self.source,
            steps=self.steps,
            seed=self.seed,
        )
        trajectory, sampler, sigmas = (inversion.out(i) for i in range(3))
        guide = {"trajectory": trajectory, "strength": self.blend}
        if keep == STYLE:
            sampler = self.add(LowFreqAdaINSampler, sampler=sampler, **guide).out(0)
        else:
            if has_unet:
                model = self.add(
                    ConvInjectionPatch, model=model, conditioning=self.source, **guide
                ).out(0)
            else:
                model = self.substitute(model, trajectory, "high")
            picture = {"vae": self.links["vae"], "image": self.image}
            model = self.add(AlignmentGuidance, model=model, strength=self.blend, **picture).out(0)
        if skipped := int(self.hold * MOST_STEPS_SKIPPED * self.steps):
            sigmas = self.add("SplitSigmas", sigmas=sigmas, step=skipped).out(1)
        return self.add(
            "SamplerCustom",
            model=model,
            add_noise=True,
            noise_seed=self.seed,
            sampler=sampler,
            sigmas=sigmas,
            latent_image=self.canvas,
            **self.prompt,
        ).out(0)

    def substitute(self, model: Link, trajectory: Link, band: str) -> Link:
        end = defaults(BandSubstitute)["end_percent"]
        return self.add(
            BandSubstitute,
            model=model,
            trajectory=trajectory,
            band=band,
            strength=self.blend,
            end_percent=end + self.hold * (LAST_BAND_END - end),
        ).out(0)
