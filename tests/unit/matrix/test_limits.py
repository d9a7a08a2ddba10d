"""Files that would be huge once expanded. None of these would finish if it were expanded."""

import pytest

ENTRY = "images: [{cuda: 12.8}]\n"


def versions(count):
    return "[" + ", ".join(f"1.{minor}" for minor in range(count)) + "]"


def test_a_megabyte_is_the_most(load, refusal):
    assert load(ENTRY.ljust(1_000_000, "#")).cells
    assert "1 MB" in refusal(ENTRY.ljust(1_000_001, "#"))


def test_twenty_levels_are_the_most(load, refusal):
    assert load(f"{ENTRY}x-a: {'[' * 19}{']' * 19}").cells
    assert "line 2: the nesting is over" in refusal(f"{ENTRY}x-a: {'[' * 20}{']' * 20}")


@pytest.mark.parametrize("opener", ["[", "{a: ", "- ", "? "])
def test_endless_nesting(refusal, opener):
    assert "20 levels" in refusal(opener * 200_000)


def test_levels_reached_through_aliases(refusal):
    chain = "".join(f"x-{n}: &a{n} [*a{n - 1}]\n" for n in range(1, 30))
    assert "20 levels" in refusal(f"x-0: &a0 []\n{chain}{ENTRY}")


def test_a_long_chain_of_merges_is_not_deep(load):
    chain = "".join(f"  - &a{n} {{<<: *a{n - 1}, name: n{n}}}\n" for n in range(1, 40))
    assert len(load(f"images:\n  - &a0 {{cuda: 12.8}}\n{chain}").cells) == 40


@pytest.mark.parametrize("shape", ["[{}]", "{{<<: [{}]}}"], ids=["aliases", "merge keys"])
def test_a_bomb(refusal, shape):
    steps = "".join(
        f"x-{n}: &a{n} " + shape.format(", ".join([f"*a{n - 1}"] * 9)) + "\n" for n in range(1, 15)
    )
    assert "with aliases expanded" in refusal(f"x-0: &a0 {{jax: auto}}\n{steps}{ENTRY}")


def test_a_long_text_cannot_be_multiplied_as_a_key(refusal):
    uses = "{*a : 1}, " * 40_000
    assert "a key must be a word" in refusal(f"x-a: &a {'A' * 500_000}\nx-b: [{uses}]")


def test_five_thousand_cells_are_the_most(load, refusal):
    full = f"images:\n  - {{cuda: {versions(50)}, jax: {versions(100)}}}\n"
    assert len(load(full).cells) == 5000
    assert "line 3: this entry brings the matrix to 5,001" in refusal(full + "  - {cuda: 12.8}")


@pytest.mark.parametrize(
    "rest",
    [
        "images: [{cuda: *v, cudnn: *v, jax: *v, python: *v, torch: *v}]",
        "defaults: {jax: *v}\nimages: [{cuda: *v}]",
        "defaults: {jax: *v, torch: *v}\nimages: [{cuda: 12.8, jax: auto, torch: none}]",
        "x-e: &e {cuda: *v}\nimages: [*e, *e, *e, *e, *e, *e]",
    ],
)
def test_cells_are_counted_before_they_are_made(refusal, rest):
    assert "over the limit of 5,000" in refusal(f"x-v: &v {versions(1000)}\n{rest}")


def test_thousands_of_excludes_over_thousands_of_cells(load):
    excludes = "".join(
        f"  - {{cuda: 1.{cuda}, jax: 1.{jax}}}\n" for cuda in range(50) for jax in range(1, 100)
    )
    matrix = load(f"images: [{{cuda: {versions(50)}, jax: {versions(100)}}}]\nexclude:\n{excludes}")
    assert [cell.id for cell in matrix.cells] == [f"cuda1.{minor}-jax1.0" for minor in range(50)]


def test_an_endless_list_of_gpus(refusal):
    assert "500 names" in refusal(f"images: [{{cuda: 12.8, gpus: [{'T4, ' * 501}]}}]")
