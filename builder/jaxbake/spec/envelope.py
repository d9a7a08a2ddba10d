"""Which machines an image is for, and which GPUs count as one type."""

from collections.abc import Mapping

from jaxbake.compat import Gpu, find_gpu
from jaxbake.compat.model import Envelope
from jaxbake.compat.versions import below, numbers
from jaxbake.spec.settings import CAPABILITIES_LABEL, DRIVER_LABEL, GPUS_LABEL


def labelled_envelope(labels: Mapping[str, str]) -> Envelope:
    return Envelope(_items(labels, CAPABILITIES_LABEL), labels.get(DRIVER_LABEL, ""))


def named_gpus(labels: Mapping[str, str]) -> tuple[str, ...]:
    """The `gpus:` of the image's cell."""
    return _items(labels, GPUS_LABEL)


def outside(envelope: Envelope, gpu: Gpu | None, driver: str | None) -> str | None:
    """Why the image is not for this machine; None if it is, as far as the machine is known."""
    if gpu:
        own = numbers(gpu.compute_capability)
        # Code for 8.0 also runs on 8.7, which the list need not know.
        supported = map(numbers, envelope.compute_capabilities)
        if not any(each[:1] == own[:1] and each <= own for each in supported):
            return (
                f"{gpu.name} has compute capability {gpu.compute_capability}, and the image "
                f"supports {', '.join(envelope.compute_capabilities)}"
            )
    if driver and below(driver, envelope.driver):
        return f"the driver is {driver}, and the image needs {envelope.driver} or newer"
    return None


def gpu_type(name: str, compute_capability: str) -> Gpu:
    """An A100 is an A100, whatever its memory and socket. An unknown GPU keeps its own name."""
    known = find_gpu(name)
    if known and known.compute_capability == compute_capability and not is_architecture(known.name):
        return known
    return Gpu(name, compute_capability)


def is_architecture(name: str) -> bool:
    return name.startswith("sm_")


def is_a(gpu: Gpu, name: str) -> bool:
    """Whether the GPU is the one that a cell names: any GPU of an architecture is `sm_90`."""
    if is_architecture(name):
        return name == "sm_" + gpu.compute_capability.replace(".", "")
    return gpu.name == name


def _items(labels: Mapping[str, str], label: str) -> tuple[str, ...]:
    return tuple(filter(None, labels.get(label, "").split(",")))
