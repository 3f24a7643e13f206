"""Install packages from conda-forge with no conda client, unless they are there already.

usage: conda.py PREFIX SPEC...
"""

import asyncio
import shutil
import sys
from pathlib import Path

from rattler import Gateway, VirtualPackage, VirtualPackageOverrides, install, solve
from rattler.exceptions import GatewayError, InstallerError, SolverError


async def fetch(specs: list[str], prefix: Path, downloads: Path) -> None:
    machine = VirtualPackage.detect(VirtualPackageOverrides.from_env())
    gateway = Gateway(cache_dir=downloads / "index")
    records = await solve(["conda-forge"], specs, gateway=gateway, virtual_packages=machine)
    size = sum(record.size or 0 for record in records)
    print(f"Installing {specs[0]} from conda-forge ({size / 1e6:.0f} MB) into {prefix}", file=sys.stderr)
    shutil.rmtree(prefix, ignore_errors=True)
    await install(records, prefix, cache_dir=downloads / "packages", show_progress=sys.stderr.isatty())


def ensure(specs: list[str], prefix: Path, advice: str = "") -> None:
    stamp = prefix / "made-from"
    if stamp.exists() and stamp.read_text() == repr(specs):
        return
    try:
        asyncio.run(fetch(specs, prefix, prefix.parent / "downloads" / "conda"))
    except (GatewayError, InstallerError, SolverError) as error:
        sys.exit(f"error: cannot install {' and '.join(specs)} from conda-forge: {error}\nCheck the network. {advice}")
    stamp.write_text(repr(specs))


if __name__ == "__main__":
    ensure(sys.argv[2:], Path(sys.argv[1]))
