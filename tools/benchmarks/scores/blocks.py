"""Frequency Translate with other blocks injected than its default ones."""

import re
import sys
from collections.abc import Sequence
from functools import partial
from typing import Any
from unittest.mock import patch

from torch import Tensor

from ...host.wired import Job
from .own import Method, finished

# isort: split
from frequency_guided_diffusion.nodes.host.sites import find_sites
from frequency_guided_diffusion.nodes.pipeline.profiles import Profile, profile_of

POSITIONS = 8


def sweep(model: Any, ranges: Sequence[str]) -> dict[str, Method]:
    """The default blocks, and those ranges or else as many blocks at even steps of the depth."""
    if not (sites := find_sites(model.get_model_object("diffusion_model"))):
        sys.exit("--blocks needs a model whose layout this pack knows, and this is not one.")
    usual, count = profile_of(model).blocks(sites), sites.count
    spans = [_parse(text, count) for text in ranges] or _across(len(usual), count)
    return {
        _name(span, usual, count): partial(_translate, blocks=span)
        for span in sorted({usual, *spans})
    }


def _translate(job: Job, blocks: tuple[int, ...]) -> Tensor:
    with patch.object(Profile, "blocks", return_value=blocks):
        return finished(job, "structure")


def _across(width: int, count: int) -> list[tuple[int, ...]]:
    starts = (i * (count - width) // (POSITIONS - 1) for i in range(POSITIONS))
    return [tuple(range(start, start + width)) for start in starts]


def _parse(text: str, count: int) -> tuple[int, ...]:
    found = re.fullmatch(r"(\d+)(?:-(\d+))?", text)
    if not found or not (first := int(found[1])) <= (last := int(found[2] or first)) < count:
        sys.exit(f"--blocks takes numbers from 0 to {count - 1}, or ranges such as 1-3: '{text}'.")
    return tuple(range(first, last + 1))


def _name(span: tuple[int, ...], usual: tuple[int, ...], count: int) -> str:
    mark = " (default)" if span == usual else ""
    return f"blocks {span[0]}-{span[-1]} of {count}{mark}"
