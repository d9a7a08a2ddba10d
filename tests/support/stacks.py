"""Stacks in one line: `stack("jax==0.6.2 plugin12==0.6.2 cudnn12==9.8", gpu="V100")`."""

import re

from jaxbake.compat import COMPONENTS, Stack, apply_pins, find_gpu, judge, wheel_name


def stack(listing="", gpu="", **known) -> Stack:
    packages = dict(word.split("==") for word in listing.split())
    gpus = tuple(find_gpu(name) for name in gpu.split(",") if name)
    return Stack({_full_name(name): v for name, v in packages.items()}, gpus=gpus, **known)


def errors(subject: Stack) -> list[str]:
    return [finding.rule for finding in judge(subject) if finding.severity == "error"]


def mended(subject: Stack) -> Stack:
    """After every fix, each applied in turn."""
    for finding in judge(subject):
        subject = apply_pins(subject, dict(finding.pins))
    return subject


def _full_name(name: str) -> str:
    short, major = re.fullmatch(r"(.*?)(\d\d)?", name).groups()
    if major and short in ("plugin", "pjrt"):
        return f"jax-cuda{major}-{short}"
    return wheel_name(short, int(major)) if major and short in COMPONENTS else name
