"""An environment written out as each tool would print it."""

import json

from jaxbake.doctor import diagnose, read_paste
from support.small_project import ROOT

REPORTS = json.loads((ROOT / "tests/unit/compat/reports.json").read_text())["cases"]
# What every whole listing holds besides.
BYSTANDERS = {"absl-py": "2.1.0", "ml-dtypes": "0.5.0", "opt-einsum": "3.3.0", "pip": "24.0"}


def examine(text, python=None):
    return diagnose(read_paste(text.encode() if isinstance(text, str) else text, "paste", python))


def errors(diagnosis):
    return [finding for finding in diagnosis.findings if finding.severity == "error"]


def rules(diagnosis):
    return [finding.rule for finding in errors(diagnosis)]


def _lines(template, packages):
    return "".join(template.format(*row) + "\n" for row in sorted(packages.items()))


def pip_list(packages):
    header = f"{'Package':<26} Version\n{'-' * 26} {'-' * 10}\n"
    return header + _lines("{:<26} {}", packages)


def pip_freeze(packages):
    return _lines("{}=={}", {n.replace("ml-", "ml_"): v for n, v in packages.items()})


def uv_pip_list(packages):
    return "Using environment at: .venv\n" + pip_list(packages)


def conda_list(packages):
    header = "# packages in environment at /opt/envs/x:\n#\n# Name  Version  Build  Channel\n"
    return header + _lines("{:<25} {:<24} pypi_0    pypi", packages)


def conda_export(packages):
    return "# platform: linux-64\n" + _lines("{}={}=pypi_0", packages)


def environment_yml(packages):
    head = "name: x\nchannels:\n  - conda-forge\ndependencies:\n  - zlib=1.3.1=h4_0\n  - pip:\n"
    return head + _lines("      - {}=={}", packages) + "prefix: /opt/envs/x\n"


def pip_log(packages):
    return "Successfully installed " + _lines("{}-{}", packages).replace("\n", " ") + "\n"


def uv_log(packages):
    return f"Installed {len(packages)} packages in 81ms\n" + _lines(" + {}=={}", packages)


def requirements(packages):
    row = "{}=={} ; sys_platform == 'linux' \\\n    --hash=sha256:" + "0" * 64 + "\n    # via x"
    return "# Written by pip-compile\n--no-binary x\n\n" + _lines(row, packages)


def pip_json(packages):
    return json.dumps([{"name": name, "version": version} for name, version in packages.items()])


def pip_show(packages):
    return _lines("Name: {}\nVersion: {}\nSummary: A package.\nRequires: \n---", packages)


def uv_lock(packages):
    row = '[[package]]\nname = "{}"\nversion = "{}"\nsource = {{ registry = "x" }}\nwheels = [\n'
    row += '    {{ url = "https://example.org/x.whl", hash = "sha256:00" }},\n]\n'
    project = '[[package]]\nname = "app"\nversion = "0.1.0"\ndependencies = [\n'
    project += _lines('    {{ name = "{}" }},', packages) + "]\n\n"
    return 'version = 1\nrequires-python = ">=3.9"\n\n' + project + _lines(row, packages)


def poetry_lock(packages):
    row = '[[package]]\nname = "{}"\nversion = "{}"\ndescription = "A package"\noptional = false\n'
    row += (
        'python-versions = ">=3.9"\nfiles = [\n    {{file = "x.whl", hash = "sha256:00"}},\n]\n\n'
    )
    row += (
        '[package.dependencies]\nnumpy = ">=1.22"\n\n[package.extras]\ncpu = ["jaxlib (==0.1.0)"]\n'
    )
    return _lines(row, packages) + '[metadata]\nlock-version = "2.0"\npython-versions = "^3.10"\n'


def collect_env(packages):
    return "Versions of relevant libraries:\n" + _lines("[pip3] {}=={}", packages)


LAYOUTS = [
    *(pip_list, pip_freeze, uv_pip_list, conda_list, conda_export, environment_yml, pip_log),
    *(uv_log, requirements, pip_json, uv_lock, poetry_lock, collect_env),
]


def smi_table(gpu, driver, count=1):
    """As narrow as the older tables, which cut long names."""
    name = gpu if len(gpu) <= 28 else gpu[:25] + "..."
    rule = "+" + "-" * 77 + "+\n"
    rows = "".join(
        f"|   {index}  {name:<28} Off  | 00000000:0{index}:00.0 Off |                    0 |\n"
        "| N/A   33C    P0    24W / 250W |      0MiB / 16160MiB |      0%      Default |\n"
        for index in range(count)
    )
    return (
        f"Tue Mar  4 09:15:02 2025\n{rule}"
        f"| NVIDIA-SMI {driver}    Driver Version: {driver}    CUDA Version: 12.2     |\n"
        "| GPU  Name        Persistence-M| Bus-Id        Disp.A | Volatile Uncorr. ECC |\n"
        f"{rows}{rule}| Processes:                                                    |\n"
        f"|    0   N/A  N/A      1207      G   /usr/lib/xorg/Xorg                  4MiB |\n{rule}"
    )


def machine_of(case):
    text = f"$ python --version\nPython {case['python']}.4\n" if "python" in case else ""
    if "gpu" in case and "driver" in case:
        text += "$ nvidia-smi\n" + smi_table(case["gpu"], case["driver"])
    elif "gpu" in case:
        text += f"$ nvidia-smi -L\nGPU 0: {case['gpu']} (UUID: GPU-0a1b)\n"
    elif "driver" in case:
        text += f"driver_version\n{case['driver']}\n"
    return text + "".join(f"{name}={value}\n" for name, value in case.get("env", {}).items())


def written(case, layout):
    packages = (BYSTANDERS if case["complete"] else {}) | case["packages"]
    return layout(packages) + "\n" + machine_of(case)


def working(jax="0.6.2", **changes):
    """A whole listing that works; `changes` names packages with underscores, and None removes."""
    [case] = [case for case in REPORTS if case["id"] == "mujoco-playground-lock"]
    packages = BYSTANDERS | case["packages"] | {"torch": None}
    packages |= {name: jax for name in packages if name.startswith("jax")}
    packages |= {name.replace("_", "-"): version for name, version in changes.items()}
    return {name: version for name, version in packages.items() if version}
