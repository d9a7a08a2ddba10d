"""The pushed image that a user names."""

from jaxbake.errors import BadInput
from jaxbake.oci.registry.image import RemoteImage, image_of
from jaxbake.oci.registry.repository import Repository
from jaxbake.spec.labels import CELL_LABEL


def get_remote(repository: Repository, reference: str) -> RemoteImage:
    """The image that a user named, which must come from jaxbake or from one of its images."""
    name = repository.full_name + ("@" if ":" in reference else ":") + reference
    manifest = repository.manifest(reference)
    if manifest is None:
        raise BadInput(
            f"The registry has no {name}.", "Check the name, or `jaxbake push` the image first."
        )
    image = image_of(repository, manifest)
    if image is None or CELL_LABEL not in image.labels:
        raise BadInput(
            f"{name} was not built by jaxbake, nor from such an image.",
            "Name one that `jaxbake push` printed, or a child of one, for one platform alone.",
        )
    return image
