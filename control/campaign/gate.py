"""The one way by which a plan is accepted, or leaves as files.

Checking, logging and acting are one step under the log's lock, so no change can come between them.
"""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from pathlib import Path

from nextshot.control.campaign.proposal import Proposal
from nextshot.control.export import files as export
from nextshot.control.log import decisions
from nextshot.control.log.entries import EXPORTED, LoggedProposal
from nextshot.control.log.folder import Folder
from nextshot.control.log.staleness import staleness
from nextshot.control.log.store import Log, Transaction
from nextshot.data_pipeline.errors import InputError

PREVIEW = "This is a preview. It was not logged, and accepts nothing."

Candidate = int | LoggedProposal
"""A logged proposal's id, or a proposal that is to be logged only if it passes."""


class Gate:
    """Lets a plan through only if it is fresh, not replaced, and safe for the plasma."""

    def __init__(self, folder: Folder, log: Log, who: str) -> None:
        self._folder, self._log, self._who = folder, log, who

    def accept(self, candidate: Candidate, why: str) -> Proposal:
        with self._passed(candidate) as (log, proposal):
            log.add(decisions.log_decision(log.state, proposal.id or 0, "accepted", why))
            log.commit()
        return proposal

    def export(
        self, candidate: Candidate, format: str, out: Path | None, *, practice: bool
    ) -> dict[str, bytes]:
        """Log the export as an acceptance, and return its files. Any `out` gets them too.

        The files are written aside first, so that a failure to write logs nothing, and they take
        their names only once the entry is on disk.
        """
        with self._passed(candidate) as (log, proposal):
            number = proposal.id or 0
            if log.state.verdict(number) == "rejected":
                raise InputError(f"Proposal {number} was rejected. Accept it, or propose again.")
            bundle = proposal.bundle()
            path = None if out is None else export.destination(bundle, format, out)
            name = path.name if path else export.default_name(bundle, format)
            files = export.render(bundle, format, name, practice=practice)
            log.add(decisions.log_decision(log.state, number, "accepted", EXPORTED + name))
            with export.staged(files, path) if path else nullcontext():
                log.commit(keep_lock=True)
        return files

    def preview(self, number: int, format: str, *, practice: bool) -> dict[str, bytes]:
        """The files of a plan that is fresh and safe, whatever was decided. It logs nothing."""
        state = self._log.read()
        self._folder.require_device(state.setup.scenario)
        proposal = Proposal.logged(self._folder, self._log, state, number)
        proposal.check_access()
        bundle = proposal.bundle()
        marked = replace(bundle, warnings=[PREVIEW, *bundle.warnings])
        return export.render(marked, format, practice=practice)

    @contextmanager
    def _passed(self, candidate: Candidate) -> Iterator[tuple[Transaction, Proposal]]:
        device, state = self._folder.device, self._log.read()
        self._folder.require_device(state.setup.scenario)
        logged = state.proposals[candidate] if isinstance(candidate, int) else candidate
        what = f"Proposal {candidate}" if isinstance(candidate, int) else "The plan just made"
        # The rollout is remembered, and too slow to make colleagues wait for.
        _ = Proposal(self._folder, self._log, logged, None).surfaces
        with self._log.locked(self._who) as log:
            if reasons := staleness(device, log.state, logged):
                raise InputError(f"{what} is stale ({'; '.join(reasons)}). Ask for a new proposal.")
            if not isinstance(candidate, int):
                log.add(decisions.log_proposal(device, log.state, logged))
                candidate = decisions.find_proposal(log.state, None)
            if candidate not in (log.state.newest_proposal, log.state.last_accepted):
                raise InputError(
                    f"Proposal {log.state.newest_proposal} has replaced proposal {candidate}. Look "
                    "at the newer one, or propose again."
                )
            proposal = Proposal.logged(self._folder, self._log, log.state, candidate)
            proposal.check_access()
            yield log, proposal
