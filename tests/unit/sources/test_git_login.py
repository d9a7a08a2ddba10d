import subprocess

import pytest

from jaxbake.errors import BadInput
from jaxbake.sources import git


@pytest.mark.parametrize("password", ["s3cret=+", "s3cret%2F%23"])
def test_a_login_reaches_the_server_and_no_file(index, home, password):
    for command in ("init", "-c user.name=a -c user.email=a@a commit --allow-empty -m a"):
        subprocess.run(["git", *command.split()], check=True, capture_output=True)
    subprocess.run(["git", "update-server-info"], check=True)
    commit = subprocess.check_output(["git", "rev-parse", "HEAD"], text=True).strip()

    def answer(path):
        file = home / path.partition("?")[0].lstrip("/")
        return ("text/plain", file.read_bytes()) if file.is_file() else None

    index.answer, index.headers = answer, {"WWW-Authenticate": 'Basic realm="git"'}
    index.login = "me:" + password.replace("%2F%23", "/#")
    address = index.root.replace("//", f"//me:{password}@")
    (folder := home / "checkout").mkdir()

    assert (
        git._check_out(git.parse_git_source(f"git+{address}/.git@{commit}", ""), folder) == commit
    )
    assert not any(b"s3cret" in file.read_bytes() for file in folder.rglob("*") if file.is_file())


def test_a_password_that_is_not_encoded_is_called_so():
    with pytest.raises(BadInput, match=r"address of git\.test is not percent-encoded"):
        git.parse_git_source("git+https://me:s3/cret@git.test/a.git@main", "")
