"""Made-up sources: archives, git repositories, and a build backend that needs nothing else."""

import io
import subprocess
import tarfile

from support.wheels import make_wheel

# It builds `module.py` of the source, after running the source's `steps.py`.
BACKEND = """
import base64, hashlib, os, pathlib, re, runpy, zipfile

def prepare_metadata_for_build_wheel(folder, config_settings=None):
    pathlib.Path(folder, info()).mkdir()
    pathlib.Path(folder, info(), "METADATA").write_bytes(metadata())
    return info()

def metadata():
    return pathlib.Path("PKG-INFO").read_bytes()

def info():
    return "-".join(re.findall(r"(?m)^(?:Name|Version): (.+)", metadata().decode())) + ".dist-info"

def build_wheel(folder, config_settings=None, metadata_directory=None):
    files = runpy.run_path("steps.py")["FILES"]
    files[info() + "/METADATA"] = metadata()
    files[info() + "/WHEEL"] = b"Wheel-Version: 1.0\\nRoot-Is-Purelib: true\\nTag: py3-none-any\\n"
    def row(name, data):
        digest = base64.urlsafe_b64encode(hashlib.sha256(data).digest()).decode().rstrip("=")
        return f"{name},sha256={digest},{len(data)}\\n"
    record = "".join(row(*each) for each in files.items()) + info() + "/RECORD,,\\n"
    name = info().replace(".dist-info", "-py3-none-any.whl")
    with zipfile.ZipFile(os.path.join(folder, name), "w") as wheel:
        for path, data in {**files, info() + "/RECORD": record}.items():
            wheel.writestr(zipfile.ZipInfo(path), data)
    return name
"""


def add_backend(folder, version="1.0"):
    return make_wheel(folder, "backend", version, files={"backend.py": BACKEND})


def source_files(name, version, requires=(), tools=("backend",), steps="FILES = {}"):
    metadata = ["Metadata-Version: 2.1", f"Name: {name}", f"Version: {version}"]
    return {
        "PKG-INFO": "\n".join([*metadata, *(f"Requires-Dist: {r}" for r in requires), ""]),
        "pyproject.toml": f"[build-system]\nrequires = {list(tools)}\nbuild-backend = 'backend'\n",
        "steps.py": steps,
    }


def make_sdist(folder, name, version, files=None, **options):
    path = folder / f"{name}-{version}.tar.gz"
    with tarfile.open(path, "w:gz") as archive:
        for inner, text in (files or source_files(name, version, **options)).items():
            member = tarfile.TarInfo(f"{name}-{version}/{inner}")
            member.size = len(text.encode())
            archive.addfile(member, io.BytesIO(text.encode()))
    return path


def commit(repository, files):
    """Add a commit to the repository, which is made if need be, and return its hash."""
    for name, text in files.items():
        (repository / name).parent.mkdir(parents=True, exist_ok=True)
        (repository / name).write_text(text)
    git = ["git", "-C", repository, "-c", "user.name=test", "-c", "user.email=test@example.org"]
    for step in (["init", "-q"], ["add", "."], ["commit", "-q", "--no-gpg-sign", "-m", "More"]):
        subprocess.run([*git, *step], check=True)
    return subprocess.check_output([*git, "rev-parse", "HEAD"], text=True).strip()
