"""Make a virtual environment that holds some requirements, unless it is there already.

usage: python_env.py ENV_DIR REQUIREMENTS...
"""

import hashlib
import importlib.util
import subprocess
import sys
import urllib.request
import venv
from pathlib import Path

# Debian and Ubuntu ship Python without pip, and adding it there needs root.
PIP_WHEEL = (
    "https://files.pythonhosted.org/packages/44/3c/"
    "d717024885424591d5376220b5e836c2d5293ce2011523c9de23ff7bf068/pip-25.3-py3-none-any.whl"
)
PIP_SHA256 = "9655943313a94722b7774661c21049070f6bbb0a1516bf02f7c8d5d9201514cd"


def borrow_pip(env: Path) -> str:
    """Download pip's wheel, which can be run as it is."""
    with urllib.request.urlopen(PIP_WHEEL, timeout=60) as response:
        content = response.read()
    if hashlib.sha256(content).hexdigest() != PIP_SHA256:
        sys.exit(f"error: {PIP_WHEEL} arrived damaged. Run this again.")
    wheel = env / "pip.whl"
    wheel.write_bytes(content)
    return str(wheel / "pip")


def main(env: Path, requirements: list[str]) -> None:
    python, stamp = env / "bin" / "python", env / "made-from"
    recipe = "\n".join([sys.version, *(Path(path).read_text() for path in requirements)])
    if python.exists() and stamp.exists() and stamp.read_text() == recipe:
        return
    print(f"Installing Python packages into {env}", file=sys.stderr)
    has_pip = importlib.util.find_spec("ensurepip") is not None
    venv.create(env, clear=True, symlinks=True, with_pip=has_pip)
    pip = ["-m", "pip"] if has_pip else [borrow_pip(env)]
    options = ["--quiet", "--no-input", *(f"--requirement={path}" for path in requirements)]
    if subprocess.run([str(python), *pip, "install", *options], check=False).returncode != 0:
        sys.exit("error: pip could not install the packages; its reason is above.")
    stamp.write_text(recipe)


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2:])
