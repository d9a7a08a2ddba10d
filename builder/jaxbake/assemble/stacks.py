"""Stacks that were assembled before, so that an application's edit goes straight on top of one."""

import json
from collections.abc import Sequence
from dataclasses import replace

from jaxbake.oci.blobs import find_config, find_layer, store_config
from jaxbake.oci.image import Image, Layer, shared_layers
from jaxbake.progress import Progress


def remember_stack(key: str, stack: Image) -> None:
    store_config(stack.append(()).config_file(Progress()), key)


def known_stack(key: str, holders: Sequence[Image]) -> Image | None:
    """Each layer comes from the first of `holders` that starts as the stack does, or the cache."""
    if (blob := find_config(key)) is None:
        return None
    document = json.loads(blob.path.read_bytes())
    diff_ids = document["rootfs"]["diff_ids"]
    layers: list[Layer] = []
    for holder in holders:
        layers += holder.layers[len(layers) : shared_layers(diff_ids, holder.diff_ids)]
    layers += [Layer.cached(it) for each in diff_ids[len(layers) :] if (it := find_layer(each))]
    if len(layers) < len(diff_ids):
        return None
    titles = (step["created_by"].removeprefix("jaxbake: ") for step in document["history"])
    titled = (replace(layer, title=title) for layer, title in zip(layers, titles, strict=True))
    return Image(f"{document['os']}/{document['architecture']}", document["config"], tuple(titled))
