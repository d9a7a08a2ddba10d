import ast
from collections import defaultdict

from support.small_project import ROOT


def test_no_two_public_classes_share_a_name():
    homes = defaultdict(list)
    for path in (ROOT / "builder").rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.ClassDef) and not node.name.startswith("_"):
                homes[node.name].append(str(path.relative_to(ROOT)))
    assert homes["Lock"] == ["builder/jaxbake/lock/model.py"]
    assert {name: paths for name, paths in homes.items() if len(paths) > 1} == {}
