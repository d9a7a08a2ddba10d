"""Holding documents to the JSON schemas of the OCI image specification, from Debian's package."""

import hashlib
import json
from collections import Counter
from functools import cache

from jsonschema import Draft4Validator
from referencing import Registry
from referencing.jsonschema import DRAFT4

from support.debian import unpacked

INDEX = "application/vnd.oci.image.index.v1+json"
MANIFEST = "application/vnd.oci.image.manifest.v1+json"
CONFIG = "application/vnd.oci.image.config.v1+json"
LAYOUT = "application/vnd.oci.layout.header.v1+json"
_SCHEMAS = {
    INDEX: "image-index-schema.json",
    MANIFEST: "image-manifest-schema.json",
    CONFIG: "config-schema.json",
    LAYOUT: "image-layout-schema.json",
}


def validate(document, media_type):
    schema = _schema(_SCHEMAS[media_type]).contents
    formats = Draft4Validator.FORMAT_CHECKER
    assert "date-time" in formats.checkers  # it needs rfc3339-validator, and is silent without
    known = Registry(retrieve=_schema)
    Draft4Validator(schema, registry=known, format_checker=formats).validate(document)


def validate_repository(registry, name):
    """All that its tags lead to. Returns how many documents of each type that is."""

    def read(digest, media_type):
        kind = "manifests" if media_type in (INDEX, MANIFEST) else "blobs"
        return registry.get(f"{name}/{kind}/{digest}").raise_for_status().content

    found = {}
    for tag in registry.all_tags(name):
        served = registry.get(f"{name}/manifests/{tag}").raise_for_status()
        found |= _walk(served.content, served.headers["Content-Type"], read)
    return Counter(found.values())


def validate_layout(folder):
    """Returns how many documents of each type it holds."""

    def read(digest, _):
        return (folder / "blobs" / digest.replace(":", "/")).read_bytes()

    validate(json.loads((folder / "oci-layout").read_bytes()), LAYOUT)
    return Counter(_walk((folder / "index.json").read_bytes(), INDEX, read).values())


def _walk(content, media_type, read):
    """Digest -> type, or an artifact's own, of this document and of those that it names."""
    document = json.loads(content)
    validate(document, media_type)
    assert document.get("mediaType", media_type) == media_type
    found = {_digest(content): document.get("artifactType", media_type)}
    named = [*document.get("manifests", ()), *filter(None, [document.get("subject")])]
    for descriptor in [*named, *([document["config"]] if media_type == MANIFEST else [])]:
        child = read(descriptor["digest"], descriptor["mediaType"])
        assert (_digest(child), len(child)) == (descriptor["digest"], descriptor["size"])
        if child != b"{}":  # an artifact's configuration
            found |= _walk(child, descriptor["mediaType"], read)
    return found


def _digest(content):
    return "sha256:" + hashlib.sha256(content).hexdigest()


@cache
def _schema(address):
    """The schemas name each other by file, under addresses that serve nothing."""
    # Bookworm's is older than artifacts.
    root = unpacked("golang-github-opencontainers-image-spec-dev", suite="trixie")
    folder = root / "usr/share/gocode/src/github.com/opencontainers/image-spec/schema"
    return DRAFT4.create_resource(json.loads((folder / address.rpartition("/")[2]).read_bytes()))
