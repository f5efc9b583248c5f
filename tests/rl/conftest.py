import pytest
from rl_tools import make_job, witnessed


@pytest.fixture(scope="session")
def nominal(tmp_path_factory):
    """A lift policy that has just about learned its task, with its job and summary."""
    return witnessed(make_job(tmp_path_factory.mktemp("nominal"), rollouts=14))
