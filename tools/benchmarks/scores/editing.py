"""The scenes editor through Frequency Translate, and Frequency Restore on faulty exact answers."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import torch
from torch import Tensor

from ...host.inprocess import call
from ...paths import OUTPUT
from ...scenes import faults, tasks
from ...scenes.measures import identical, psnr
from ...scenes.tasks import LARGE, TONES, Task
from ...shapes.tasks import HELD_OUT_SEEDS
from ...shapes.world import SIZE
from ...sheet import to_picture, write_sheet
from ..measures import decode
from ..recipes import Recipe, plain, translate
from ..report import estimate, table
from .photographs import enlarged, finished, recolour_table, restyle_table, sheet, tones_table

# isort: split
from frequency_guided_diffusion.frequency.frame import resized
from frequency_guided_diffusion.frequency.register import register

OURS, IN_A_ROW = "surroundings", 6
DRAWN = ("sketch", "neon", "cartoon", "hatched")


def editor(scenes: int) -> None:
    task = tasks.recolour(scenes, HELD_OUT_SEEDS)
    job = task.editing()
    results = {OURS: finished(job, OURS), "plain": enlarged(job, plain)}
    recolour_table(f"The editor: recolour, {scenes} scenes", task, job, results)
    sheet("editor", task, job, results)
    task = tasks.restyle(scenes, HELD_OUT_SEEDS, TONES)
    job = task.editing()
    results = {OURS: finished(job, OURS), "plain": enlarged(job, plain)}
    tones_table(f"The editor: night and sepia, {scenes} scenes", task, results)
    task = tasks.restyle(scenes, HELD_OUT_SEEDS)
    recipes: dict[str, Recipe] = {OURS: partial(translate, keep=OURS), "plain": plain}
    restyle_table(f"The editor: restyle, {scenes} scenes", task, task.editing(), recipes)


def repeated(scenes: int) -> None:
    """One thing is recoloured six times, each edit made on the last one's result."""
    task = tasks.recolour(scenes, HELD_OUT_SEEDS)
    source = ours = theirs = task.editing().image
    far = task.far()
    for turn in range(IN_A_ROW):
        task = Task(task.wanted, [tasks.recoloured(scene, turn + 1) for scene in task.wanted])
        ours = replace(task.editing(ours), seed=turn).translate(keep=OURS)[1]
        job = replace(task.editing(theirs), seed=turn)
        theirs = decode(job, plain(job))

    def row(name: str, result: Tensor) -> list[str]:
        untouched = [
            psnr(*(p[i][far[i]][None, None] for p in (result, source))) for i in range(scenes)
        ]
        return [name, estimate(torch.cat(untouched), 1), estimate(identical(result, source, far))]

    rows = row(OURS, ours), row("plain", resized(theirs, (LARGE, LARGE)))
    table(
        f"{IN_A_ROW} edits in a row, {scenes} scenes",
        ["Method", "PSNR far away", "Identical"],
        rows,
    )


def restore(scenes: int) -> None:
    half, first, side = max(scenes // 2, 2), HELD_OUT_SEEDS, faults.SOURCE_SIDE
    kinds = {"recolour": tasks.recolour(half, first), "remove": tasks.remove(half, first + half)}
    kinds["night and sepia"] = tasks.restyle(scenes, first, TONES)
    kinds |= {style: tasks.restyle(max(scenes // 4, 2), first, [style]) for style in DRAWN}
    shown = []

    def rows() -> Iterator[list[object]]:
        for kind, task in kinds.items():
            sources, answers = (
                torch.cat([s.picture(side, side) for s in each])
                for each in (task.sources, task.wanted)
            )
            edits = torch.cat([faults.edited(scene) for scene in task.wanted])
            results, _ = call("FrequencyRestore", source=sources, edited=edits)
            ours, theirs = (psnr(p, answers) for p in (results, resized(edits, (side, side))))
            found = zip(task.wanted, map(register, sources, edits), strict=True)
            misses = torch.tensor([faults.Fault.random(s.seed).missed_by(p) for s, p in found if p])
            same = (
                ""
                if task.wanted[0].style != "photo"
                else estimate(identical(results, sources, task.far(side)), 3)
            )
            worst = int((ours - theirs).argmin())
            columns = {"source": sources, "edit": edits, "restored": results, "answer": answers}
            shown.append([(f"{n}\n{kind}", to_picture(p[worst])) for n, p in columns.items()])
            lined_up = f"{len(misses)} of {len(edits)}", estimate(misses) if len(misses) else ""
            yield [
                kind,
                *lined_up,
                estimate(ours, 1),
                estimate(theirs, 1),
                f"{(ours - theirs).min():+.1f}",
                same,
            ]

    header = "Edit", "Lined up", "Missed by", "PSNR", "Enlarged", "Least gain", "Identical far away"
    note = f"Missed by is the most at any edge of the picture, in pixels of the edit's {SIZE}."
    table("Frequency Restore", header, rows(), note)
    write_sheet(OUTPUT / "restore.png", "Frequency Restore: the least gain of each kind", shown)
