"""Starting the servers, and backing up what they serve."""

import subprocess
import threading

import pytest
from campaigns import CONTEXT, NEXT, new_campaign, traced
from typer.testing import CliRunner

from nextshot import Campaign
from nextshot.data_pipeline.errors import InputError
from nextshot.ui import guard
from nextshot.ui.cli import app


def refusal(*arguments):
    result = CliRunner().invoke(app, [*map(str, arguments), "--port", "0"])
    assert isinstance(result.exception, InputError), result.output
    return str(result.exception)


@pytest.mark.parametrize(
    ("command", "cause"), [("dashboard", "not a campaign"), ("serve", "does not exist")]
)
def test_a_server_refuses_to_start_in_words(command, cause, tmp_path, monkeypatch):
    monkeypatch.delenv("NEXTSHOT_TOKEN", raising=False)
    monkeypatch.setattr(guard, "run", lambda *_: pytest.fail("it started"))
    assert "NEXTSHOT_TOKEN" in refusal(command, tmp_path, "--host", "0.0.0.0")
    assert cause in refusal(command, tmp_path / "mistyped")


def test_a_backup_taken_during_writing_restores_a_working_campaign(tmp_path, request):
    campaign, done = new_campaign(tmp_path), threading.Event()
    campaign.record(NEXT, source=traced(NEXT, onset=3.0))
    proposal = campaign.propose(CONTEXT)

    def keep_writing():
        while not done.wait(0.01):
            campaign.note(f"entry {campaign.revision}")

    writer = threading.Thread(target=keep_writing)
    writer.start()
    try:
        script = request.config.rootpath / "deploy" / "backup.sh"
        backup = subprocess.check_output(
            ["sh", script, campaign.folder, tmp_path / "kept"], text=True
        )
    finally:
        done.set()
        writer.join()
    (tmp_path / "restored").mkdir()
    subprocess.run(["tar", "-xf", backup.strip(), "-C", tmp_path / "restored"], check=True)
    restored = Campaign.open(tmp_path / "restored")
    assert restored.logbook() == campaign.logbook()[: restored.revision]
    assert restored.recompute(proposal.id).matches(proposal)
