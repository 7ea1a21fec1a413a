import numpy as np
import pytest
from campaigns import DEVICE, traced
from typer.testing import CliRunner

from nextshot import Archive, InputError, ingest, undo_labels
from nextshot.ui.cli import app


@pytest.fixture
def folder(tmp_path):
    Archive.create(tmp_path / "A", DEVICE).add([traced(1, onset=3.0), traced(2)])
    return tmp_path / "A"


def table(folder, text):
    (path := folder.parent / "table.csv").write_text(text)
    return path


def test_relabellings_are_listed_and_undone_in_turn(folder):
    start, digests = list(Archive.open(folder).read()), []
    for text in ("shot,stable_until\n1,5.5\n", "shot,onset,ech_center\n1,2.5,\n2,,0.6\n"):
        digests.append(Archive.open(folder).digest)
        report = ingest(folder, [], labels=table(folder, text))
    assert [tuple(row.values()) for row in report.summary()["relabelled"]] == [
        (1, "stable until 5.5 s (labels)", "tearing mode at 2.5 s (labels)"),
        (2, *(f"stable until 5.5 s (event rule), ech_center = {aim}" for aim in (0.45, 0.6))),
    ]
    assert not ingest(folder, [], labels=table(folder, text)).relabelled
    for digest in reversed(digests):
        assert undo_labels(folder)
        assert Archive.open(folder).digest == digest
    for old, new in zip(start, Archive.open(folder).read(), strict=True):
        assert old.signals.keys() == new.signals.keys()
        assert all(np.allclose(old.signals[name], new.signals[name]) for name in old.signals)
    with pytest.raises(InputError, match="no relabelling to undo"):
        undo_labels(folder)


def test_a_corrected_table_of_shots_is_undone_from_the_command_line(folder):
    ingest(folder, table(folder, "shot,onset,beta_n\n3,2.0,3\n"))
    digest, command = Archive.open(folder).digest, ["ingest", str(folder)]
    said = CliRunner().invoke(app, [*command, str(table(folder, "shot,onset\n3,4.0\n"))]).stdout
    assert said.index("tearing mode at 2 s") < said.index("tearing mode at 4 s")
    said = CliRunner().invoke(app, [*command, "--undo-labels"]).stdout
    assert said.index("tearing mode at 4 s") < said.index("tearing mode at 2 s")
    assert Archive.open(folder).digest == digest


def test_undoing_keeps_traces_that_came_since(folder):
    ingest(folder, [], labels=table(folder, "shot,onset\n2,2.0\n"))
    Archive.create(newer := folder.parent / "B", DEVICE).add([traced(2, onset=4.0)])
    ingest(folder, newer)
    assert Archive.open(folder).shot(2).info.onset == 2
    undo_labels(folder)
    assert Archive.open(folder).shot(2).info.onset == pytest.approx(4)
