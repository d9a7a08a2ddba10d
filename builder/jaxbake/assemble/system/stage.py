"""The `system` stage: the base with `apt`, on which the `layers` engine writes the rest."""

import hashlib
import json
import re

from jaxbake.assemble.dockerfile_engine import build_system_stage
from jaxbake.assemble.inputs import BuildInputs
from jaxbake.cache.leases import exclusive
from jaxbake.errors import OutsideTrouble
from jaxbake.oci.blobs import find_config, find_layer, store_config
from jaxbake.oci.image import Image, Layer, shared_layers
from jaxbake.places import cache_dir
from jaxbake.progress import Progress
from jaxbake.runtime.model import Runtime

_RECIPE = "no GPU"  # a stage that was cached without this may hold a driver's files


def system_image(runtime: Runtime, inputs: BuildInputs, progress: Progress) -> Image:
    """Its steps are run once and cached, so that cells with the same `apt` share layers."""
    base, steps = inputs.base.image, inputs.system_steps
    if not steps and not base.config.get("OnBuild"):
        return base
    reads_context = any(re.match(r"(?i)(COPY|ADD) ", step) for step in steps or ())
    decisive = [base.fingerprint, steps, sorted(inputs.files.items()) if reads_context else None]
    key = hashlib.sha256(repr([_RECIPE, decisive]).encode()).hexdigest()
    with exclusive(key):
        if system := _cached(key, base):
            return system
        built = build_system_stage(runtime, inputs, progress)
        store_config(built.config_file(progress), key)
        for layer in reversed(built.layers[shared_layers(built.diff_ids, base.diff_ids) :]):
            layer.fetch(progress)
        if system := _cached(key, base):
            return system
    raise OutsideTrouble(
        f"The system stage was built, but did not stay whole in {cache_dir()}.",
        "Check that disk, and that nothing else deletes from the cache. Then try again.",
    )


def _cached(key: str, base: Image) -> Image | None:
    if (blob := find_config(key)) is None:
        return None
    document = json.loads(blob.path.read_bytes())
    diff_ids = document["rootfs"]["diff_ids"]
    shared = shared_layers(diff_ids, base.diff_ids)
    added = [Layer.cached(layer) for each in diff_ids[shared:] if (layer := find_layer(each))]
    image = Image(base.platform, document["config"], (*base.layers[:shared], *added))
    return image if image.diff_ids == diff_ids else None
