from jaxbake.lock.model import Environment, Wheel
from jaxbake.render.constraints import constraints


def test_the_stack_is_pinned_less_torchs_companions_and_with_every_nvidia_package():
    pinned = ["jax", "torch", "numpy", "nvidia-cudnn-cu12", "nvidia-ml-py"]
    wheels = tuple(
        Wheel(name=name, version="1", file="a.whl", sha256="0" * 64, size=1)
        for name in [*pinned, "torchvision", "torchaudio", "flax"]
    )
    lines = constraints(Environment(wheels=wheels)).splitlines()
    assert [line for line in lines if "==" in line] == [f"{name}==1" for name in pinned]
    barred = [line for line in lines if "cudnn" in line and line.endswith("<0")]
    assert barred == ["nvidia-cudnn-cu11<0", "nvidia-cudnn-cu13<0"]
