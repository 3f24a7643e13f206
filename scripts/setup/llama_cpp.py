"""Install conda-forge's llama.cpp into CACHE/llama.cpp, in the build that suits this machine.

usage: gpubench discover --json | llama_cpp.py CACHE
"""

import json
import sys
from pathlib import Path
from typing import Any

import conda

# Older builds lack router mode or its presets.
PACKAGE = "llama.cpp >=7700"
OLDEST_CARD_OF_CUDA_13 = 7.5


def specs_for(devices: list[dict[str, Any]]) -> list[str]:
    """The solver takes the newest build, which is often for the CPU, so CUDA must be asked for."""
    units = [unit for device in devices for unit in device["slices"] or [device]]
    cards = [unit for unit in units if unit["preferred"] == "CUDA"]
    if not cards:
        return [PACKAGE]
    oldest = min(float(card["compute_capability"] or "inf") for card in cards)
    return [f"{PACKAGE} cuda*", *(["cuda-version <13"] if oldest < OLDEST_CARD_OF_CUDA_13 else [])]


def main(cache: Path) -> None:
    advice = "For a CUDA build, the driver must support CUDA 12. Or put a llama-server of your own on PATH."
    conda.ensure(specs_for(json.load(sys.stdin)["devices"]), cache / "llama.cpp", advice)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
