from fetch.devel import additions, is_left_out, is_linked

SITE = "/opt/python/lib/python3.12/site-packages"
TARGET = "/opt/devel/targets/x86_64-linux"
TOOLCHAIN = {
    f"{TARGET}/include/cuda_runtime.h",
    *(f"/opt/devel/bin/{name}" for name in ("ptxas", "nvlink", "x86_64-conda-linux-gnu-g++")),
}


def test_libraries_get_linkable_names_and_lie_on_gccs_rpath():
    soname = f"{SITE}/nvidia/cu13/lib/libcublas.so.13"
    links = additions(TOOLCHAIN, [f"{soname}.4.3", soname], "x86_64")
    for folder, ending in ((TARGET, ""), (TARGET, ".13"), ("/opt/devel", ".13")):
        assert links[f"{folder}/lib/libcublas.so{ending}"] == soname


def test_headers_are_linked_but_nvccs_own_and_python_files_stay_out():
    names = ["cudnn/include/cudnn.h", "nvtx/include/nvtx3/nvToolsExt.h"]
    others = ["cuda_runtime/include/cuda_runtime.h", "cudnn/include/__init__.py"]
    links = additions(TOOLCHAIN, [f"{SITE}/nvidia/{name}" for name in names + others], "x86_64")
    assert [link for link in links if link.startswith(TARGET)] == [
        f"{TARGET}/include/cudnn.h",
        f"{TARGET}/include/nvtx3/nvToolsExt.h",
    ]


def test_what_xla_would_take_from_the_path_is_not_on_it():
    links = additions(TOOLCHAIN, [], "x86_64")
    on_path = {link.rpartition("/")[2] for link in links if link.startswith("/opt/python/bin/")}
    assert on_path == {"g++", "c++"}
    assert links["/opt/devel/cuda/bin/ptxas"] == "/opt/devel/bin/ptxas"


def test_each_part_has_one_provider():
    assert is_left_out(f"{TARGET}/lib/libcudart.so.12.1.105")
    assert not is_left_out(f"{TARGET}/lib/libcudart_static.a")
    wheels = ["nvidia_cudnn_cu12", "nvidia-cuda-nvcc-cu12", "nvidia-nvvm", "torch"]
    assert list(filter(is_linked, wheels)) == ["nvidia_cudnn_cu12"]


def test_the_layout_is_that_of_the_images_machine():
    gcc = "/opt/devel/bin/aarch64-conda-linux-gnu-gcc"
    links = additions({gcc}, [f"{SITE}/nvidia/cudnn/include/cudnn.h"], "aarch64")
    assert links["/opt/python/bin/cc"] == gcc
    assert links["/opt/devel/cuda/include"] == "/opt/devel/targets/sbsa-linux/include"
    assert "x86" not in str(links)
