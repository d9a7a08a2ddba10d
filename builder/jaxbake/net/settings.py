"""CAs, proxy and timeout, from the user's pip, uv and conda settings. Variables beat files."""

import os
from dataclasses import dataclass
from pathlib import Path

from jaxbake.errors import BadInput
from jaxbake.net.config_files import (
    conda_options,
    pip_options,
    pip_value,
    subtable,
    uv_tables,
)
from jaxbake.places import expanded
from jaxbake.redaction import as_proxy, remember_address

_READ_TIMEOUT = 20.0


@dataclass(frozen=True)
class NetworkSettings:
    certificates: tuple[Path, ...]  # bundles or folders, trusted beside the system's
    client_certificate: Path | None
    proxy: str | None  # from pip or conda; HTTPS_PROXY and its kin are left to the client
    insecure_hosts: tuple[str, ...]
    timeout: float


def network_settings() -> NetworkSettings:
    env, pip, conda = os.environ, pip_options(), conda_options()
    variables = ("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE")
    bundles = [pip_value(pip, "cert"), *map(env.get, variables)]
    conda_bundle = str(env.get("CONDA_SSL_VERIFY") or conda.get("ssl_verify", ""))
    bundles.append(conda_bundle if "/" in conda_bundle else None)
    bundles += [path for path in env.get("SSL_CERT_DIR", "").split(":") if Path(path).is_dir()]
    client = env.get("SSL_CLIENT_CERT") or pip_value(pip, "client-cert")
    insecure = [*pip_value(pip, "trusted-host").split(), *env.get("UV_INSECURE_HOST", "").split()]
    for _, table in uv_tables():
        insecure += table.get("allow-insecure-host", [])
    timeout = (
        env.get("UV_HTTP_TIMEOUT") or pip_value(pip, "timeout") or pip_value(pip, "default-timeout")
    )
    try:
        seconds = float(timeout.removesuffix("s") or _READ_TIMEOUT)
    except ValueError:
        raise BadInput(
            f"The timeout {timeout!r} in your pip or uv settings is not a number.",
            "Give it in seconds, such as UV_HTTP_TIMEOUT=60.",
        ) from None
    proxy = pip_value(pip, "proxy") or subtable(conda, "proxy_servers").get("https")
    remember_address(as_proxy(str(proxy)))
    return NetworkSettings(
        certificates=tuple(dict.fromkeys(expanded(path) for path in bundles if path)),
        client_certificate=expanded(client) if client else None,
        proxy=proxy,
        insecure_hosts=tuple(host.rpartition("://")[2].rstrip("/") for host in insecure),
        timeout=seconds,
    )
