import os
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("quick", max_examples=25, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")


def pytest_addoption(parser):
    parser.addoption(
        "--samples", type=Path, help="a folder that holds raw/, raw-damaged/ and test/"
    )


@pytest.fixture(scope="session")
def samples(request):
    folder = request.config.getoption("--samples")
    if folder is None:
        pytest.skip("needs --samples")
    return folder.resolve()


@pytest.fixture(autouse=True)
def own_profiles(tmp_path_factory, monkeypatch):
    """No test sees or changes the user's installed profiles."""
    monkeypatch.setitem(os.environ, "RAWSTAGE_PROFILES", str(tmp_path_factory.mktemp("profiles")))
