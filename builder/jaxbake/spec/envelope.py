"""The envelope and GPUs in an image's labels, and how a reported GPU is matched to them."""

from collections.abc import Mapping

from jaxbake.compat import Gpu, architecture_gpu, find_gpu
from jaxbake.compat.model import Envelope
from jaxbake.spec.labels import CAPABILITIES_LABEL, DRIVER_LABEL, GPUS_LABEL


def labelled_envelope(labels: Mapping[str, str]) -> Envelope:
    return Envelope(_items(labels, CAPABILITIES_LABEL), labels.get(DRIVER_LABEL, ""))


def named_gpus(labels: Mapping[str, str]) -> tuple[str, ...]:
    """The `gpus:` of the image's cell."""
    return _items(labels, GPUS_LABEL)


def gpu_type(name: str, compute_capability: str) -> Gpu:
    """The model without its memory size and socket, such as A100. An unknown name is kept."""
    known = find_gpu(name)
    if known and known.compute_capability == compute_capability and not is_architecture(known.name):
        return known
    return Gpu(name, compute_capability)


def is_architecture(name: str) -> bool:
    return name.startswith("sm_")


def is_a(gpu: Gpu, name: str) -> bool:
    """Whether `name`, from a cell's `gpus:`, is this GPU's model or its architecture (`sm_90`)."""
    if is_architecture(name):
        return name == architecture_gpu(gpu.compute_capability).name
    return gpu.name == name


def _items(labels: Mapping[str, str], label: str) -> tuple[str, ...]:
    return tuple(filter(None, labels.get(label, "").split(",")))
