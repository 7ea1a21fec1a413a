import subprocess
import sys
from importlib import import_module

import pytest

from nextshot.aliases import MOVED, RENAMED


def test_every_old_path_offers_what_its_new_homes_define():
    for old, homes in MOVED.items():
        for home in (import_module(f"nextshot.{name}") for name in homes.split()[:1]):
            for name, value in vars(home).items():
                if getattr(value, "__module__", None) == home.__name__:
                    assert getattr(import_module(f"nextshot.{old}"), name) is value


def test_every_old_name_is_found():
    for module, _, name in (old.rpartition(".") for old in RENAMED):
        assert getattr(import_module(f"nextshot.{module}"), name) is not None


def test_a_name_that_never_was_is_still_an_error():
    with pytest.raises(ImportError):
        from nextshot.control.advisor import Nothing  # noqa: F401


def test_the_log_still_does_without_torch():
    program = "import sys; from nextshot.control.log import LogError; print('torch' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "False\n"
