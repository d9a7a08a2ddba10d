"""Run as `python /opt/jaxbake/verify`, wherever the folder lies and whatever it is called."""

import importlib.util
import sys
from pathlib import Path


def _import_this_folder_as_verify() -> None:
    # Neither this folder nor its parent stays on the path: their names could hide real packages.
    folder = Path(__file__).resolve().parent
    sys.path[:] = [entry for entry in sys.path if Path(entry).resolve() != folder]
    spec = importlib.util.spec_from_file_location("verify", folder / "__init__.py")
    assert spec and spec.loader
    sys.modules["verify"] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(sys.modules["verify"])


if __name__ == "__main__":
    sys.dont_write_bytecode = True  # verifying must not change the image
    _import_this_folder_as_verify()
    if sys.argv[1:2] == ["--child"]:
        from verify.child import serve

        serve(sys.argv[2])
    else:
        from verify.cli import main

        sys.exit(main(sys.argv[1:]))
