import gc
import os
import shutil
from pathlib import Path

# Tests run side by side, so a second thread each would only get in the way.
os.environ.setdefault("OMP_NUM_THREADS", "1")
# Else glibc hands each large array's memory back, and workers lose much time to page faults.
os.environ.setdefault("MALLOC_TOP_PAD_", str(256 * 2**20))

import pytest
from filelock import FileLock


@pytest.fixture(autouse=True, scope="session")
def own_configuration(tmp_path_factory):
    """What a test allows to run stays out of its user's own list."""
    os.environ["XDG_CONFIG_HOME"] = str(tmp_path_factory.mktemp("config"))


def pytest_configure():
    """Imports make a million objects that live to the end, and need not be scanned over again."""
    gc.set_threshold(100_000)


def pytest_collection_finish():
    gc.freeze()


def _made_once(tmp_path_factory, name, make):
    """A folder that all of pytest's workers share. Tests must not write to it.

    NEXTSHOT_TEST_CACHE names a place that keeps it between runs, whatever the code does meanwhile.
    """
    run = tmp_path_factory.getbasetemp()
    run = run.parent if "PYTEST_XDIST_WORKER" in os.environ else run
    folder = Path(os.environ.get("NEXTSHOT_TEST_CACHE", run)).absolute() / name
    made = folder.with_suffix(".made")
    with FileLock(f"{folder}.lock"):
        if not (made.exists() and folder.exists()):
            shutil.rmtree(folder, ignore_errors=True)  # what an interrupted run left
            make(folder)
            made.touch()
    return folder


@pytest.fixture(scope="session")
def virtual_archive(tmp_path_factory):
    from nextshot.data_pipeline.archive import Archive
    from nextshot.sim.plants.registry import simulate

    return Archive.open(_made_once(tmp_path_factory, "virtual", lambda to: simulate(to, 200)))


@pytest.fixture(scope="session")
def tiny_model(tmp_path_factory, virtual_archive):
    from nextshot.data_pipeline.parallel import SERIAL
    from nextshot.models.fast.model import Model
    from nextshot.models.training.pipeline import train

    def make(folder):
        train(virtual_archive, folder, preset="tiny", workers=SERIAL)

    return Model.load(_made_once(tmp_path_factory, "tiny-model", make))


@pytest.fixture
def campaign(request, tmp_path):
    """A small campaign with no shots. It has a proposal only if the test asks for `proposal`."""
    from campaigns import new_campaign, proposed_campaign

    return (proposed_campaign if "proposal" in request.fixturenames else new_campaign)(tmp_path)


@pytest.fixture
def proposal(campaign):
    """What `campaign.propose(CONTEXT)` gave. It is worked out once, for all tests."""
    return campaign.proposal


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright
    from room import find_chromium

    path = find_chromium()
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path)
