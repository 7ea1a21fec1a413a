"""A campaign as a source: its shots as its log has them, after corrections and withdrawals.

Only the stored entries are read, whose fields are never removed or renamed.
"""

import json
import sqlite3
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

from nextshot.data_pipeline.archive import Archive
from nextshot.data_pipeline.archive.block_file import read_block
from nextshot.data_pipeline.device import Device
from nextshot.data_pipeline.errors import InputError, require_format
from nextshot.data_pipeline.files import CAMPAIGN_LOG, LOG_FORMAT, campaign_holding
from nextshot.data_pipeline.prepare.preparation import prepare_shot
from nextshot.data_pipeline.shot import Facts, Shot, ShotInfo

ORIGIN = "campaign"  # a key of a shot's provenance
FROM_LOG = "a campaign's log"


@dataclass(frozen=True)
class CampaignShots:
    """What a campaign's log says of its shots.

    Attributes:
        began: The time of the log's first entry, which tells campaigns apart wherever they are.
        records: The latest record of each shot.
        withdrawn: The shots whose record was taken back.
    """

    folder: Path
    device: Device
    began: str
    simulated: bool
    records: dict[int, dict[str, Any]]
    withdrawn: set[int]

    @classmethod
    def find(cls, source: str | Path) -> Self | None:
        """The campaign that `source` is, or whose traces it holds; a file stands for its shot."""
        path = Path(source)
        if (path / CAMPAIGN_LOG).is_file():
            return cls._read(path)
        if not path.exists() or (folder := campaign_holding(path, ["shots"])) is None:
            return None
        whole = cls._read(folder)
        if path.is_dir():
            return whole
        number = path.name.partition("-")[0]
        records = {shot: r for shot, r in whole.records.items() if str(shot) == number}
        withdrawn = {shot for shot in whole.withdrawn if str(shot) == number}
        return replace(whole, records=records, withdrawn=withdrawn)

    @classmethod
    def _read(cls, folder: Path) -> Self:
        path = (folder / CAMPAIGN_LOG).absolute()
        try:
            with closing(sqlite3.connect(path, timeout=30)) as log:
                (version,) = log.execute("PRAGMA user_version").fetchone()
                require_format(f"The campaign {folder}", version, LOG_FORMAT)
                rows = log.execute("SELECT time, kind, body FROM entries ORDER BY id").fetchall()
        except sqlite3.Error as error:
            raise InputError(f"Can't read {path}: {error}. Try again, or restore it.") from error
        records, withdrawn, simulated = {}, set(), False
        for _, kind, text in rows:
            if kind == "setup":
                simulated = json.loads(text)["simulated"]
            elif kind in ("shot", "withdrawal"):
                body = json.loads(text)
                records[body["shot"]] = body
                if kind == "withdrawal":
                    withdrawn.add(records.pop(body["shot"])["shot"])
        device = Archive.open(folder / "archive").device
        return cls(folder, device, rows[0][0], simulated, records, withdrawn - records.keys())

    def shot(self, number: int, stored: Shot | None) -> Shot | str:
        """The shot for the archive, given any copy that it holds; or why there is none."""
        record = self.records.get(number)
        if record is None or record["outcome"] == "not_fired":
            why = "it was withdrawn" if record is None else "it was not fired"
            if stored is None or stored.info.provenance.get(ORIGIN) != self.began:
                return why
            return prepare_shot(self.device, number, {}, label=Facts(fault=why))
        if stored is not None and self._knows_better(stored.info, record):
            return stored
        traced = stored if stored is not None and stored.signals else None
        if record["traces"]:
            (own,) = read_block(self.folder / "shots" / record["traces"], self.device)
            traced = own if own.signals else traced or own
        return self._as_recorded(record, traced or prepare_shot(self.device, number, {}))

    def _knows_better(self, stored: ShotInfo, record: dict[str, Any]) -> bool:
        """An outcome beats an unresolved record, and a person's label beats the event rule."""
        if stored.provenance.get("outcome") == FROM_LOG:
            return False
        if record["outcome"] == "unresolved":
            return stored.survived is not None
        return stored.label.has_outcome and not record["reviewed"]

    def _as_recorded(self, record: dict[str, Any], shot: Shot) -> Shot:
        """What a person said becomes the shot's label, and so outlasts any later reading."""
        info, origins = shot.info, record["origins"]
        # A freed actuator is a setting of its campaign alone; an archive has it in the traces.
        own = {n: v for n, v in record["settings"].items() if n in self.device.settings}
        assumed = {n: v for n, v in own.items() if origins[n] == "assumed"}
        settings = own | {n: info.settings[n] for n in assumed if n in info.settings}
        typed = {n: v for n, v in settings.items() if origins[n] in ("typed", "corrected")}
        fault = record["why"]
        if record["off_scenario"] and not shot.signals:  # nothing would set it apart in an archive
            fault = f"off scenario ({record['off_scenario']})"
        outcome = {name: None if fault else record[name] for name in ("onset", "stable_until")}
        endings = None if fault else record.get("endings", info.endings)
        said = outcome | {"fault": fault, "endings": endings} if record["reviewed"] else {}
        flags = [flag for flag in record["flags"] if not flag.startswith("unresolved")]
        if not any(outcome.values()):
            told = [] if fault else [flag for flag in record["flags"] if flag not in flags]
            flags += told or ([] if endings else [f"unresolved: {fault or 'awaiting review'}"])
        if guessed := [name for name in assumed if name not in info.settings]:
            flags.append(f"assumed from the proposal: {', '.join(guessed)}")
        lost = None if record.get("no_trip") else record["trip"] or info.heating_lost
        measured = info.measured | record.get("measured", {})
        return shot.with_info(
            **outcome,
            endings=endings,
            settings=settings,
            day=record["day"],
            heating_lost=lost,
            flags=tuple(flags),
            provenance=info.provenance | {ORIGIN: self.began, "outcome": FROM_LOG},
            simulated=self.simulated or info.simulated,
            label=Facts(settings=typed, measured=measured or None, day=record["day"], **said),
        )
