"""Where files come from: the user's own indexes, mirrors, proxies and credentials."""

from jaxbake.sources.addresses import JAX_RELEASES, TORCH_PREFIX, redact
from jaxbake.sources.catalog import Catalog, PublisherTrouble
from jaxbake.sources.http import http_client
from jaxbake.sources.listing import Link, Source
from jaxbake.sources.locate import conda_url, locate_wheels
from jaxbake.sources.routes import Routes, publisher, routes_for
from jaxbake.sources.settings import conda_channel, index_settings, network_settings

__all__ = [
    "JAX_RELEASES",
    "TORCH_PREFIX",
    "Catalog",
    "Link",
    "PublisherTrouble",
    "Routes",
    "Source",
    "conda_channel",
    "conda_url",
    "http_client",
    "index_settings",
    "locate_wheels",
    "network_settings",
    "publisher",
    "redact",
    "routes_for",
]
