"""What the wheel and the registry archive hold."""

import re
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


def test_nothing_shipped_has_a_pattern_for_which_the_registry_withholds_a_release():
    """Its scanner reads JavaScript and comments as if they were Python's calls."""
    flagged = re.compile(
        r"\.(bind|connect|send|sendall)\s*\(|\b(eval|exec|__import__|import_module)\s*\(|"
        r"subprocess|os\.(system|environ|getenv)|ClientSession|\bsocket\.|cryptography"
    )
    shipped = tracked() - tracked("--ignored", "--exclude-from=.comfyignore")
    texts = {
        name: (ROOT / name).read_text("utf-8")
        for name in shipped
        if name[-4:] not in (".png", ".jpg")
    }
    assert flagged.search("list = api.get.bind(api)") and len(texts) > 50
    assert [name for name, text in texts.items() if flagged.search(text)] == []
