"""The records that a change of the setup amends."""

from collections.abc import Callable

from nextshot.control.log.entries import RecordedShot, Setup
from nextshot.control.log.folder import Folder
from nextshot.control.log.recording import Account, Recorder
from nextshot.control.log.state import State
from nextshot.data_pipeline.device import Device
from nextshot.data_pipeline.prepare.preparation import with_every_setting
from nextshot.data_pipeline.shot import Shot


def completed_records(folder: Folder, state: State, setup: Setup) -> list[RecordedShot]:
    """The records that lack a setting which `setup` has just freed, with that added.

    It is measured from a shot's traces, or else assumed to have followed the reference shot.
    """
    device, before = folder.choosing(setup).device, folder.choosing(state.setup).device
    added, records = [name for name in device.settings if name not in before.settings], []
    for record in state.shots if added else ():
        traces = folder.traces(record)
        measured = with_every_setting(device, traces).info.settings if traces else {}
        usual = setup.usual(state.scenarios[record.scenario])
        settings = {name: measured.get(name, usual[name]) for name in added}
        origins = {name: "traces" if name in measured else "assumed" for name in added}
        if record.settings:
            whole = {"settings": record.settings | settings, "origins": record.origins | origins}
            records.append(record.model_copy(update=whole))
    return records


def recounted(device: Device, state: State, read: Callable[[str], Shot]) -> list[RecordedShot]:
    """The records that change, now that other endings spoil a shot."""
    counted, shots = state.setup.counted(device), []
    for record in state.shots:
        if record.counts_as or any(
            (key in counted) != (key == device.event_key) for key in record.began(device)
        ):
            shots += Recorder(device, state, Account(record.shot, correct=True), read).new()
    return shots
