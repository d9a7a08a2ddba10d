import json
import re
from pathlib import Path

import pytest
import yaml
from jsonschema import Draft202012Validator

from jaxbake.matrix import matrix_schema

ROOT = Path(__file__).parents[3]
PAGE = (ROOT / "docs/matrix.md").read_text("utf-8")
VALIDATOR = Draft202012Validator(matrix_schema())


def test_the_committed_schema_is_current():
    Draft202012Validator.check_schema(matrix_schema())
    committed = json.loads((ROOT / "matrix.schema.json").read_text())
    assert committed == matrix_schema(), "Regenerate it with the command in docs/matrix.md."


@pytest.mark.parametrize(
    "text",
    [
        (ROOT / "matrix.yaml").read_text("utf-8"),
        *re.findall(r"```yaml\n(.*?)```", PAGE, re.DOTALL),
        "images: [{cuda: 12.8, torch: [no, 2.8], jax: [null, 0.6], flavor: Devel}]",
        "images: [{cuda: 12.8, driver: 535, gpus: A100}]",
        "images: [{cuda: [12.8], jax: , apt: git, packages: false, base: null, name: 2}]",
        "version: '1'\nx-a: 1\ndefaults:\nexclude:\nrunners:\nimages: [{cuda: cuda12.8}]",
    ],
    ids=lambda text: text[:20],
)
def test_the_schema_and_the_reader_both_accept(load, text):
    VALIDATOR.validate(yaml.safe_load(text))
    assert load(text).cells


@pytest.mark.parametrize(
    "text",
    [
        "version: 1",
        "version: 2\nimages: [{cuda: 12.8}]",
        "images: [{cuda: 12.8, pyton: 3.12}]",
        "images: [{cuda: 12.8, flavor: dev}]",
        "images: [{cuda: 12.8, torch: true}]",
        "images: [{cuda: 12.8, driver: [535]}]",
        "images: [{cuda: 12.8}]\nrunners: [{labels: [gpu]}]",
    ],
)
def test_the_schema_and_the_reader_both_refuse(refusal, text):
    assert not VALIDATOR.is_valid(yaml.safe_load(text))
    assert refusal(text)


def test_the_reference_page_names_every_key():
    schema = matrix_schema()
    keys = {key for model in (schema, *schema["$defs"].values()) for key in model["properties"]}
    assert {key for key in keys if f"`{key}`" not in PAGE} == set()
