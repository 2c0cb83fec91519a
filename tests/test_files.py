"""Saving and loading trajectories."""

import os
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import torch
from safetensors import safe_open
from safetensors.torch import load_file, save_file

from frequency_guided_diffusion.frequency.schedule import NoiseSchedule
from tests.helpers import same
from tools.host.inprocess import BASE, OURS, call

FOLDER = BASE / "output/trajectories"
VERSION_1 = Path(__file__).with_name("data") / "version-1.safetensors"


@pytest.fixture(autouse=True)
def empty_folder():
    FOLDER.mkdir(parents=True)
    yield
    shutil.rmtree(FOLDER)


def save(trajectory, name="picture"):
    return OURS["FrequencySaveTrajectory"].execute(trajectory, name).ui["text"][0]


def load(file):
    return call("FrequencyLoadTrajectory", file=file)


def test_a_loaded_replay_is_bit_identical(job):
    def run(trajectory, sampler, sigmas):
        sampler = call("LowFreqAdaINSampler", trajectory=trajectory, sampler=sampler)
        return job.custom(sampler, sigmas, model=job.inject(trajectory))

    original = job.ddpm()
    assert same(run(*load(save(original[0]))), run(*original))


def test_a_loaded_ddim_trajectory_is_bit_identical_and_refuses_replay(job):
    original = job.ddim()
    loaded, sampler, sigmas = load(save(original))
    assert same(*(job.ksampler(model=job.substitute(t)) for t in (loaded, original)))
    with pytest.raises(ValueError, match="cannot replay a trajectory from DDIM"):
        job.custom(sampler, sigmas)


def test_version_1_opens_whole():
    shutil.copy(VERSION_1, FOLDER)
    trajectory, _, sigmas = load(VERSION_1.name)
    assert (trajectory.latent_format, trajectory.schedule) == ("SD15", NoiseSchedule(False, 14.5))
    assert sigmas.tolist() == [14.5, 1.25, 0.0]
    values = torch.cat(
        [t.flatten() for t in (trajectory.source, trajectory.noises, trajectory.denoised)]
    )
    assert torch.equal(values, torch.arange(120) / 8) and trajectory.source.shape == (1, 4, 2, 3)


def test_saving_never_overwrites_even_from_many_threads(job):
    trajectory, first = job.ddpm(steps=1)[0], FOLDER / "picture_00001.safetensors"
    first.write_text("the user's own")
    with ThreadPoolExecutor(8) as pool:
        names = set(pool.map(save, [trajectory] * 16))
    assert len(names) == 16 and first.read_text() == "the user's own"
    assert {path.name for path in FOLDER.iterdir()} == names | {first.name}
    assert set(OURS["FrequencyLoadTrajectory"].define_schema().inputs[0].options) == names | {
        first.name
    }


def test_a_failed_save_leaves_no_file(job, monkeypatch):
    def full_disk(_):
        raise OSError("No space left on device")

    trajectory = job.ddpm(steps=1)[0]
    monkeypatch.setattr(os, "fsync", full_disk)
    with pytest.raises(OSError, match="No space"):
        save(trajectory)
    assert not list(FOLDER.iterdir())


@pytest.mark.parametrize(
    "name", ["../up", "/tmp/root", "a/b", "a\\b", "C:up", "..", "", "a\0", "x" * 300]
)
def test_a_name_cannot_lead_elsewhere(job, name):
    with pytest.raises(ValueError, match="not a plain file name"):
        save(job.ddpm(steps=1)[0], name)


def test_names_in_any_script(job):
    assert save(job.ddpm(steps=1)[0], " 猫 café v1.2 ") == "猫 café v1.2_00001.safetensors"


def test_only_listed_files_load():
    shutil.copy(VERSION_1, FOLDER.parent)
    for file in (f"../{VERSION_1.name}", str(VERSION_1), "missing.safetensors"):
        with pytest.raises(ValueError, match="is not in output/trajectories"):
            load(file)


def test_a_changed_file_is_loaded_again(job, executor):
    path = Path(shutil.copy(VERSION_1, FOLDER))
    (first, *_), (cached, *_) = (
        executor.run("FrequencyLoadTrajectory", file=path.name) for _ in "12"
    )
    path.write_bytes((FOLDER / save(job.ddpm()[0])).read_bytes())
    assert cached is first and first.source[0, 0, 0, 1] == 1 / 8
    assert len(executor.run("FrequencyLoadTrajectory", file=path.name)[0].sigmas) == job.steps


@pytest.mark.parametrize(
    ("header", "tensors", "message"),
    [
        ({"format": "pt"}, {}, "is not a trajectory"),
        ({"version": "2"}, {}, "format version 2.*Update"),
        *(
            ({"sigmas": s}, {}, "damaged")
            for s in ("[1, 2]", "[2]", "[NaN, 1]", '["a", "b"]', "7", "[", "[" * 10**5)
        ),
        *(({"schedule": s}, {}, "damaged") for s in ("[]", "{}", '{"flow": "no", "sigma_max": 1}')),
        ({}, {"noises": torch.zeros(2, 1, 4, 9, 9)}, "damaged"),
        ({}, {"source": torch.full((1, 4, 2, 3), torch.nan)}, "damaged"),
        ({}, {"source": torch.zeros(1, 4, 2, 3).long()}, "damaged"),
        ({}, {"stranger": torch.zeros(1)}, "damaged"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_foreign_newer_and_unsound_files(header, tensors, message):
    with safe_open(VERSION_1, "pt") as file:
        save_file(
            load_file(VERSION_1) | tensors, FOLDER / "bad.safetensors", file.metadata() | header
        )
    with pytest.raises(ValueError, match=f"file 'bad.safetensors'.*{message}"):
        load("bad.safetensors")


@pytest.mark.parametrize(
    ("size", "message"),
    [(0, "cut short"), (100, "cut short"), (700, "cut short"), (5 * 2**30, "larger than")],
)
def test_truncated_and_oversized_files(size, message):
    os.truncate(shutil.copy(VERSION_1, FOLDER), size)
    with pytest.raises(ValueError, match=message):
        load(VERSION_1.name)
