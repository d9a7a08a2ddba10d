"""JAX and torch hand each other arrays without leaving the device."""

from __future__ import annotations

from typing import Any

import jax
import jax.dlpack
import torch
import torch.utils.dlpack

from verify.versions import numbers
from verify.workloads import on_jax, on_torch, reference

_TAKES_TENSORS_FROM = (0, 4, 16)  # earlier releases speak only in capsules
# Earlier plugins cannot wait for the stream that torch names, so they hand out capsules. They
# take none, though.
_GIVES_ARRAYS_FROM = (0, 4, 27)


def dlpack(jax_device: Any, torch_device: Any) -> None:
    values = reference.normal(18, 64, 32)
    want = reference.wide(values)
    release = numbers(jax.__version__)

    array = (jax.device_put(values, jax_device) * 2).block_until_ready()
    given = array if release >= _GIVES_ARRAYS_FROM else jax.dlpack.to_dlpack(array)
    tensor = torch.utils.dlpack.from_dlpack(given) + 1
    got = on_torch.fetched(tensor, torch_device)  # also waits for torch's stream
    reference.expect("JAX's array in torch", got, want * 2 + 1, reference.FULL)

    given = tensor if release >= _TAKES_TENSORS_FROM else torch.utils.dlpack.to_dlpack(tensor)
    back = jax.dlpack.from_dlpack(given)
    got = on_jax.fetched(back * 3, jax_device)
    reference.expect("torch's tensor in JAX", got, want * 6 + 3, reference.FULL)
