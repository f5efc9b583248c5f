import pytest

from nextstate.runtime.ros_support import ros_unavailable_reason


def pytest_pycollect_makemodule(module_path, parent):
    """Without ROS these modules cannot be imported, so each is skipped with the reason."""
    if reason := ros_unavailable_reason():

        class Skipped(pytest.Module):
            def collect(self):
                pytest.skip(reason)

        return Skipped.from_parent(parent, path=module_path)
    return None


@pytest.fixture(scope="module", autouse=True)
def domain(tmp_path_factory):
    """Everything that a module starts runs in a loopback domain of its own."""
    from nextstate_bringup.domains import PrivateDomain

    private = PrivateDomain()
    with private.entered(), pytest.MonkeyPatch.context() as patch:
        patch.setenv("ROS_HOME", str(tmp_path_factory.mktemp("ros_home")))
        yield private
    private.close()
