"""python -m tools COMMAND [options]: set everything up, then run the command."""

import subprocess
import sys

from .host.environment import prepare

COMMANDS = {
    "demo": "tools.demo",
    "test": "tools.check",
    "speed": "tools.benchmarks.speed",
    "quality": "tools.benchmarks.quality",
    "templates": "tools.templates.build",
}

if len(sys.argv) < 2 or sys.argv[1] not in COMMANDS:
    sys.exit(f"usage: python -m tools {{{','.join(COMMANDS)}}} [options]")
sys.exit(subprocess.call([prepare(), "-m", COMMANDS[sys.argv[1]], *sys.argv[2:]]))
