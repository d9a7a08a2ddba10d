import os

import pytest

from support.programs import conda_programs


@pytest.fixture(autouse=True)
def hosts_own_mksquashfs(monkeypatch, tmp_path):
    (folder := tmp_path / "programs").mkdir()
    (folder / "mksquashfs").symlink_to(conda_programs("apptainer") / "mksquashfs")
    monkeypatch.setenv("PATH", f"{folder}:{os.environ['PATH']}")
    return folder / "mksquashfs"
