"""What counts as installed, and when a listing proves a package absent."""

import pytest

from support.pastes import (
    LAYOUTS,
    conda_list,
    errors,
    examine,
    pip_freeze,
    pip_list,
    pip_log,
    pip_show,
    rules,
    smi_table,
    working,
)

CPU_ONLY = {n: v for n, v in working().items() if not n.startswith(("nvidia", "jax-cuda"))}
OLD_CUDNN = working(nvidia_cudnn_cu12="9.5.1.17")
A100 = smi_table("NVIDIA A100-SXM4-40GB", "550.54.15")


@pytest.mark.parametrize("layout", LAYOUTS, ids=lambda layout: layout.__name__)
def test_only_a_whole_listing_proves_the_plugin_absent(layout):
    is_partial = layout.__name__ in ("pip_log", "uv_log", "collect_env")
    assert rules(examine(layout(CPU_ONLY))) == ([] if is_partial else ["cpu-only"])
    assert examine(layout(working())).verdict == "ok"


@pytest.mark.parametrize(
    "text",
    [
        "$ pip list | grep jax\njax 0.6.2\njaxlib 0.6.2\n" + A100,
        "jax      0.6.2\njaxlib   0.6.2\n" + A100,
        "PS C:\\> pip list | findstr -v nvidia\n" + pip_list(CPU_ONLY),
        "$ pip freeze | head -40\n" + pip_freeze(CPU_ONLY),
        "$ pip list --user\n" + pip_list(CPU_ONLY),
        pip_list(CPU_ONLY).replace("jaxlib", "...\njaxlib"),
        "jax:    0.6.2\njaxlib: 0.6.2\nnumpy:  2.2.0\npython: 3.12.3\n" + A100,
        "$ pip list | grep jax\njax 0.6.2\njax-cuda12-plugin 0.6.2\njaxlib 0.6.2\n" + A100,
        "jax[cuda12]>=0.4.30\nnumpy<3\nscipy\n",
        "jaxlib @ file:///home/conda/feedstock_root/jaxlib_1/work\n"
        + pip_freeze({n: v for n, v in CPU_ONLY.items() if n != "jaxlib"}),
        "dependencies:\n- jax=0.4.26\n- jaxlib=0.4.26=*cuda*\n"
        "- numpy=1.26\n- scipy=1.12\n- ml_dtypes=0.3",
        "jax==0.6.2\nnumpy==2.2.0\nscipy==1.15.0\nopt-einsum==3.4.0",
        A100,
        "It does not work.",
        "",
    ],
)
def test_thin_input_is_unknown_and_names_the_command_that_settles_it(text):
    diagnosis = examine(text)
    assert diagnosis.verdict == "unknown"
    assert "pip list" in diagnosis.findings[0].fix


def test_a_filter_applies_to_its_own_listing_alone():
    text = "$ pip list | grep cudnn\n$ pip list\n" + pip_list(CPU_ONLY)
    assert rules(examine(text)) == ["cpu-only"]


def test_the_systems_libraries_leave_a_whole_listing_open():
    diagnosis = examine(pip_list({n: v for n, v in working().items() if "nvidia" not in n}))
    assert diagnosis.verdict == "unknown"
    assert diagnosis.findings[0].fix.startswith("jaxbake doctor")


def test_a_gpu_among_the_devices_settles_it():
    info = "jax: 0.5.0\njaxlib: 0.5.0\nnumpy: 2.2.2\ndevice info: NVIDIA A40-2, 2 local devices"
    diagnosis = examine(info)
    assert diagnosis.verdict == "ok"
    assert [gpu.name for gpu in diagnosis.stack.gpus] == ["A40", "A40"]
    assert examine(pip_list(CPU_ONLY) + ">>> jax.devices()\n[CudaDevice(id=0)]").verdict == "ok"


@pytest.mark.parametrize("between", ["", "\n", "After the fix:\n", "```\n```\n", "$ pip freeze\n"])
@pytest.mark.parametrize("layout", [pip_list, pip_freeze, conda_list])
def test_of_two_listings_the_later_counts(layout, between):
    stray = OLD_CUDNN | {"nvidia-cudnn-cu13": "9.12.0.46"}
    assert examine(layout(stray) + between + layout(working())).verdict == "ok"
    assert examine(layout(working()) + between + layout(OLD_CUDNN)).verdict == "broken"


def test_a_later_excerpt_replaces_an_earlier_one():
    before = "nvidia-nccl-cu11 2.14.3\nnvidia-nccl-cu12 2.27.3\ntorch 2.8.0\n"
    assert rules(examine(before)) == ["mixed-cuda-majors"]
    assert not errors(examine(before + "Now it is:\nnvidia-nccl-cu12 2.27.3\ntorch 2.8.0\n"))
    assert not errors(examine(before + "$ pip list | grep nccl\nnvidia-nccl-cu12 2.27.3\n"))


