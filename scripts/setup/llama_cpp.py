"""Install conda-forge's llama.cpp into CACHE/llama.cpp, in the build that suits this machine.

usage: gpubench discover --json | llama_cpp.py CACHE
"""

import asyncio
import json
import shutil
import sys
from pathlib import Path
from typing import Any

from rattler import Gateway, VirtualPackage, VirtualPackageOverrides, install, solve
from rattler.exceptions import GatewayError, InstallerError, SolverError

# Older builds lack router mode or its presets.
PACKAGE = "llama.cpp >=7700"
OLDEST_CARD_OF_CUDA_13 = 7.5


def specs_for(devices: list[dict[str, Any]]) -> list[str]:
    """The solver takes the newest build, which is often for the CPU, so CUDA must be asked for."""
    cards = [device for device in devices if device["preferred"] == "CUDA"]
    if not cards:
        return [PACKAGE]
    oldest = min(float(card["compute_capability"] or "inf") for card in cards)
    return [f"{PACKAGE} cuda*", *(["cuda-version <13"] if oldest < OLDEST_CARD_OF_CUDA_13 else [])]


async def fetch(specs: list[str], prefix: Path, downloads: Path) -> None:
    machine = VirtualPackage.detect(VirtualPackageOverrides.from_env())
    gateway = Gateway(cache_dir=downloads / "index")
    records = await solve(["conda-forge"], specs, gateway=gateway, virtual_packages=machine)
    size = sum(record.size or 0 for record in records)
    print(f"Installing {specs[0]} from conda-forge ({size / 1e6:.0f} MB) into {prefix}", file=sys.stderr)
    shutil.rmtree(prefix, ignore_errors=True)
    await install(records, prefix, cache_dir=downloads / "packages", show_progress=sys.stderr.isatty())


def main(cache: Path) -> None:
    specs = specs_for(json.load(sys.stdin)["devices"])
    prefix = cache / "llama.cpp"
    stamp = prefix / "made-from"
    if stamp.exists() and stamp.read_text() == repr(specs):
        return
    try:
        asyncio.run(fetch(specs, prefix, cache / "downloads" / "conda"))
    except (GatewayError, InstallerError, SolverError) as error:
        sys.exit(
            f"error: cannot install {' and '.join(specs)} from conda-forge: {error}\n"
            "Check the network and, for a CUDA build, that the driver supports CUDA 12. "
            "Or put a llama-server of your own on PATH."
        )
    stamp.write_text(repr(specs))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
