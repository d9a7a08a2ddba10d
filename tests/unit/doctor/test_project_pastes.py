"""Pastes that are one of a project's files."""

from jaxbake.doctor import read_paste
from support.pastes import examine
from support.projects import pixi_lock, pyproject


def test_a_pixi_lock_is_judged_by_its_environment_for_the_gpu():
    gpu = ["jax-0.7.0-pyh0_0", "jaxlib-0.7.0-cuda129py313h0_1", "cudnn-8.9.7.29-h0_0"]
    gpu += ["cuda-version-12.9-h0_0"]
    diagnosis = examine(pixi_lock({"default": ["jax-0.6.2-pyh0_0"], "gpu": gpu}))
    assert diagnosis.stack.packages["jax"] == "0.7.0"
    assert diagnosis.stack.packages["nvidia-cudnn-cu12"] == "8.9.7.29"
    assert diagnosis.stack.python == "3.13"


def test_what_jax_imports_without_requiring_it_is_missing_only_if_the_lock_lacks_it():
    whole = ["jax-0.9.0-pyh0_0", "jaxlib-0.9.0-cuda129py313h0_1", "numpy-2.2.6-h0_0"]
    whole += ["scipy-1.15.0-h0_0", "ml_dtypes-0.5.1-h0_0"]
    for more in ([], ["absl-py-2.3.1-pyh0_0"]):
        findings = examine(pixi_lock({"default": whole + more})).findings
        assert any(finding.rule == "undeclared-import" for finding in findings) == (not more)


def test_poetrys_tables_are_read():
    text = '[tool.poetry.dependencies]\njax = {version = "0.4.33", extras = ["cuda12"]}\n'
    assert examine(text).stack.packages["jax-cuda12-plugin"] == "0.4.33"


def test_the_extra_for_cuda_counts_and_no_other_file_is_read(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "a.txt").write_text("numpy==1.26.4")
    rest = "optional-dependencies = {tpu = ['libtpu==0.0.1'], cuda = ['jax[cuda12]']}\n"
    rest += "[tool.setuptools.dynamic]\noptional-dependencies.a = {file = 'a.txt'}"
    packages = read_paste(pyproject("jax==0.6.2", rest=rest).encode(), "paste").inventory.packages
    assert list(packages.values()) == [("jax", "0.6.2", None, "cuda12")]


def test_a_file_among_other_text_is_read_line_by_line():
    text = 'It fails with this:\n[project]\ndependencies = [\n  "jax==0.6.2",\n]\nAny idea?'
    assert examine(text).stack.packages["jax"] == "0.6.2"
