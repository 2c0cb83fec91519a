"""Trajectories as safetensors files. docs/trajectory-files.md describes the format."""

import json
import math
from dataclasses import asdict
from itertools import pairwise
from pathlib import Path

import safetensors.torch
import torch
from safetensors import SafetensorError, safe_open

from .limits import MAX_BYTES, MAX_STEPS
from .schedule import NoiseSchedule
from .trajectory import Trajectory

FORMAT, VERSION = "frequency-guided-diffusion.trajectory", 1
HEADER_ROOM = 2**20
LENGTH_BYTES = 8  # a safetensors file begins with the length of its JSON header


def serialise(trajectory: Trajectory) -> bytearray:
    """The same trajectory always gives the same bytes."""
    tensors = {name: getattr(trajectory, name) for name in ("source", "noises", "denoised")}
    header = {
        "format": FORMAT,
        "version": str(VERSION),
        "latent_format": trajectory.latent_format,
        "schedule": json.dumps(asdict(trajectory.schedule)),
        "sigmas": json.dumps(trajectory.sigmas),
    }
    if trajectory.references is not None:
        header["references"] = str(trajectory.references)
    present = {name: t.contiguous() for name, t in tensors.items() if t is not None}
    content = bytearray(safetensors.torch.save(present, header))
    # safetensors writes the metadata's keys in a random order.
    length = int.from_bytes(content[:LENGTH_BYTES], "little")
    index = slice(LENGTH_BYTES, LENGTH_BYTES + length)
    ordered = json.dumps(
        json.loads(content[index]), sort_keys=True, separators=(",", ":"), ensure_ascii=False
    )
    content[index] = ordered.encode().ljust(length)
    return content


def load(path: Path) -> Trajectory:
    if path.stat().st_size > MAX_BYTES + HEADER_ROOM:
        raise ValueError(
            f"file '{path.name}' is larger than any trajectory ({MAX_BYTES // 2**30} GiB). "
            "Pick a file written by Save Trajectory."
        )
    try:
        with safe_open(path, "pt") as file:
            header = file.metadata() or {}
            _check_identity(path, header)
            # Copies, because the originals are mapped from a file that may change.
            tensors = {name: file.get_tensor(name).clone() for name in file.keys()}  # noqa: SIM118
        trajectory = Trajectory(
            header["latent_format"],
            NoiseSchedule(**json.loads(header["schedule"])),
            sigmas=tuple(json.loads(header["sigmas"])),
            references=json.loads(header.get("references", "null")),
            **tensors,
        )
        if _is_sound(trajectory):
            return trajectory
    except (SafetensorError, json.JSONDecodeError, RecursionError, KeyError, TypeError) as error:
        raise _damaged(path) from error
    raise _damaged(path)


def summary(path: Path) -> str:
    """Its kind and size, from the header alone."""
    try:
        with safe_open(path, "pt") as file:
            kind = "DDPM" if "denoised" in file.keys() else "DDIM"  # noqa: SIM118
            steps, batch, *_, height, width = file.get_slice("noises").get_shape()
            latents = f"{batch} {file.metadata()['latent_format']} latent{'s' * (batch > 1)}"
    except (SafetensorError, OSError, KeyError, TypeError, ValueError):
        return "Not a trajectory, or damaged"
    return f"{kind}, {steps} steps, {latents} of {width}x{height}"


def _check_identity(path: Path, header: dict[str, str]) -> None:
    if header.get("format") != FORMAT:
        raise ValueError(
            f"file '{path.name}' is not a trajectory. Pick a file written by Save Trajectory."
        )
    if header["version"] != str(VERSION):
        raise ValueError(
            f"file '{path.name}' has format version {header['version'][:20]}, and this release "
            f"reads version {VERSION}. Update Frequency-Guided Diffusion."
        )


def _is_sound(trajectory: Trajectory) -> bool:
    source, sigmas, schedule = trajectory.source, trajectory.sigmas, trajectory.schedule
    stacks = [t for t in (trajectory.noises, trajectory.denoised) if t is not None]
    return (
        source.ndim in (4, 5)
        and source.numel() > 0
        and isinstance(schedule.flow, bool)
        and isinstance(trajectory.references, int | None)
        and 0 < len(sigmas) <= MAX_STEPS
        and all(high > low for high, low in pairwise(sigmas))
        and all(0 < n < math.inf for n in (*sigmas, schedule.sigma_max, schedule.noise_scale))
        and all(t.shape == (len(sigmas), *source.shape) for t in stacks)
        and all(t.dtype == torch.float32 and t.isfinite().all() for t in (source, *stacks))
    )


def _damaged(path: Path) -> ValueError:
    return ValueError(
        f"file '{path.name}' is cut short, damaged or not a safetensors file. "
        "Copy it again, or repeat the inversion and save it anew."
    )