def test_two_filters_of_one_environment_add_up():
    text = "$ pip list | grep jax\njax 0.4.23\njaxlib 0.4.23+cuda12.cudnn89\n"
    text += "$ pip list | grep cudnn\njaxlib 0.4.23+cuda12.cudnn89\nnvidia-cudnn-cu12 9.1.0.70\n"
    assert rules(examine(text)) == ["cudnn-major"]
    assert examine(text).stack.packages["jax"] == "0.4.23"


def test_an_installation_updates_the_listing_before_it():
    lowered = examine(pip_list(working()) + pip_log({"nvidia-cudnn-cu12": "9.5.1.17"}))
    assert (rules(lowered), lowered.stack.complete) == (["cudnn-too-old"], True)
    by_uv = "Uninstalled 1 package in 3ms\nInstalled 1 package in 9ms\n"
    by_uv += " - nvidia-cudnn-cu12==9.5.1.17\n + nvidia-cudnn-cu12==9.8.0.87\n"
    assert examine(pip_list(OLD_CUDNN) + by_uv).verdict == "ok"
    removed = "  Successfully uninstalled jax-cuda12-pjrt-0.6.2\n"
    assert rules(examine(pip_list(working()) + removed)) == ["plugin-mismatch"]


def test_a_report_keeps_the_local_version_that_it_hides():
    text = "jax 0.4.13\njaxlib 0.4.13+cuda11.cudnn86\n\njax:    0.4.13\njaxlib: 0.4.13\n"
    assert examine(text).stack.packages["jaxlib"] == "0.4.13+cuda11.cudnn86"


@pytest.mark.parametrize(
    ("text", "packages"),
    [
        (pip_show({"JAX": "0.4.30"}), {"jax": "0.4.30"}),
        ("jax v0.4.12, jaxlib v0.4.12", {"jax": "0.4.12", "jaxlib": "0.4.12"}),
        ("├── jax v0.4.30\n│   ├── jaxlib v0.4.30 (*)", {"jax": "0.4.30", "jaxlib": "0.4.30"}),
        (">>> torch.__version__\n'2.1.0+cu118'", {"torch": "2.1.0+cu118"}),
        ("### What jax/jaxlib version are you using?\n\n0.4.23", {"jax": "0.4.23"}),
        ("I have jax==0.4.25, and torch==2.1.0 or torch==2.2.0 as well.", {"jax": "0.4.25"}),
        ("It worked with torch==2.1.0 before.\njax 0.4.30", {"jax": "0.4.30"}),
        ("jax    0.4.30   /home/me/jax", {"jax": "0.4.30"}),
        ("jax 0.4.30 worked for me, and torch 2.1.0 did too.", {}),
        ("# jax==0.4.1\njax == 0.4.30  # pinned", {"jax": "0.4.30"}),
        ("jax==0.4.*\ntorch==2.1.*", {"jax": "", "torch": "2.1"}),
        ("jax-metal==0.1.0; sys_platform == 'darwin'\njax==0.4.30", {"jax": "0.4.30"}),
        (
            "Python 3.9.1\njax==0.4.30; python_version<'3.10'\njax==0.6.0; python_version>='3.10'",
            {"jax": "0.4.30"},
        ),
        (
            "jaxlib @ https://example.org/jaxlib-0.4.7%2Bcuda11.cudnn82-cp39-cp39-linux_x86_64.whl",
            {"jaxlib": "0.4.7+cuda11.cudnn82"},
        ),
        (
            "RUN pip install 'jax[cuda12_pip]==0.4.23' -f https://example.org/releases.html",
            {"jax": "0.4.23", "jaxlib": "0.4.23+cuda12.cudnn89"},
        ),
        (
            "#7 41.20 Requirement already satisfied: numpy>=1.22 in ./lib (from jax) (2.0.0)",
            {"numpy": "2.0.0"},
        ),
    ],
)
def test_other_ways_to_give_versions(text, packages):
    assert examine(text).stack.packages == packages


def test_an_extra_stands_for_its_plugin():
    assert rules(examine("jax[cuda12]==0.4.33\ntorch==2.1.1\n")) == ["torch-cudnn"]
    assert rules(examine("jax[cuda12]==0.4.13\n"))[0] == "cpu-only"
    generic = examine("jax[cuda]==0.6.2\nnumpy==2.2.0\nscipy==1.15.0\nml-dtypes==0.5.0")
    assert (errors(generic), generic.stack.packages["jax-cuda12-plugin"]) == ([], "0.6.2")


