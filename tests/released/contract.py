"""The released interface, and checks against it that any test may call."""

import json
from pathlib import Path

V1 = Path(__file__).with_name("v1")
ROOT = Path(__file__).parents[2]
INTERFACE = json.loads(Path(__file__).with_name("interface.json").read_text())


def missing(released, current, path=""):
    """What `current` has dropped or changed. It may add keys, and items to a list of names."""
    if isinstance(released, dict) and isinstance(current, dict):
        return [
            fault
            for key, value in released.items()
            for fault in (
                missing(value, current[key], f"{path}/{key}")
                if key in current
                else [f"{path}/{key} is gone"]
            )
        ]
    if isinstance(released, list) and isinstance(current, list):
        if all(isinstance(item, str) for item in released):
            return [f"{path} lacks {item}" for item in released if item not in current]
        if len(released) == len(current):
            return missing(dict(enumerate(released)), dict(enumerate(current)), path)
    return [] if released == current else [f"{path} was {released!r}, and is {current!r}"]


def fields_of(document, path=""):
    """The path of every field, such as `cells[].envelope.driver`."""
    if isinstance(document, list):
        return {field for item in document for field in fields_of(item, f"{path}[]")}
    if not isinstance(document, dict):
        return set()
    inner = {f"{path}.{key}".removeprefix("."): value for key, value in document.items()}
    return set(inner).union(*(fields_of(value, name) for name, value in inner.items()))


def assert_fields(output, document):
    """`output` is a key of the interface's `json`, such as "build"."""
    gone = set(INTERFACE["json"][output]) - fields_of(document)
    assert not gone, f"the JSON of {output} lacks {sorted(gone)}"


def assert_labels(labels):
    """For the labels of an image that `jaxbake build` made."""
    released = INTERFACE["labels"]
    gone = {*released["from_lock"], *released["from_build"]} - set(labels)
    assert not gone, f"the image lacks the labels {sorted(gone)}"
