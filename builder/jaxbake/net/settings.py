"""The user's own pip, uv and conda settings. Variables beat files, and uv beats pip."""

import os
import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import quote, urlsplit

from jaxbake.errors import BadInput
from jaxbake.net.addresses import as_url
from jaxbake.net.config_files import conda_options, is_true, pip_options, uv_tables

CHANNEL = "conda-forge"
_READ_TIMEOUT = 20.0


@dataclass(frozen=True)
class IndexSettings:
    index: str | None  # None under `no-index`
    extra_indexes: tuple[str, ...]
    find_links: tuple[str, ...]


@dataclass(frozen=True)
class NetworkSettings:
    certificates: tuple[Path, ...]  # bundles or folders, trusted beside the system's
    client_certificate: Path | None
    proxy: str | None  # from pip or conda; HTTPS_PROXY and its kin are left to the client
    insecure_hosts: tuple[str, ...]
    timeout: float


def index_settings() -> IndexSettings:
    env, pip, uv = os.environ, pip_options(), uv_tables()
    main = [_named(env.get("UV_DEFAULT_INDEX", "")), env.get("UV_INDEX_URL")]
    main.append(env.get("PIP_INDEX_URL"))
    extra = [_named(entry) for entry in env.get("UV_INDEX", "").split()]
    extra += env.get("UV_EXTRA_INDEX_URL", "").split()
    links = [entry.strip() for entry in env.get("UV_FIND_LINKS", "").split(",")]
    for folder, table in uv:
        for index in table.get("index", []):
            url = logged_in(as_url(index.get("url", ""), folder), index.get("name", ""))
            if index.get("default"):
                main.append(url)
            elif not index.get("explicit"):
                (links if index.get("format") == "flat" else extra).append(url)
        main.append(table.get("index-url"))
        extra += table.get("extra-index-url", [])
        links += [as_url(link, folder) for link in table.get("find-links", [])]
    main.append(pip.get("index-url"))
    extra += _pip(pip, "extra-index-url").split()
    links += _pip(pip, "find-links").split()
    no_index = is_true(_pip(pip, "no-index")) or any(table.get("no-index") for _, table in uv)
    if no_index:
        return IndexSettings(None, (), _urls(links))
    return IndexSettings(
        as_url(next(filter(None, main), "") or _pypi()), _urls(extra), _urls(links)
    )


def network_settings() -> NetworkSettings:
    env, pip, conda = os.environ, pip_options(), conda_options()
    variables = ("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE")
    bundles = [_pip(pip, "cert"), *map(env.get, variables)]
    conda_bundle = str(env.get("CONDA_SSL_VERIFY") or conda.get("ssl_verify", ""))
    bundles.append(conda_bundle if "/" in conda_bundle else None)
    bundles += [path for path in env.get("SSL_CERT_DIR", "").split(":") if Path(path).is_dir()]
    client = env.get("SSL_CLIENT_CERT") or _pip(pip, "client-cert")
    insecure = [*_pip(pip, "trusted-host").split(), *env.get("UV_INSECURE_HOST", "").split()]
    for _, table in uv_tables():
        insecure += table.get("allow-insecure-host", [])
    timeout = env.get("UV_HTTP_TIMEOUT") or _pip(pip, "timeout") or _pip(pip, "default-timeout")
    try:
        seconds = float(timeout.removesuffix("s") or _READ_TIMEOUT)
    except ValueError:
        raise BadInput(
            f"The timeout {timeout!r} in your pip or uv settings is not a number.",
            "Give it in seconds, such as UV_HTTP_TIMEOUT=60.",
        ) from None
    return NetworkSettings(
        certificates=tuple(dict.fromkeys(Path(path).expanduser() for path in bundles if path)),
        client_certificate=Path(client).expanduser() if client else None,
        proxy=_pip(pip, "proxy") or _table(conda, "proxy_servers").get("https"),
        insecure_hosts=tuple(host.rpartition("://")[2].rstrip("/") for host in insecure),
        timeout=seconds,
    )


def conda_channel() -> str:
    """The address of conda-forge, or of the user's mirror of it."""
    env, conda = os.environ, conda_options()
    if alias := env.get("CONDA_CHANNEL_ALIAS") or env.get("MAMBA_CHANNEL_ALIAS"):
        return _channel_under(alias)
    for key in ("mirrored_channels", "custom_multichannels"):
        if mirrors := _table(conda, key).get(CHANNEL):
            return as_url(mirrors[0]).rstrip("/")
    if root := _table(conda, "custom_channels").get(CHANNEL):
        return _channel_under(root)
    for channel in map(str, conda.get("channels") or ()):
        if "://" in channel and channel.rstrip("/").endswith(f"/{CHANNEL}"):
            return channel.rstrip("/")
    if alias := conda.get("channel_alias"):
        return _channel_under(alias)
    from rattler import Channel

    return Channel(CHANNEL).base_url.rstrip("/")


def _channel_under(root: str) -> str:
    return f"{as_url(root).rstrip('/')}/{CHANNEL}"


def _pypi() -> str:
    from pypi_simple import PYPI_SIMPLE_ENDPOINT

    return PYPI_SIMPLE_ENDPOINT


def _pip(options: dict[str, str], name: str) -> str:
    return os.environ.get("PIP_" + name.upper().replace("-", "_"), options.get(name, ""))


def _table(options: dict[str, Any], key: str) -> dict[str, Any]:
    value = options.get(key)
    return value if isinstance(value, dict) else {}


def _urls(locations: Iterable[str]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(as_url(location) for location in locations if location))


def _named(entry: str) -> str:
    """The address in uv's `name=address` form."""
    match = re.fullmatch(r"([\w.-]+)=(.+)", entry)
    return logged_in(match[2], match[1]) if match else entry


def logged_in(url: str, index_name: str) -> str:
    """Add the login that uv's variables hold for the index of that name."""
    prefix = "UV_INDEX_" + re.sub(r"\W", "_", index_name).upper()
    login = [os.environ.get(f"{prefix}_{part}", "") for part in ("USERNAME", "PASSWORD")]
    parts = urlsplit(url)
    if not any(login) or "@" in parts.netloc:
        return url
    quoted = ":".join(quote(part, safe="") for part in login)
    return parts._replace(netloc=f"{quoted}@{parts.netloc}").geturl()
