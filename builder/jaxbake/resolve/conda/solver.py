"""Solve on conda-forge: a JSON query on standard input, the packages on standard output.

It runs as a process of its own because rattler takes CAs and proxies only from the environment,
and cannot be interrupted.
"""

import asyncio
import json
import os
import sys
from pathlib import Path
from typing import Any

from packaging.specifiers import SpecifierSet
from rattler import (
    BuildString,
    Channel,
    Gateway,
    GenericVirtualPackage,
    MatchSpec,
    PackageName,
    RepoDataRecord,
    SourceConfig,
    Version,
    solve,
)
from rattler.exceptions import SolverError
from rattler.networking import Client
from rattler.networking.middleware import AddHeadersMiddleware, MirrorMiddleware

# Old builds of Python depend on pip. The image gets it as a locked wheel instead.
_INSTALLED_AS_WHEEL = "pip"


class _Query:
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

    async def answer(self) -> list[RepoDataRecord]:
        records = await self._look()
        # Any JSON object passes for repodata without packages, a maintenance notice too.
        if not records and not await self._records(["python"], recursive=False):
            raise LookupError("it has no python")
        return records

    async def _look(self) -> list[RepoDataRecord]:
        if "minor" in self._query:
            return await self._python()
        if "specs" in self._query:
            return await self._prefix()
        return await self._records([self._query["list"]], recursive=False)

    async def _python(self) -> list[RepoDataRecord]:
        query, beside = self._query, self._query["beside"]
        records = await self._records([f"python {query['minor']}.*", *beside])
        if absent := set(beside) - {record.name.normalized for record in records}:
            raise LookupError(f"it has no {', '.join(sorted(absent))}, which every image holds")
        kept = self._kept(records)
        pythons = [record for record in records if _is_wanted(record, query)]
        pythons.sort(key=lambda record: (record in kept, record.version), reverse=True)
        for spec in dict.fromkeys(f"python =={each.version} *_{_abi(each)}" for each in pythons):
            if solution := await self._solve([spec, *beside], kept):
                return _needed_by(["python", *beside], solution)
        return []

    async def _prefix(self) -> list[RepoDataRecord]:
        """All of `specs`, with each of `optional` that fits."""
        specs, optional = self._query["specs"], self._query["optional"]
        kept = self._kept(await self._records([*specs, *optional]))
        solution = await self._solve(specs, kept)
        for spec in optional if solution else ():
            if larger := await self._solve([*specs, spec], kept):
                specs, solution = [*specs, spec], larger
        return sorted(solution, key=lambda record: record.name.normalized)

    async def _records(self, specs: list[str], recursive: bool = True) -> list[RepoDataRecord]:
        found = await self._gateway.query(self._channels, self._subdirs, specs, recursive=recursive)
        return [record for subdir in found for record in subdir]

    def _kept(self, records: list[RepoDataRecord]) -> list[RepoDataRecord]:
        return [record for record in records if record.file_name in self._query["keep"]]

    async def _solve(self, specs: list[str], kept: list[RepoDataRecord]) -> list[RepoDataRecord]:
        machine = {"__unix": "0", "__linux": "4.18", "__glibc": self._query["glibc"]}
        virtual = [
            GenericVirtualPackage(PackageName(n), Version(v), BuildString("0"))
            for n, v in machine.items()
        ]
        try:
            return await solve(
                self._channels,
                specs,
                self._gateway,
                self._subdirs,
                locked_packages=kept,
                virtual_packages=virtual,
            )
        except SolverError:
            return []


def _abi(record: RepoDataRecord) -> str:
    return str(record.build).rpartition("_")[2]


def _is_wanted(record: RepoDataRecord, query: dict[str, Any]) -> bool:
    """A final release of CPython with the GIL: not `cp313t`, PyPy or a debug build."""
    version = str(record.version)
    return (
        record.name.normalized == "python"
        and version.startswith(f"{query['minor']}.")
        and version.replace(".", "").isdigit()
        and _abi(record) in ("cpython", "cp" + query["minor"].replace(".", ""))
        and "debug" not in str(record.build)
        and SpecifierSet(query["specifier"]).contains(version)
    )


def _needed_by(roots: list[str], solution: list[RepoDataRecord]) -> list[RepoDataRecord]:
    unvisited = {record.name.normalized: record for record in solution}
    unvisited.pop(_INSTALLED_AS_WHEEL, None)
    needed = [unvisited.pop(name) for name in roots]
    for record in needed:
        names = [MatchSpec(spec).name.normalized for spec in record.depends]
        needed += [unvisited.pop(name) for name in names if name in unvisited]
    return sorted(needed, key=lambda record: record.name.normalized)


def _as_json(record: RepoDataRecord) -> dict[str, Any]:
    return {
        "name": record.name.normalized,
        "version": str(record.version),
        "file": record.file_name,
        "sha256": record.sha256.hex() if record.sha256 else None,
        "size": record.size,
        "build": str(record.build),
        "subdir": record.subdir,
    }


def main() -> None:
    reply: dict[str, object]
    try:
        records = asyncio.run(_Query(json.load(sys.stdin)).answer())
        reply = {"packages": [_as_json(record) for record in records]}
    except Exception as error:
        reply = {"failure": str(error)}
    json.dump(reply, sys.stdout)
    sys.stdout.flush()
    os._exit(0)  # rattler's threads can crash an interpreter that is shutting down


if __name__ == "__main__":
    main()
