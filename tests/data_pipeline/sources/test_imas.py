"""Files as IMAS-Python writes them, in data dictionaries 3 and 4."""

import re
from pathlib import Path

import h5py
import imas
import numpy as np
import pytest
from native_layouts import DEVICE

from nextshot import Archive, InputError, draft_device, ingest
from nextshot.data_pipeline.device import load_device
from nextshot.data_pipeline.ingest.pipeline import fetch_shot
from nextshot.data_pipeline.sources.imas import DEFAULTS

VEST = Path(__file__).parents[4] / "shared" / "data" / "imas"
VERSIONS = ("3.41.0", "4.1.0")
FAST, SLOW = np.arange(0, 5, 0.01), np.arange(0.5, 5, 0.5)


def write_shot(path, version, machine="DIII-D"):
    factory, is_old = imas.IDSFactory(version), version < "4"
    names = ("magnetics", "equilibrium", "ec_launchers", "pf_active", "core_sources", "summary")
    magnetics, fit, launchers, coils, sources, summary = parts = [*map(factory.new, names)]
    for ids in parts:
        ids.ids_properties.homogeneous_time = int(ids is not launchers)
    magnetics.time = coils.time = FAST
    fit.time = sources.time = summary.time = SLOW
    magnetics.ip.resize(1)
    magnetics.ip[0].data = np.full(len(FAST), -1.2e6)
    coils.coil.resize(2)
    for coil, name, current in zip(coils.coil, ("F1", "F2"), (1e3, 2e3), strict=True):
        coil.name, coil.current.data = name, np.full(len(FAST), current)
    fit.time_slice.resize(len(SLOW))
    sources.source.resize(2)
    for source, name, center in zip(sources.source, ("nbi", "ec"), (0.1, 0.4), strict=True):
        source.identifier.name = name
        source.profiles_1d.resize(len(SLOW))
        for profile in source.profiles_1d:
            profile.grid.rho_tor_norm = rho = np.linspace(0, 1, 101)
            profile.electrons.energy = 1e5 * np.exp(-(((rho - center) / 0.05) ** 2) / 2)
    for index, (time, piece) in enumerate(zip(SLOW, fit.time_slice, strict=True)):
        piece.global_quantities["beta_normal" if is_old else "beta_tor_norm"] = 2 + time / 10
        flux = np.linspace(0, 1, 33 + index)
        piece.profiles_1d.psi = (flux - 0.3) * (1 if is_old else -1)
        piece.profiles_1d.q, piece.profiles_1d.pressure = -2 + 0 * flux, 8e4 * (1 - flux)
    launchers.beam.resize(2)
    for beam, times, per_second in zip(launchers.beam, (FAST, FAST[::2]), (1, 1e3), strict=True):
        beam.power_launched.time = times * per_second
        beam.power_launched.data = np.where(times >= 1, 6e5, 0.0)
    summary.disruption.time.value = 4.25
    if is_old:
        parts.append(described := factory.dataset_description())
        described.ids_properties.homogeneous_time = 2
    about = described.data_entry if is_old else summary
    about.pulse, about.machine = 199601, machine
    with imas.DBEntry(str(path), "w", dd_version=version) as entry:
        for ids in parts:
            entry.put(ids)
    return path


@pytest.fixture(scope="module", params=VERSIONS)
def path(request, tmp_path_factory):
    return write_shot(tmp_path_factory.mktemp("imas") / "entry.nc", request.param)


def test_the_defaults_give_traces_profiles_and_the_heating(path):
    shot = fetch_shot(path, DEVICE, 199601)
    at_2s = {name: values[100] for name, values in shot.signals.items()}
    assert (at_2s["ip"], at_2s["beta_n"]) == pytest.approx((-1.2, 2.2))
    # Where q is flat, rho is the root of normalised psi.
    np.testing.assert_allclose(at_2s["pressure"], 80 * (1 - DEVICE.rho**2), atol=0.3)
    np.testing.assert_allclose(at_2s["q"], 2)
    heating = [shot.info.settings[name] for name in ("ech_power", "ech_center", "ech_width")]
    assert heating == pytest.approx([1.2, 0.4, 0.05], abs=0.002)
    assert any("read as ms" in flag for flag in shot.info.flags)


def test_a_device_file_maps_any_node(path, tmp_path):
    nodes = {"second": "coil[F2]", "first": "coil[0]", "both": "coil[*]", "unsaid": "coil"}
    nodes["absent"] = "coil[F9]"
    lines = ['extends = "DIII-D"', 'sources.imas.onset = "summary/disruption/time/value"']
    for name, coil in nodes.items():
        lines += [f'signals.{name} = {{ role = "info", unit = "kA" }}']
        lines += [f'sources.imas.{name} = "pf_active/{coil}.current.data"']
    (tmp_path / "site.toml").write_text("\n".join(lines))
    shot = fetch_shot(path, load_device(tmp_path / "site.toml"), 199601)
    assert [shot.signals[name][100] for name in ("second", "first", "both")] == [2, 1, 3]
    assert shot.info.onset == 4.25
    assert all(why in str(shot.info.flags) for why in ("coil has 2 entries", "absent is left out"))


def test_each_default_is_a_node_of_a_data_dictionary():
    factories = [imas.IDSFactory(version) for version in VERSIONS]
    for node in {node for nodes in DEFAULTS.values() for node in nodes}:
        ids, path = re.sub(r"\[.*?\]", "", node).split("/")
        found = 0
        for factory in factories:
            try:
                found += bool(factory.new(ids).metadata[path.replace(".", "/")])
            except KeyError:
                continue
        assert found, node


def test_another_machine_and_the_hdf5_backend_are_named(tmp_path):
    with pytest.raises(InputError, match="from WEST, not DIII-D"):
        fetch_shot(write_shot(tmp_path / "a.nc", VERSIONS[1], "WEST"), DEVICE, 199601)
    with h5py.File(tmp_path / "master.h5", "w") as file:
        file.attrs["HDF5_BACKEND_VERSION"] = "1.0"
    with pytest.raises(InputError, match="HDF5 backend"):
        ingest(tmp_path / "A", tmp_path / "master.h5")


@pytest.mark.skipif(not VEST.is_dir(), reason=f"{VEST} is absent")
def test_a_measured_shot_is_read_with_a_drafted_device(tmp_path):
    (tmp_path / "vest.toml").write_text(draft_device(VEST))
    ingest(tmp_path / "A", VEST, device=tmp_path / "vest.toml")
    with imas.DBEntry(str(VEST / "vest-40282.nc"), "r", dd_version="3.41.0") as entry:
        peak = entry.get("magnetics").ip[0].data.max()
    shot = Archive.open(tmp_path / "A").shot(40282)
    assert np.nanmax(shot.signals["ip"]) == pytest.approx(peak, rel=0.05)
