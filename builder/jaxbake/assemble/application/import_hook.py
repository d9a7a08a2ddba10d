"""Installed in an image with `source`: a module that Python finds nowhere is looked for in /app.

Started in a checkout, Python imports the project's package from there. That copy lacks what the
build has made, such as compiled modules and a version file, which this finds in the image's.
"""

from __future__ import annotations

import os
import sys
from importlib.machinery import ModuleSpec, PathFinder

APP = "/app"


class ApplicationFinder:
    @staticmethod
    def find_spec(name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        parents = name.split(".")[:-1]
        if parents and not os.path.isdir(f"{APP}/{parents[0]}"):
            return None
        roots = (APP, os.path.dirname(__file__)) if parents else (APP,)
        spec = PathFinder.find_spec(name, ["/".join([root, *parents]) for root in roots])
        if spec and spec.origin is None:  # a plain folder, whose path would follow sys.path
            spec.submodule_search_locations = list(spec.submodule_search_locations or ())
        return spec


if __name__ == "_jaxbake_application":
    sys.meta_path.append(ApplicationFinder)
