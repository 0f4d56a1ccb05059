import pytest

pytest.register_assert_rewrite("suite.projects")


@pytest.fixture
def project(tmp_path):
    from suite.projects import Project

    return Project(tmp_path / "project")
