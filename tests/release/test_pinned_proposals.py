import json

import pytest
from pinned_proposals import PINS, figures

from nextshot.control.optimizers.base import METHOD_VERSION


def test_one_version_of_the_method_gives_the_same_proposals(tmp_path):
    pins = json.loads(PINS.read_text())
    assert pins["method"] == METHOD_VERSION, "Pin the new version: see pinned_proposals.py."
    found = figures(tmp_path)
    assert len(found) == 12
    for name, pinned in pins["proposals"].items():
        for part, values in pinned.items():
            advice = f"The proposal {name} has changed. If that is meant, raise METHOD_VERSION."
            assert found[name][part] == pytest.approx(values, abs=1e-3), advice
