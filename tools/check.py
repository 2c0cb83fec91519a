"""Ruff, mypy and the tests. Options go to pytest."""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from .paths import CACHE, PACKAGE, ROOT

# The test models are too small to use several threads well.
TWO_WORKERS = ("-n", "2", "--dist", "worksteal")


def run(*arguments: str, folder: Path = ROOT) -> int:
    return subprocess.call([sys.executable, "-m", *arguments], cwd=folder)


def mypy() -> int:
    """Relative imports need a parent package, and a checkout's folder may have any name."""
    with tempfile.TemporaryDirectory() as scratch:
        package = Path(scratch, PACKAGE)
        for name in ("frequency", "nodes"):
            shutil.copytree(ROOT / name, package / name)
        shutil.copy(ROOT / "__init__.py", package)
        shutil.copytree(ROOT / "tools", Path(scratch, "tools"))
        options = (
            "--config-file",
            str(ROOT / "pyproject.toml"),
            "--cache-dir",
            str(CACHE / "mypy"),
        )
        return run("mypy", *options, PACKAGE, "tools", folder=Path(scratch))


if __name__ == "__main__":
    os.environ.setdefault("OMP_NUM_THREADS", str(max(1, (os.cpu_count() or 1) // 2)))
    sys.exit(
        run("ruff", "check")
        or run("ruff", "format", "--check")
        or mypy()
        or run("pytest", *TWO_WORKERS, *sys.argv[1:])
    )
