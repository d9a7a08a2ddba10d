"""`apt` on a base none of whose own sources answers."""

import hashlib
import io
import platform
import tarfile

import pytest
import trustme

from jaxbake.assemble.base.apt import install_packages
from jaxbake.assemble.base.choice import BaseImage
from jaxbake.assemble.dockerfile_engine import system_stage
from jaxbake.errors import BadInput, OutsideTrouble
from jaxbake.progress import Progress
from jaxbake.render.cell_files import cell_files
from jaxbake.runtime.docker.store import get_image
from support.apt_mirror import archive_files, serving
from support.images import derived_image, remove_image, run_in
from support.registry import free_port
from support.small_project import default_lock

pytestmark = pytest.mark.docker
PASSWORD = "apt-secret"
LOGIN = f"me:{PASSWORD}"


@pytest.fixture(scope="module")
def suite(bootstrap):
    return platform.freedesktop_os_release()["VERSION_CODENAME"]


@pytest.fixture(scope="module")
def base(docker_client, bootstrap, suite):
    script = f"""
        rm -f /etc/apt/sources.list /etc/apt/sources.list.d/*
        echo 'deb http://127.0.0.2:{free_port()}/ {suite} main' >/etc/apt/sources.list.d/dead.list
        echo 'Acquire::AllowInsecureRepositories "1"; APT::Get::AllowUnauthenticated "1";
              Acquire::Retries::Delay "false";' >/etc/apt/apt.conf.d/unsigned
    """
    with derived_image(docker_client, bootstrap, script=script) as image:
        docker_client.api.tag(image.id, f"apt-base-{image.id[-12:]}")  # or a child would take it
        yield image


@pytest.fixture(scope="module")
def archive(tmp_path_factory, suite):
    return archive_files(tmp_path_factory.mktemp("debs"), suite, ["made-up", "base-passwd"])


@pytest.fixture
def host_apt(tmp_path, monkeypatch):
    """Stands in for the host's /etc/apt."""
    folder = tmp_path / "apt"
    (folder / "apt.conf.d").mkdir(parents=True)
    (tmp_path / "apt.conf").write_text(f'Dir::Etc "{folder}";')
    monkeypatch.setenv("APT_CONFIG", str(tmp_path / "apt.conf"))
    for name in ("http_proxy", "https_proxy", "no_proxy", "jaxbake_apt_mirror"):
        monkeypatch.delenv(name, raising=False)
        monkeypatch.delenv(name.upper(), raising=False)
    return folder


@pytest.fixture
def authority(archive, host_apt, suite):
    """The host's mirror needs a login, and its certificate is of this CA."""
    authority = trustme.CA()
    with serving(archive, LOGIN, authority.issue_cert("127.0.0.1")) as port:
        (host_apt / "sources.list").write_text(f"deb https://127.0.0.1:{port}/ {suite} main\n")
        (host_apt / "auth.conf").write_text(
            f"machine 127.0.0.1:{port} login me password {PASSWORD}"
        )
        yield authority


@pytest.fixture
def trusted(authority, tmp_path, monkeypatch):
    authority.cert_pem.write_to_path(tmp_path / "ca.crt")
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "ca.crt"))
    return authority


def own_bytes(client, image_id, base):
    """The image's configuration, its history and the layers that it adds."""
    inherited = client.api.inspect_image(base.id)["RootFS"]["Layers"]
    with tarfile.open(fileobj=io.BytesIO(b"".join(client.api.get_image(image_id)))) as saved:
        contents = [saved.extractfile(member).read() for member in saved if member.isfile()]
    digests = {"sha256:" + hashlib.sha256(content).hexdigest(): content for content in contents}
    return b"".join(content for digest, content in digests.items() if digest not in inherited)


def test_the_hosts_mirror_login_and_ca_serve_and_leave_no_trace(
    docker_client, base, trusted, host_apt, tmp_path
):
    lock = default_lock().model_copy(update={"apt": ("made-up=0.1",)})
    files = {f"{lock.id}/{name}": text for name, text in cell_files(lock, tmp_path).items()}
    with system_stage(docker_client, lock, files, BaseImage(base, "base"), Progress()) as image_id:
        run = run_in(docker_client, get_image(docker_client, image_id), "cat /usr/share/made-up")
        added = own_bytes(docker_client, image_id, base)
    assert run.stdout == "installed\n"
    assert b"usr/share/made-up" in added
    mirror = (host_apt / "sources.list").read_text().split("/")[2]
    for private in (PASSWORD.encode(), mirror.encode(), trusted.cert_pem.bytes().splitlines()[2]):
        assert private not in added


@pytest.mark.parametrize("place", ["apt.conf", "environment"])
def test_the_hosts_proxy_is_taken(docker_client, base, archive, host_apt, monkeypatch, place):
    with serving(archive, LOGIN) as port:
        proxy = f"http://{LOGIN}@127.0.0.1:{port}"
        if place == "apt.conf":
            (host_apt / "apt.conf").write_text(f'Acquire::http::Proxy "{proxy}";')
        else:
            monkeypatch.setenv("HTTP_PROXY", proxy)
        image = get_image(docker_client, install_packages(docker_client, base.id, ["made-up"]))
    try:
        assert run_in(docker_client, image, "cat /usr/share/made-up").stdout == "installed\n"
        record = [docker_client.api.inspect_image(image.id), docker_client.api.history(image.id)]
        assert PASSWORD not in str(record)
    finally:
        remove_image(docker_client, image.id)


def test_what_the_mirror_lacks_is_bad_input(docker_client, base, trusted):
    with pytest.raises(BadInput) as raised:
        install_packages(docker_client, base.id, ["no-such", "made.up", "made-up=9"])
    assert "no-such, made.up, made-up=9" in raised.value.cause


def test_a_mirror_out_of_reach_is_not_blamed_on_the_package(docker_client, base, authority):
    with pytest.raises(OutsideTrouble, match=r"(?s)cannot reach.*[Cc]ertificate"):
        install_packages(docker_client, base.id, ["made-up"])


def test_a_named_mirror_is_taken_and_its_password_not_shown(
    docker_client, base, archive, host_apt, monkeypatch
):
    listed = {path: content for path, content in archive.items() if "/pool/" not in path}
    with serving(listed, LOGIN) as port:
        monkeypatch.setenv("JAXBAKE_APT_MIRROR", f"http://{LOGIN}@127.0.0.1:{port}")
        with pytest.raises(OutsideTrouble, match=r"made-up\.deb +404") as raised:
            install_packages(docker_client, base.id, ["made-up"])
    assert PASSWORD not in raised.value.cause


def test_a_base_without_apt_is_bad_input(docker_client, bootstrap, host_apt):
    with (
        derived_image(docker_client, bootstrap, script="rm /usr/bin/apt-get") as image,
        pytest.raises(BadInput, match="no apt-get"),
    ):
        install_packages(docker_client, image.id, ["made-up"])
