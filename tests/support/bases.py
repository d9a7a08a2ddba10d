"""A base image of one test's own, which lets tests share a Docker daemon.

Every image and container made from the base inherits its unique label, so a test finds and
removes its own by that label. The base's top layer is unique too, so no other test or build has
the same image or the same chain of layers.
"""

from contextlib import contextmanager, suppress
from dataclasses import dataclass
from uuid import uuid4

import docker
from docker.errors import NotFound

from support.images import DockerImage, derived_image, remove_image

LABEL = "jaxbake-test"
# The forward-compatibility driver of an nvidia/cuda image, behind the same links.
CUDA_COMPAT = """
mkdir -p /usr/local/cuda-12.3/compat /etc/alternatives
ln -s /usr/local/cuda-12.3 /etc/alternatives/cuda
ln -s /etc/alternatives/cuda /usr/local/cuda
for library in libcuda libnvidia-ptxjitcompiler; do
    echo driver >/usr/local/cuda/compat/$library.so.545.23.08
    ln -s $library.so.545.23.08 /usr/local/cuda/compat/$library.so.1
done
"""
# Prints what is readable there, after the proof that the links still lead to the folder.
READ_CUDA_COMPAT = "cd /usr/local/cuda/compat && test -L /usr/local/cuda && pwd -P && cat *"


@dataclass(frozen=True)
class OwnBase:
    client: docker.DockerClient
    image: DockerImage
    name: str  # its tag, and the value of its label

    def images(self):
        """The ids of all images made from the base, with those of a build's steps."""
        return {image["Id"] for image in self._images()} - {self.image.id}

    def containers(self):
        return self.client.api.containers(all=True, filters={"label": f"{LABEL}={self.name}"})

    def contents(self):
        """Containers, images and tags: what a failed command must leave as it was."""
        images = {image["Id"]: sorted(image["RepoTags"] or ()) for image in self._images()}
        return {container["Id"] for container in self.containers()}, images

    def clear(self):
        for container in self.containers():
            with suppress(NotFound):
                self.client.api.remove_container(container["Id"], force=True, v=True)
        parents = {image["Id"]: image["ParentId"] for image in self._images()}
        while leaves := parents.keys() - parents.values():  # Docker keeps an image with a child
            for image_id in leaves:
                remove_image(self.client, image_id)
                del parents[image_id]

    def _images(self):
        return self.client.api.images(all=True, filters={"label": f"{LABEL}={self.name}"})


@contextmanager
def own_base(client, parent, script="true", changes=(), **contents):
    """Takes the arguments of `derived_image`. Nothing made from the base outlives the block."""
    name = f"{LABEL}-{uuid4().hex[:12]}"
    script = f"echo {name} >/etc/{LABEL}\n{script}"
    changes = [*changes, f"LABEL {LABEL}={name}"]
    with derived_image(client, parent, script=script, changes=changes, **contents) as image:
        client.api.tag(image.id, name)
        base = OwnBase(client, image, name)
        try:
            yield base
        finally:
            base.clear()
