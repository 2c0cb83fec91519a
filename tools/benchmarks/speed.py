"""The speed benchmark: ratios within one run, on networks of real sizes with random weights."""

import argparse

import torch

from ..host.inprocess import IMPORT_SECONDS
from .costs.finish import finish, lists, masks
from .costs.flux import flux
from .costs.look import look
from .costs.rig import STEPS, Rig
from .costs.sampling import sampling
from .costs.server import server

# The server goes first, while this process holds no model.
PARTS = {part.__name__: part for part in (server, flux, sampling, look, finish, masks, lists)}


def main() -> None:
    on_gpu = torch.accelerator.is_available()
    parser = argparse.ArgumentParser("python -m tools speed", description=__doc__)
    parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS, help="parts to run")
    parser.add_argument("--size", type=int, default=512, help="SD1.5's side; Flux gets twice that")
    parser.add_argument("--steps", type=int, default=STEPS if on_gpu else 1, help="steps to time")
    parser.add_argument("--rounds", type=int, default=5 if on_gpu else 2, help="the fastest counts")
    options = parser.parse_args()
    if options.rounds < 2:
        parser.error("the timing noise needs --rounds of 2 or more")
    print(f"Importing the pack: {1000 * IMPORT_SECONDS:.0f} ms")
    rig = Rig(options.size, options.steps, options.rounds)
    for name in options.only:
        PARTS[name](rig)


if __name__ == "__main__":
    main()
