"""The channel as rattler reads it. Only the solver's own process imports this."""

from pathlib import Path
from typing import Any

from rattler import (
    BuildString,
    Channel,
    Gateway,
    GenericVirtualPackage,
    PackageName,
    RepoDataRecord,
    SourceConfig,
    Version,
    solve,
)
from rattler.networking import Client
from rattler.networking.middleware import AddHeadersMiddleware, MirrorMiddleware


class Repodata:
    def __init__(self, query: dict[str, Any]) -> None:
        def login(host: str, path: str) -> dict[str, str] | None:
            return query["headers"] if host == query["host"] else None

        steps: list[Any] = [AddHeadersMiddleware(login)]
        if query["mirror"] != query["channel"]:
            steps.insert(0, MirrorMiddleware({f"{query['channel']}/": [f"{query['mirror']}/"]}))
        config = SourceConfig(cache_action="no-cache" if query["refetch"] else "cache-or-fetch")
        client = Client(steps, timeout=query["timeout"])
        self._gateway = Gateway(Path(query["cache"]), default_config=config, client=client)
        self._channels = [Channel(query["channel"])]
        self._query, self._subdirs = query, query["subdirs"]

    async def records(self, specs: list[str], recursive: bool = True) -> list[RepoDataRecord]:
        found = await self._gateway.query(self._channels, self._subdirs, specs, recursive=recursive)
        return [record for subdir in found for record in subdir]

    async def names(self) -> list[str]:
        found = await self._gateway.names(self._channels, self._subdirs)
        return [name.normalized for name in found]

    async def solve(self, specs: list[str], **options: Any) -> list[RepoDataRecord]:
        """Raises SolverError. `options` are those of rattler's `solve`."""
        machine = {"__unix": "0", "__linux": "4.18", "__glibc": self._query["glibc"]}
        if "cuda" in self._query:
            # This is the driver's, which is unknown. A low one would bar ffmpeg's usual builds.
            machine["__cuda"] = "999"
        virtual = [
            GenericVirtualPackage(PackageName(n), Version(v), BuildString("0"))
            for n, v in machine.items()
        ]
        return await solve(
            self._channels, specs, self._gateway, self._subdirs, virtual_packages=virtual, **options
        )


def as_json(record: RepoDataRecord) -> dict[str, Any]:
    return {
        "name": record.name.normalized,
        "version": str(record.version),
        "file": record.file_name,
        "sha256": record.sha256.hex() if record.sha256 else None,
        "size": record.size,
        "build": str(record.build),
        "subdir": record.subdir,
    }
