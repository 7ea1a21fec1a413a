"""A test is `slow` if it trains a network, drives a browser or starts worker processes.

The fixtures below bring the marker with them. Any other test needs `@pytest.mark.slow`, and fails
without it. What a test's own subprocess does is not seen.
"""

import sys
from itertools import pairwise

import pytest

SLOW_FIXTURES = {"browser", "tiny_model"}
# Every network is trained with Adam or its subclass AdamW, and the GP never is.
SLOW_WORK = {
    ("torch.optim", "Adam", "__init__"): "trains a network",
    ("joblib.externals.loky", "ProcessPoolExecutor", "submit"): "starts worker processes",
    ("distributed", "LocalCluster", "__init__"): "starts a cluster",
    ("playwright.sync_api", "BrowserType", "launch"): "drives a browser",
}


@pytest.hookimpl(wrapper=True)
def pytest_collection_modifyitems(config, items):
    for item in items:
        if SLOW_FIXTURES & set(item.fixturenames):
            item.add_marker("slow")
    yield  # -m and -k select here
    workers = getattr(config, "workerinput", {}).get("workercount", 1)
    if workers > 1:
        items[:] = _slow_first(items, workers)


def _slow_first(items, workers):
    """Each worker starts on an equal stretch of the list, and idle ones steal from the ends.

    With the slow tests at the stretches' heads, no long one is left for last. One worker has all
    the browsers, which mostly wait, and begins with those that need not wait for the model too.
    """
    quick = [item for item in items if not _is_slow(item)]
    slow = [item for item in items if _is_slow(item)]
    in_browser = [item for item in slow if "browser" in item.fixturenames]
    others = [item for item in slow if item not in in_browser]
    cuts = [len(others) * n // (workers - 1) for n in range(workers)]
    heads = [sorted(in_browser, key=lambda item: "tiny_model" in item.fixturenames)]
    heads += [others[start:end] for start, end in pairwise(cuts)]
    ordered = []
    for done, head in enumerate(heads):
        room = max((len(items) - len(ordered)) // (workers - done) - len(head), 0)
        ordered, quick = ordered + head + quick[:room], quick[room:]
    return ordered + quick


@pytest.hookimpl(wrapper=True)
def pytest_runtest_protocol(item):
    """This spans the fixtures too. Collecting the suite imports all four libraries."""
    with pytest.MonkeyPatch.context() as patch:
        for (module, owner, method), work in SLOW_WORK.items():
            if module in sys.modules and not _is_slow(item):
                patch.setattr(getattr(sys.modules[module], owner), method, _refusal(work))
        return (yield)


def _is_slow(item):
    return item.get_closest_marker("slow") is not None


def _refusal(work):
    def refuse(*_, **__):
        pytest.fail(f"This test {work}, so it needs @pytest.mark.slow.")

    return refuse
