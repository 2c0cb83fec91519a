"""Frequency Translate with other blocks injected than its default ones."""

import re
import sys
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any
from unittest.mock import patch

from ...host.wired import Job, Latent
from ..recipes import Recipe, translate, unread

# isort: split
from frequency_guided_diffusion.nodes.host.sites import Sites, find_sites
from frequency_guided_diffusion.nodes.pipeline import recipes

POSITIONS = 8


def sweep(model: Any, ranges: Sequence[str]) -> dict[str, Recipe]:
    """The default blocks, and those ranges or else as many blocks at even steps of the depth."""
    if not (sites := find_sites(model.get_model_object("diffusion_model"))):
        sys.exit("--blocks needs a model whose layout this pack knows, and this is not one.")
    spans = [_parse(text, sites.count) for text in ranges] or _across(sites)
    return {
        _name(span, sites): partial(_translate, sites=replace(sites, default=span))
        for span in sorted({sites.default, *spans})
    }


def _translate(job: Job, sites: Sites) -> Latent:
    with patch.object(recipes, "model_sites", return_value=sites):
        return translate(unread(job))


def _across(sites: Sites) -> list[tuple[int, ...]]:
    width = len(sites.default)
    starts = (i * (sites.count - width) // (POSITIONS - 1) for i in range(POSITIONS))
    return [tuple(range(start, start + width)) for start in starts]


def _parse(text: str, count: int) -> tuple[int, ...]:
    found = re.fullmatch(r"(\d+)(?:-(\d+))?", text)
    if not found or not (first := int(found[1])) <= (last := int(found[2] or first)) < count:
        sys.exit(f"--blocks takes numbers from 0 to {count - 1}, or ranges such as 1-3: '{text}'.")
    return tuple(range(first, last + 1))


def _name(span: tuple[int, ...], sites: Sites) -> str:
    mark = " (default)" if span == sites.default else ""
    return f"blocks {span[0]}-{span[-1]} of {sites.count}{mark}"
