import os
from pathlib import Path

import pytest

from nextstate.robot.robot import load_robot


@pytest.fixture(scope="session")
def iiwa():
    return load_robot("iiwa")


@pytest.fixture(scope="session")
def shared_data():
    """Other people's logs and descriptions, which the project does not carry."""
    folder = Path(os.environ.get("NEXTSTATE_DATA", "/nonexistent"))
    if not folder.is_dir():
        pytest.skip("set NEXTSTATE_DATA to the folder of third-party logs and descriptions")
    return folder
