"""What the wheel and the registry archive hold."""

import shutil
import subprocess
import sys
import zipfile

from tools.host.server import RUN_TIME_FILES
from tools.paths import PACKAGE, ROOT


def tracked(*arguments):
    command = ["git", "ls-files", "-z", "--cached", *arguments]
    return set(subprocess.check_output(command, cwd=ROOT, text=True).split("\0")) - {""}


def test_the_wheel_holds_the_pack_under_one_name(tmp_path):
    for name in tracked():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(ROOT / name, tmp_path / name)
    subprocess.run([sys.executable, "-m", "pip", "wheel", "-q", "."], cwd=tmp_path, check=True)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        files = {name for name in wheel.namelist() if ".dist-info/" not in name}
    assert files == {f"{PACKAGE}/{name}" for name in tracked(*RUN_TIME_FILES)}


def test_the_registry_archive_leaves_out_tests_and_weights_only():
    left_out = tracked("--ignored", "--exclude-from=.comfyignore")
    assert left_out >= tracked("tests", "*.safetensors")
    assert not left_out & tracked(*RUN_TIME_FILES, "pyproject.toml", "README.md", "LICENSE")
