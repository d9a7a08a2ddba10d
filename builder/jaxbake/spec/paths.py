"""Where things lie in an image. The scripts in images/ run alone, and have their own copies."""

PREFIX = "/opt/python"
PYTHON = f"{PREFIX}/bin/python"
VERIFIER = f"{PREFIX}/bin/jaxbake-verify"
TORCH_PREFIX = "/opt/torch"
DEVEL = "/opt/devel"
C_COMPILER = "/opt/cc"
CONDA = "/opt/conda"
OWN_FOLDER = "/opt/jaxbake"
OWN_CHECKS = f"{OWN_FOLDER}/checks.json"
APP = "/app"
SYSTEM_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"  # Docker's default
