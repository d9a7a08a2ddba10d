"""How the host reaches an apt mirror, as files for apt.sh."""

import os
import platform
import re
import shlex
import ssl
import subprocess
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from urllib.parse import urlsplit

from jaxbake.errors import BadInput
from jaxbake.limits import HOST_FILE, read_limited
from jaxbake.net.config_files import docker_config
from jaxbake.net.settings import network_settings
from jaxbake.text import as_text

FOLDER = "/jaxbake-apt"
MIRROR_VARIABLE = "JAXBAKE_APT_MIRROR"

_SUITE_ENDINGS = ("", "-updates", "-security")
_SETTINGS = f"""
Dir::Etc::sourcelist "{FOLDER}/sources.list"; Dir::Etc::netrc "{FOLDER}/auth.conf";
Dir::Etc::sourceparts "{FOLDER}/sources.list.d";
Dir::State::lists "{FOLDER}/lists"; Dir::Cache "{FOLDER}/cache";
Acquire::https::CaInfo "{FOLDER}/ca.crt"; Acquire::Languages "none";
Acquire::Retries "1"; Acquire::http::Timeout "20"; Acquire::https::Timeout "20";
APT::Cmd::Pattern-Only "true";
"""
_PROXY_KINDS = ("http", "https", "ftp", "no")
_PROXY_SETTING = re.compile(r'(?im)^Acquire::https?::Proxy(?:::\S+)? ".+";$')
_CA_SETTING = re.compile(r'(?im)^Acquire::https::(?:\S+::)?CaInfo "(.+)";$')


def apt_files() -> dict[str, bytes]:
    """File name in FOLDER -> content. They may hold passwords."""
    settings = _output("apt-config", "dump")
    mirrors = list(dict.fromkeys([*_named_mirrors(), *_host_mirrors()]))
    hosts = {urlsplit(address).hostname for address, _ in mirrors}
    files = {
        "apt.conf": "\n".join([_SETTINGS, *_PROXY_SETTING.findall(settings), ""]),
        "mirrors": "".join(f"{address} {ending}\n" for address, ending in mirrors),
        "proxies": "".join(f"export {n}={shlex.quote(v)}\n" for n, v in usual_proxies().items()),
        "ca.crt": _joined(_authorities(settings)),
        "auth.conf": "".join(f"{login}\n" for login in _logins() if _host_of(login) in hosts),
    }
    return {name: text.encode() for name, text in files.items()}


def trusted_authorities() -> bytes:
    return _joined(_authorities("")).encode()


def _named_mirrors() -> Iterator[tuple[str, str]]:
    for address in os.environ.get(MIRROR_VARIABLE, "").split():
        if not re.match(r"https?://[^/]", address):
            raise BadInput(
                f"{MIRROR_VARIABLE} holds {address!r}, which is no address.",
                "Give http:// or https:// addresses as in sources.list, with spaces between.",
            )
        yield from ((address.rstrip("/"), ending) for ending in _SUITE_ENDINGS)


def _host_mirrors() -> Iterator[tuple[str, str]]:
    """Those of the host's own release. One that the base's keys have not signed gives nothing."""
    try:
        release = platform.freedesktop_os_release()
    except OSError:
        return
    codename = release.get("UBUNTU_CODENAME") or release.get("VERSION_CODENAME", "")
    columns = "$(REPO_URI) $(RELEASE) $(COMPONENT)"
    listed = _output("apt-get", "indextargets", "--no-release-info", "--format", columns)
    for address, suite in re.findall(r"(?m)^(\S+) (\S+) main$", listed):
        if (ending := suite.removeprefix(codename)) in _SUITE_ENDINGS:
            yield from ((each.rstrip("/"), ending) for each in _addresses(address))


def _addresses(source: str) -> list[str]:
    if source.startswith("mirror+file:"):  # as cloud images have it
        source = _joined([Path(source.removeprefix("mirror+file:"))])
    return re.findall(r"(?m)^https?://\S+", source)


def usual_proxies() -> dict[str, str]:
    """The environment's, else pip's or conda's, else Docker's. apt reads lower-case names alone."""
    dockers = docker_config().get("proxies", {}).get("default", {})
    proxies = {f"{kind}_proxy": dockers.get(f"{kind}Proxy") for kind in _PROXY_KINDS}
    if proxy := network_settings().proxy:
        proxies |= {"http_proxy": proxy, "https_proxy": proxy}
    for name in ("http_proxy", "https_proxy", "no_proxy"):
        proxies[name] = os.environ.get(name) or os.environ.get(name.upper()) or proxies[name]
    return {name: str(value) for name, value in proxies.items() if value}


def _authorities(settings: str) -> Iterator[Path]:
    yield from map(Path, _CA_SETTING.findall(settings))
    yield Path(ssl.get_default_verify_paths().openssl_cafile)
    yield Path("/etc/ssl/certs/ca-certificates.crt")
    for path in network_settings().certificates:
        yield from sorted(path.glob("*.[0-9]")) if path.is_dir() else [path]


def _logins() -> list[str]:
    places = _output("apt-config", "shell", "F", "Dir::Etc::netrc/f", "D", "Dir::Etc::netrcparts/d")
    found = dict(word.split("=", 1) for word in shlex.split(places))
    files = [Path(found["F"])] if "F" in found else []
    files += sorted(Path(found["D"]).glob("*.conf")) if "D" in found else []
    return re.findall(r"(?s)\bmachine\s+\S.*?(?=\bmachine\s|\Z)", _joined(files))


def _host_of(login: str) -> str | None:
    return urlsplit("//" + login.split()[1].rpartition("://")[2]).hostname


def _joined(files: Iterable[Path]) -> str:
    texts = []
    for file in files:
        with suppress(OSError):  # absent, or for root alone
            texts.append(as_text(read_limited(file, HOST_FILE)) + "\n")
    return "".join(dict.fromkeys(texts))


def _output(*command: str) -> str:
    try:
        return subprocess.run(command, capture_output=True, text=True, check=False).stdout
    except OSError:
        return ""  # the host has no apt
