"""Checks on MASK inputs. A connected mask with nothing painted selects nothing, at any size."""

from torch import Tensor

from ...frequency import masks
from ...frequency.limits import check_finite
from .pictures import check_batch


def given_mask(mask: Tensor, name: str = "mask") -> Tensor:
    """As (batch, height, width)."""
    if not mask.numel():
        return mask.new_zeros(1, 1, 1)  # a detector that found nothing
    check_finite(name, mask)
    return mask.reshape(-1, *mask.shape[-2:])


def painted_mask(mask: Tensor | None, name: str = "mask") -> Tensor | None:
    if mask is None:
        return None
    if (mask := given_mask(mask, name)).amax() <= masks.BLANK:
        raise blank_mask(name)
    return mask


def masks_for(image: Tensor, mask: Tensor, name: str = "image") -> Tensor:
    """At the pictures' size. Several masks on one picture, as a detector gives them, make one."""
    mask = given_mask(mask)
    if len(image) == 1 < len(mask):
        mask = mask.amax(0, keepdim=True)
    check_batch("mask", len(mask), len(image), name)
    return mask if mask.shape[1:] == image.shape[1:3] else masks.resized(mask, image.shape[1:3])


def blank_mask(name: str) -> ValueError:
    return ValueError(
        f"{name} is blank, or holds only specks, so it selects nothing. Paint an area in the mask "
        f"editor, or disconnect {name} to use the whole picture."
    )
