"""Step 4: the guided model samples a region under the new prompt."""

from collections.abc import Sequence

from torch import Tensor

from ..host import evaluation
from ..host.editing import Sampler
from ..host.graph import Progress
from ..host.model import Model, as_noise_mask
from ..host.prompts import Prompt
from .plan import Plan


def sample(
    guided: tuple[Model, Sampler],
    plan: Plan,
    prompt: Prompt,
    latent: Tensor,
    cells: Tensor | None,
    seed: int,
    items: Sequence[int],
    progress: Progress,
) -> Tensor:
    """From the source's latent in the VAE's space to the result's. Only `cells` may change."""
    model, sampler = guided
    return evaluation.sample(
        model,
        prompt,
        sampler,
        [*plan.levels, 0.0],
        latent,
        evaluation.starting_noise(latent, seed, items),
        None if cells is None else as_noise_mask(model, cells),
        seed,
        lambda denoised: progress.advance(1, denoised),
    )
