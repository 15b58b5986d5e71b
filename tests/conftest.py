import os
from pathlib import Path

import pytest
from hypothesis import settings

os.environ.setdefault("QT_QPA_PLATFORM", "offscreen")
settings.register_profile("quick", derandomize=True, max_examples=40, deadline=None, database=None)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def data():
    """The folder of real scans and reference results."""
    folder = Path(os.environ.get("MRFVIEWER_TEST_DATA", Path(__file__).parents[2] / "shared" / "data"))
    if not folder.is_dir():
        (pytest.fail if os.environ.get("CI") else pytest.skip)("no test data: set MRFVIEWER_TEST_DATA")
    return folder


@pytest.fixture(scope="session", autouse=True)
def cache_folder(tmp_path_factory):
    """Tests share one model cache, and it is never the user's."""
    folder = tmp_path_factory.mktemp("cache")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("MRFVIEWER_CACHE", str(folder))
        patch.setenv("MRFVIEWER_STATE", str(folder / "state"))
        yield folder


@pytest.fixture
def cli(capsys):
    """Run the command line; gives (status, standard output, standard error)."""
    from mrfviewer.__main__ import main

    def run(*arguments):
        status = main([str(argument) for argument in arguments])
        return status, *capsys.readouterr()

    return run
