"""Install programs from conda-forge into a folder: `python conda_forge.py FOLDER SPEC...`."""

import asyncio
import sys

from rattler import VirtualPackage, install, solve


async def install_into(folder: str, specs: list[str]) -> None:
    records = await solve(["conda-forge"], specs, virtual_packages=VirtualPackage.detect())
    await install(records, folder, show_progress=sys.stderr.isatty())


if __name__ == "__main__":
    asyncio.run(install_into(sys.argv[1], sys.argv[2:]))
