"""Saving and loading trajectories."""

import hashlib
import os
import re
import shutil
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from datetime import datetime
from pathlib import Path

import pytest
import torch
from safetensors import safe_open
from safetensors.torch import load_file, save_file

from frequency_guided_diffusion.frequency import storage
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


@pytest.fixture
def version_1():
    return storage.load(VERSION_1)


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


def test_a_file_is_named_after_its_content_even_from_many_threads(version_1):
    with ThreadPoolExecutor(8) as pool:
        (name,) = set(pool.map(save, [version_1] * 16))
    assert [path.name for path in FOLDER.iterdir()] == [name]
    digest = hashlib.sha256((FOLDER / name).read_bytes()).hexdigest()
    assert name == f"picture_{digest[:12]}.safetensors"
    assert OURS["FrequencyLoadTrajectory"].define_schema().inputs[0].options == [name]


def test_a_deleted_file_s_name_goes_to_no_other_inversion(version_1):
    others = [
        replace(version_1, noises=version_1.noises.flip(0)),
        replace(version_1, sigmas=(14.5, 1.5)),
        replace(version_1, denoised=None),
    ]
    names = []
    for trajectory in (version_1, *others):
        names.append(save(trajectory))
        (FOLDER / names[-1]).unlink()
    assert len(set(names)) == 4


def test_the_same_prompt_restores_a_lost_or_damaged_file_and_leaves_a_sound_one(
    version_1, executor
):
    def queue():
        executor.run("FrequencySaveTrajectory", trajectory=version_1)
        (path,) = FOLDER.iterdir()
        return path

    path = queue()
    content, written = path.read_bytes(), path.stat()
    assert queue().stat().st_ino == written.st_ino
    path.unlink()
    assert queue().read_bytes() == content
    path.write_bytes(content[:-4] + bytes(4))
    assert queue().read_bytes() == content


def test_a_failed_save_leaves_no_file(version_1, monkeypatch):
    def full_disk(_):
        raise OSError("No space left on device")

    monkeypatch.setattr(os, "fsync", full_disk)
    with pytest.raises(OSError, match="No space"):
        save(version_1)
    assert not list(FOLDER.iterdir())


@pytest.mark.parametrize(
    "name", ["../up", "/tmp/root", "a/b", "a\\b", "C:up", "..", " ", "a\0", "a\nb", "<b>", "\ud800"]
)
def test_a_name_cannot_lead_elsewhere(version_1, name):
    with pytest.raises(ValueError, match="not a plain file name"):
        save(version_1, name)


@pytest.mark.parametrize(
    "name", ["猫 café v1.2", "हिन्दी चित्र", "ดาวสีน้ำเงิน", "Tom's star", "🌟" * 55]
)
def test_names_in_any_script(version_1, name):
    saved = save(version_1, f" {name} ")
    assert saved.startswith(f"{name}_") and load(saved)[0].sigmas == version_1.sigmas


def test_a_name_too_long_for_the_file_system(version_1):
    with pytest.raises(ValueError, match=r"name is too long.*55 characters"):
        save(version_1, "🌟" * 56)


def test_only_listed_files_load():
    shutil.copy(VERSION_1, FOLDER.parent)
    for file in (f"../{VERSION_1.name}", str(VERSION_1), "missing.safetensors"):
        with pytest.raises(ValueError, match=re.escape(f"is not in {FOLDER}.")):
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


def test_a_file_that_does_not_match_the_digest_in_its_name_is_refused(job):
    path = FOLDER / save(job.ddpm()[0])
    intact = path.read_bytes()
    path.write_bytes(intact[:-4000] + bytes(4000))
    with pytest.raises(ValueError, match="damaged: its content does not match the digest"):
        load(path.name)
    for renamed in ("cat_202701021200", "cat_00001_"):
        (FOLDER / f"{renamed}.safetensors").write_bytes(intact)
        assert len(load(f"{renamed}.safetensors")[0].sigmas) == job.steps


def test_the_list_tells_files_apart_and_an_empty_one_is_explained(job):
    node = OURS["FrequencyLoadTrajectory"]
    assert "file is not chosen. Save a trajectory" in node.validate_inputs()
    old, new = save(job.ddim(steps=3)), save(job.ddpm()[0])
    os.utime(FOLDER / old, (0, datetime(2026, 3, 4, 5, 6).timestamp()))
    (FOLDER / "other.safetensors").write_text("not one")
    os.utime(FOLDER / "other.safetensors", (0, 0))
    listed = node.INPUT_TYPES()["required"]["file"][1]
    assert listed["options"] == [new, old, "other.safetensors"]
    assert (
        listed["details"][old] == "DDIM, 3 steps, 1 SD15 latent of 16x16\n0.0 MB, 2026-03-04 05:06"
    )
    assert listed["details"][new].startswith("DDPM, 4 steps")
    assert listed["details"]["other.safetensors"].startswith("Not a trajectory")
