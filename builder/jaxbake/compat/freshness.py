"""Which releases on an index the facts do not cover yet. The caller fetches; this only compares."""

from collections.abc import Iterable
from dataclasses import dataclass
from email.parser import HeaderParser

from packaging.requirements import Requirement
from packaging.version import Version

from jaxbake.compat.components import COMPONENTS, component_of, wheel_name
from jaxbake.compat.lookup import packagings
from jaxbake.compat.tables import facts
from jaxbake.compat.versions import dotted, numbers
from jaxbake.platforms import DEFAULT_PLATFORM

TOOLKIT = "cuda-toolkit"


@dataclass(frozen=True)
class Watched:
    package: str
    file: str  # the data file to extend
    known: tuple[str, ...]
    since: str  # older releases are out of scope

    def uncovered(self, published: Iterable[Version]) -> list[str]:
        known = {Version(version) for version in self.known}
        fresh = {v for v in published if not v.is_prerelease and v >= Version(self.since)}
        return [str(version) for version in sorted(fresh) if Version(version.public) not in known]


def watched() -> tuple[Watched, ...]:
    """Every package whose releases the facts list, and the plugin of the next CUDA major."""
    rows = facts()
    jax, torch = tuple(rows.jax), tuple(rows.torch)
    patches = tuple(patch.version for patch in rows.cuda_patches)
    packages = [
        Watched("jax", "jax_releases.toml", jax, jax[0]),
        Watched("torch", "torch.toml", torch, torch[0]),
        Watched(TOOLKIT, "toolkit.toml", patches, patches[0]),
    ]
    majors = sorted({row.cuda_major for row in rows.jax_packagings if row.plugin})
    for major in [*majors, majors[-1] + 1]:
        plugin = f"jax-cuda{major}-plugin"
        built = tuple(
            release.version
            for release in rows.jax.values()
            if any(build.plugin == plugin for build in packagings(numbers(release.version)))
        )
        packages.append(Watched(plugin, "jax.toml", built, built[0] if built else jax[0]))
    packages += [
        Watched(wheel_name(component, major), "cuda.toml", tuple(versions), versions[0])
        for major, row in rows.cuda_majors.items()
        for component, versions in row.wheels.items()
    ]
    return tuple(packages)


def pinned_components(requirements: Iterable[Requirement]) -> dict[str, str]:
    """Component -> version, from what a cuda-toolkit release requires."""
    return {
        component[0]: clause.version.removesuffix(".*")
        for needed in requirements
        if (component := component_of(needed.name))
        for clause in needed.specifier
        if clause.operator in ("==", ">=")
    }


def toolkit_components(metadata: str) -> dict[str, str]:
    """Component -> version on the facts' platform, from a cuda-toolkit release's METADATA."""
    linux = DEFAULT_PLATFORM.markers | {"extra": "all"}
    listed = map(Requirement, HeaderParser().parsestr(metadata).get_all("Requires-Dist", []))
    pins = pinned_components(it for it in listed if it.marker is None or it.marker.evaluate(linux))
    return {component: pins[component] for component in COMPONENTS if component in pins}


def toolkit_row(version: str, metadata: str) -> str:
    """The line to add to toolkit.toml."""
    pins = ", ".join(f'{name} = "{pin}"' for name, pin in toolkit_components(metadata).items())
    return f'"{dotted(numbers(version)[:3])}" = {{ {pins} }}'
