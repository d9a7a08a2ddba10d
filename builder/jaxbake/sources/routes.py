"""Which sources a cell has, and which of them may serve a package."""

import os
import re
from dataclasses import dataclass
from urllib.parse import quote

from jaxbake.errors import BadInput
from jaxbake.matrix.cell import Cell
from jaxbake.sources import addresses
from jaxbake.sources.addresses import as_url, local_path
from jaxbake.sources.listing import Source
from jaxbake.sources.settings import IndexSettings

_VARIABLE = re.compile(r"\$\{(\w+)\}")


@dataclass(frozen=True)
class Routes:
    main: tuple[Source, ...]  # the machine's index and wheel folders, merged as pip merges them
    added: tuple[Source, ...]  # the cell's own sources, then the machine's extra indexes


def routes_for(cell: Cell, settings: IndexSettings) -> Routes:
    main = [Source(url, flat=True, optional=True) for url in settings.find_links]
    main += [Source(settings.index)] if settings.index else []
    added = [Source(as_url(_filled(url), cell.folder), flat=True) for url in cell.find_links]
    for source in added:
        if (path := local_path(source.url)) and not path.exists():
            raise BadInput(
                f"`find_links` names {path}, which does not exist.",
                "A relative path starts at the folder of the matrix file.",
            )
    added += [Source(as_url(_filled(url), cell.folder)) for url in cell.indexes]
    added += [Source(url) for url in settings.extra_indexes]
    return Routes(tuple(main), tuple(source for source in added if source not in main))


def publisher(label: str) -> Source | None:
    """The source behind a lock's label, for builds that their makers publish themselves."""
    if label == addresses.JAX_RELEASES:
        return Source(addresses.jax_releases_page(), flat=True, label=label)
    if label.startswith(addresses.TORCH_PREFIX):
        variant = label.removeprefix(addresses.TORCH_PREFIX)
        return Source(addresses.torch_index(variant), label=label)
    return None


def _filled(location: str) -> str:
    """Replace each `${NAME}`, which is how a matrix names credentials without holding them."""

    def value(match: re.Match[str]) -> str:
        if match[1] not in os.environ:
            raise BadInput(
                f"The source {addresses.redact(location)} needs ${{{match[1]}}}, which is not set.",
                f"Export {match[1]}, or leave the login out and put it in ~/.netrc.",
            )
        is_login = "@" in location[match.end() :].partition("/")[0]
        return quote(os.environ[match[1]], safe="") if is_login else os.environ[match[1]]

    return _VARIABLE.sub(value, location)