CONDA = """\
# Name            Version    Build                      Channel
cuda-nvcc-tools   12.9.86    he02047a_2                 conda-forge
cuda-version      12.9       h4f385c5_3                 conda-forge
cudnn             {cudnn}    hbcb9cd8_0                 conda-forge
jax               0.4.35     pyhd8ed1ab_1               conda-forge
jaxlib            0.4.35     {build}
libcublas         12.9.1.4   h676940d_1                 conda-forge
ml_dtypes         0.5.1      py312hf9745cd_0            conda-forge
numpy             2.2.6      py312h72c5963_0            conda-forge
python            3.12.11    h9e4cc4f_0_cpython         conda-forge
scipy             1.15.2     py312ha707e6e_0            conda-forge
"""
CONDAS_OWN = "cuda126py312h5a1_200  conda-forge"


def test_condas_own_build_is_not_held_to_the_facts_of_the_wheels():
    diagnosis = examine(CONDA.format(cudnn="8.9.7.29", build=CONDAS_OWN))
    assert (diagnosis.verdict, diagnosis.stack.python) == ("ok", "3.12.11")


def test_conda_mends_what_conda_installed():
    text = CONDA.format(cudnn="9.13.1.26", build=CONDAS_OWN) + "GPU 0: Tesla V100-PCIE-16GB"
    [finding] = errors(examine(text))
    assert (finding.fix, finding.culprits[0]) == ("conda install cudnn=9.10", "cudnn")
    assert "conda's cudnn 9.13.1.26" in finding.message


@pytest.mark.parametrize("build", ["cpu_py312h1a_0  conda-forge", "pypi_0  pypi"])
def test_condas_cuda_packages_do_not_make_a_cpu_jaxlib_a_cuda_one(build):
    assert rules(examine(CONDA.format(cudnn="9.10.1.4", build=build))) == ["cpu-only"]


def test_condas_torch_is_judged_by_its_build_string():
    text = "dependencies:\n  - python=3.10\n  - pytorch=2.0.1=py3.10_cuda11.7_cudnn8.5.0_0\n"
    assert rules(examine(text + "GPU: H100")) == ["torch-lacks-gpu"]
    assert examine(text + "GPU: A100").verdict == "ok"


def locked(name, version, *lines):
    return "\n".join(["[[package]]", f'name = "{name}"', f'version = "{version}"', *lines, "", ""])


UNIVERSAL = (
    'version = 1\nrequires-python = ">=3.10"\n\n'
    + locked(
        "app",
        "0.1.0",
        "dependencies = [",
        """  { name = "jax", version = "0.6.2", marker = "python_full_version < '3.11'" },""",
        """  { name = "jax", version = "0.8.0", marker = "python_full_version >= '3.11'" },""",
        """  { name = "jax-metal", marker = "sys_platform == 'darwin'" },""",
        "]\n\n[package.optional-dependencies]",
        "cuda12 = [",
        '  { name = "jax-cuda12-plugin", source = { path = "." }, extra = ["with-cuda"] },\n]',
        'cuda13 = [\n  { name = "jax-cuda13-plugin" },\n]\ntpu = [{ name = "libtpu" }]',
        '\n[package.metadata]\nrequires-dist = [{ name = "jax", specifier = ">=0.6" }]',
    )
    + locked("jax", "0.6.2", "resolution-markers = [", """  "python_full_version < '3.11'",\n]""")
    + locked("jax", "0.8.0", """resolution-markers = ["python_full_version >= '3.11'"]""")
    + locked(
        "jax-cuda12-plugin",
        "0.8.0",
        '[package.optional-dependencies]\nwith-cuda = [{ name = "nvidia-cudnn-cu12" }]',
    )
    + locked("jax-cuda13-plugin", "0.8.0", 'dependencies = [{ name = "nvidia-cudnn-cu13" }]')
    + locked("jax-metal", "0.1.1")
    + locked("libtpu", "0.0.24")
    + locked("nvidia-cudnn-cu12", "9.10.2.21")
    + locked("nvidia-cudnn-cu13", "9.14.0.64")
)


def test_a_universal_lock_is_read_for_one_linux_machine():
    assert examine(UNIVERSAL).stack.packages == {
        "jax": "0.8.0",
        "jax-cuda12-plugin": "0.8.0",
        "nvidia-cudnn-cu12": "9.10.2.21",
    }
    assert examine(UNIVERSAL, python="3.10").stack.packages["jax"] == "0.6.2"


def test_poetrys_markers_choose_between_versions():
    text = locked("numpy", "1.26.4", r'markers = "python_version < \"3.11\""')
    text += locked("numpy", "2.2.0", r'markers = {main = "python_version >= \"3.11\""}')
    assert examine(text, python="3.10").stack.packages == {"numpy": "1.26.4"}
    assert examine(text, python="3.12").stack.packages == {"numpy": "2.2.0"}
