"""Whether what was read of a source fits the run that it is to guide."""

from collections.abc import Sequence

from ...frequency.trajectory import Trajectory
from ..host.model import Model, latent_format, noise_schedule
from ..host.run import Run
from ..inputs.pictures import check_batch
from .extent import NOT_FOR_CROPS


def check_model(trajectory: Trajectory, model: Model) -> None:
    remedy = "Invert the picture again with this model."
    if trajectory.latent_format != latent_format(model):
        raise ValueError(
            f"trajectory holds {trajectory.latent_format} latents, but the model works on "
            f"{latent_format(model)} latents. {remedy}"
        )
    if not trajectory.schedule.matches(schedule := noise_schedule(model)):
        raise ValueError(
            f"trajectory has another noise schedule ({trajectory.schedule}) than the model "
            f"({schedule}). {remedy}"
        )


def check_run(trajectory: Trajectory, run: Run) -> None:
    check_model(trajectory, run.model)
    check_canvas("trajectory", trajectory.source.shape, run)


def check_canvas(name: str, shape: Sequence[int], run: Run) -> None:
    """Refuse a source whose latent has another shape than the one being sampled."""
    if tuple(shape[1:]) != run.shape[1:]:
        theirs, ours = ("x".join(map(str, reversed(s[1:]))) for s in (shape, run.shape))
        raise ValueError(
            f"{name} gives latents of {theirs} but the sampler's are {ours} (width x height x "
            f"channels). {NOT_FOR_CROPS} Otherwise sample the encoded source itself, or scale the "
            "source to the canvas before encoding it."
        )
    check_batch(name, shape[0], run.shape[0])
