"""Making and running images in tests, with nothing left behind."""

import io
import tarfile
from contextlib import contextmanager, suppress

from docker.errors import NotFound

from jaxbake.runtime.docker.daemon import finish, scratch_container
from jaxbake.runtime.docker.store import get_image


def run_in(client, image, script, **options):
    with scratch_container(client, image.id, ["/bin/sh", "-c", script], **options) as container:
        return finish(container, seconds=300)


def remove_image(client, image_id):
    with suppress(NotFound):
        client.api.remove_image(image_id, force=True)


@contextmanager
def derived_image(client, parent, files=None, script="true", changes=()):
    """A child of `parent` with these files added and this script run."""
    archive = io.BytesIO()
    with tarfile.open(fileobj=archive, mode="w") as tar:
        for path, content in (files or {}).items():
            member = tarfile.TarInfo(path.lstrip("/"))
            member.size, member.mode = len(content), 0o755
            tar.addfile(member, io.BytesIO(content))
    with scratch_container(client, parent.id, ["/bin/sh", "-ec", script]) as container:
        container.put_archive("/", archive.getvalue())
        outcome = finish(container, seconds=300)
        assert outcome.status == 0, outcome
        image_id = container.commit(changes=list(changes), conf={"Entrypoint": []}).id
    try:
        yield get_image(client, image_id)
    finally:
        remove_image(client, image_id)


def daemon_contents(client):
    """What a failed command must leave as it was."""
    containers = client.api.containers(all=True, filters={"name": "^jaxbake-"})
    tags = {tag for image in client.api.images() for tag in image["RepoTags"] or ()}
    return {container["Id"] for container in containers}, tags - {"<none>:<none>"}
