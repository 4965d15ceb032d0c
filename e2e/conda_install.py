"""Installs conda-forge packages on a machine that has pip but no conda client.

usage: conda_install.py PREFIX PACKAGE...
"""

import asyncio
import sys

import rattler


async def install(prefix, *packages):
    machine = rattler.VirtualPackage.detect()
    records = await rattler.solve(["conda-forge"], packages, virtual_packages=machine)
    await rattler.install(records, prefix, show_progress=False)


asyncio.run(install(*sys.argv[1:]))
