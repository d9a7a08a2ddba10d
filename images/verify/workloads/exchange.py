"""JAX and torch hand each other arrays without leaving the device."""

from __future__ import annotations

from typing import Any

import jax
import jax.dlpack
import torch
import torch.utils.dlpack

from verify.versions import numbers
from verify.workloads import on_jax, on_torch, reference

# Before 0.4.16 JAX speaks only in capsules. Until this release its plugin cannot wait for the
# stream that torch names when it asks for an array.
_TAKES_TENSORS_FROM = (0, 4, 27)


def dlpack(jax_device: Any, torch_device: Any) -> None:
    values = reference.normal(18, 64, 32)
    want = reference.wide(values)
    old = numbers(jax.__version__) < _TAKES_TENSORS_FROM

    array = (jax.device_put(values, jax_device) * 2).block_until_ready()
    tensor = torch.utils.dlpack.from_dlpack(jax.dlpack.to_dlpack(array) if old else array) + 1
    got = on_torch.fetched(tensor, torch_device)  # also waits for torch's stream
    reference.expect("JAX's array in torch", got, want * 2 + 1, reference.FULL)

    back = jax.dlpack.from_dlpack(torch.utils.dlpack.to_dlpack(tensor) if old else tensor)
    got = on_jax.fetched(back * 3, jax_device)
    reference.expect("torch's tensor in JAX", got, want * 6 + 3, reference.FULL)
