"""Programs that tests need, from conda-forge. Each set is installed once, into the cache."""

import asyncio

from jaxbake.cache.leases import exclusive
from jaxbake.places import cache_dir
from jaxbake.sources.settings import conda_channel
from support.needs import unavailable


def conda_programs(*names):
    """The folder with these packages' programs. Without it a test is skipped, or fails in CI."""
    import rattler

    prefix = cache_dir() / "test-programs" / "+".join(names)

    async def install():
        machine = rattler.VirtualPackage.detect()
        records = await rattler.solve([conda_channel()], names, virtual_packages=machine)
        await rattler.install(records, prefix, show_progress=False)

    with exclusive("test-programs"):
        if not (prefix / ".installed").exists():
            try:
                asyncio.run(install())
            except Exception as error:  # rattler's errors share no base class
                unavailable(f"{', '.join(names)} could not be installed: {error}")
            (prefix / ".installed").touch()
    return prefix / "bin"
