"""What an archive knows of the actuators that a campaign frees."""

from collections.abc import Collection, Iterator, Sequence

import numpy as np

from nextshot.data_pipeline.archive import Archive
from nextshot.data_pipeline.archive.freed import FreedArchive
from nextshot.data_pipeline.device import Device
from nextshot.data_pipeline.device.freeing import LEVELS, freed, with_learned
from nextshot.data_pipeline.errors import InputError, Parameter
from nextshot.data_pipeline.prepare.preparation import with_every_setting
from nextshot.data_pipeline.schema import Span
from nextshot.data_pipeline.shot import Shot
from nextshot.models.fast.model import Model
from nextshot.models.slow.scenario import MAX_HISTORY, Scenario
from nextshot.models.slow.similar_shots import similar_shots

SURVEYED = 200  # shots from all through the archive, which show what the model was trained on
VARIED = 0.2  # of a setting's range; sensor error and scatter alone stay under this
DECADES = 3  # a range this wide wants a log scale


def freed_parts(
    archive: Archive,
    model: Model | None,
    reference: int | Shot | None,
    names: Sequence[str],
    among: Collection[int],
) -> tuple[Archive, Model | None, int | Shot | None]:
    """What a scenario is built from, with these settings too. `among` are the shots to learn from.

    The dynamics model is asked only about values that the archive has had. Of an actuator that it
    never varied, the model has learned only noise, so it is not asked at all.
    """
    if not names:
        return archive, model, reference
    if model is not None and model.device.settings != archive.device.settings:
        return archive, model, reference  # which the scenario refuses
    device = freed(archive.device, names)
    reference = archive.shot(reference) if isinstance(reference, int) else reference
    reference = reference and with_every_setting(device, reference)
    if reference is None or (unknown := [n for n in names if n not in reference.info.settings]):
        whose = (
            "none" if reference is None else f"shot {reference.info.shot} doesn't show {unknown[0]}"
        )
        raise InputError(
            f"Freeing {', '.join(names)} changes the reference shot's waveforms, but "
            f"{'there is ' * (reference is None)}{whose}. Name one whose traces do as ",
            Parameter("reference"),
            ".",
        )
    infos = [info for info in archive.infos if info.shot in among]
    similar = similar_shots(device, infos, reference.info)[-MAX_HISTORY:]
    surveyed = infos[:: max(1, len(infos) // SURVEYED)]
    view = FreedArchive(archive, device, [info.shot for info in (*similar, *surveyed)])
    spans = {}
    for name in LEVELS.keys() & names:
        values = [info.settings[name] for info in view.infos if name in info.settings]
        own = reference.info.settings[name]
        low, high = _varied(device, name, values) or (own, own)
        spans[name] = min(low, own), max(high, own)
    view.device = with_learned(device, spans)
    return view, model and model.with_settings(view.device), reference


def setting_warnings(scenario: Scenario, freed_names: Sequence[str]) -> Iterator[str]:
    """About settings that the forecast knows less of than it may seem."""
    device, model = scenario.device, scenario.model
    shots = [seen.settings for seen in scenario.history]
    if fixed := [n for n in freed_names if not _varied(device, n, [shot[n] for shot in shots])]:
        scaled = [w for w in device.waveforms if w.kind == "scaled"]
        unknown = [w.setting for w in scaled if w.learned and w.learned[0] == w.learned[1]]
        alone = f" Only this campaign's shots can tell what {_either(unknown)} does."
        yield (
            f"The archive never varied {_either(fixed)} in this scenario, so proposals go only "
            f"a step beyond the values run so far.{alone if unknown and model else ''}"
        )
    for name, setting in device.settings.items():
        low, high = setting.range
        if setting.scale == "linear" and 0 < low * 10**DECADES <= high:
            yield (
                f"{name} spans {np.log10(high / low):.0f} decades on a linear scale, so its small "
                'values can\'t be told apart. Give it scale = "log" in the device file.'
            )
    if model is not None:
        known, driving = model.features.actuators, set[str]()
        for waveform in device.waveforms:
            if waveform.kind != "scaled" or known.keys() & {waveform.signal, waveform.through}:
                driving.update(waveform.settings)
        for name in (name for name in device.settings if name not in driving):
            yield (
                f"{name} drives none of the dynamics model's actuators, so only past shots tell "
                "its effect. To tie it to one, add a [[waveforms]] entry to the device file."
            )


def _either(names: Sequence[str]) -> str:
    return " or ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))


def _varied(device: Device, name: str, values: Sequence[float]) -> Span | None:
    """The span of all but stray values, if that is more than scatter."""
    low, high = np.quantile(values, [0.02, 0.98]).tolist() if values else (0.0, 0.0)
    return (low, high) if device.settings[name].apart(low, high) > VARIED else None
