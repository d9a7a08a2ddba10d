"""Runs at each start of an image's Python, as `_jaxbake`, by way of `jaxbake.pth`.

It only waits for a few imports. What it does then is in the modules beside it, which a program
that makes none of those imports never loads.
"""

import sys

TYPE_CHECKING = False  # importing `typing` would double the time of Python's start
if TYPE_CHECKING:
    from collections.abc import Sequence
    from importlib.machinery import ModuleSpec
    from types import ModuleType

# The module that is imported -> our module, and its function that is given the first.
_AFTER = {
    "jax._src.xla_bridge": ("gpu_or_error", "guard_backends"),
    "jax._src.lib.xla_bridge": ("gpu_or_error", "guard_backends"),  # its place in older releases
    "jax.lib.xla_bridge": ("gpu_or_error", "guard_backends"),
    "jax_plugins.xla_cuda12": ("gpu_or_error", "spare_the_driver"),
    "jax_plugins.xla_cuda13": ("gpu_or_error", "spare_the_driver"),
    "getpass": ("any_user", "name_the_user"),
    "jupyter_core.paths": ("any_user", "prepare_jupyter"),
}
_BEFORE = {"triton": ("torch_compile", "prepare_triton")}


def _call(module: str, function: str, *arguments: object) -> None:
    from importlib import import_module

    getattr(import_module(f"{__name__}.{module}"), function)(*arguments)


class _ImportWatcher:
    @staticmethod
    def find_spec(
        name: str, path: "Sequence[str] | None" = None, target: "ModuleType | None" = None
    ) -> "ModuleSpec | None":
        if name not in _BEFORE and name not in _AFTER:
            return None
        from importlib.machinery import PathFinder, SourceFileLoader

        spec = PathFinder.find_spec(name, path, target)
        if spec is None or not isinstance(spec.loader, SourceFileLoader):
            return None
        execute = spec.loader.exec_module  # this loader serves no other module

        def exec_module(module: "ModuleType") -> None:
            if name in _BEFORE:
                _call(*_BEFORE[name])
            execute(module)
            if name in _AFTER:
                _call(*_AFTER[name], module)

        spec.loader.exec_module = exec_module  # type: ignore[method-assign]
        return spec


sys.meta_path.insert(0, _ImportWatcher)
