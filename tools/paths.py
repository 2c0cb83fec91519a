"""Where things are."""

import os
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
CACHE = Path(os.environ.get("FGD_CACHE", ROOT / ".cache")).resolve()
OUTPUT = ROOT / "output"
PINNED_COMFYUI = CACHE / "ComfyUI"
COMFYUI = Path(os.environ.get("COMFYUI_PATH") or PINNED_COMFYUI).resolve()
PACKAGE = "frequency_guided_diffusion"
