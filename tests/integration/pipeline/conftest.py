import pytest

from support.bases import own_base
from support.small_project import SmallProject


@pytest.fixture(scope="session")
def built_base(docker_client, bootstrap):
    with own_base(docker_client, bootstrap) as base:
        yield base


@pytest.fixture(scope="session")
def built(docker_client, built_base, tmp_path_factory):
    """A test that adds a tag or a child to this image removes it again."""
    project = SmallProject.create(tmp_path_factory.mktemp("project"), base=built_base)
    return project.build(docker_client, "--no-gpu")
