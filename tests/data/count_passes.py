"""Nodes for the server tests: they count the rows of every pass, and the readings held."""

import sys
from pathlib import Path


class CountPasses:
    RETURN_TYPES, FUNCTION = ("MODEL",), "run"

    @classmethod
    def INPUT_TYPES(cls):
        return {"required": {"model": ("MODEL",)}}

    def run(self, model):
        def count(apply_model, arguments):
            with Path("passes.txt").open("a") as log:
                log.write("." * len(arguments["input"]))
            return apply_model(arguments["input"], arguments["timestep"], **arguments["c"])

        model = model.clone()
        model.set_model_unet_function_wrapper(count)
        return (model,)


class CountRemembered:
    RETURN_TYPES, FUNCTION, OUTPUT_NODE = (), "run", True

    @classmethod
    def INPUT_TYPES(cls):
        return {"required": {"turn": ("INT",)}}

    def run(self, turn):
        (memo,) = (m for name, m in list(sys.modules.items()) if name.endswith("guidance.memo"))
        return {"ui": {"entries": [sum(map(len, memo.memo.values.values()))]}}


NODE_CLASS_MAPPINGS = {"CountPasses": CountPasses, "CountRemembered": CountRemembered}
