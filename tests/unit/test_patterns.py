import random
import re

from jaxbake.patterns import possessive
from support.small_project import ROOT


def test_it_ends_where_a_greedy_group_does():
    pattern, dice = r'[^"{]|"(?!ab")(?:[^"\\]|\\.)*"', random.Random(0)
    for _ in range(2000):
        text = "".join(dice.choices('ab"{\\', k=8))
        assert re.match(possessive(pattern), text).end() == re.match(f"(?:{pattern})*", text).end()


def test_no_other_group_is_possessive_since_debian_12s_python_misreads_those():
    sources = (ROOT / "builder").rglob("*.py")
    found = [it.name for it in sources if re.search(r"\)([*+?]|\{[\d,]*})\+", it.read_text())]
    assert found == ["patterns.py"]
