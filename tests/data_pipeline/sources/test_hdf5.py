import h5py
import numpy as np
import pytest
import xarray as xr
from native_layouts import DEVICE, OWN_HARDWARE, write_data_fetching, write_disruption_py

from nextshot.data_pipeline.archive import Archive
from nextshot.data_pipeline.deposition import cell_volumes
from nextshot.data_pipeline.errors import InputError
from nextshot.data_pipeline.ingest.pipeline import fetch_shot, ingest
from nextshot.data_pipeline.shot import enclosed_volume

FLAT_TOP = slice(100, 270)


@pytest.fixture(scope="module")
def shot(virtual_archive):
    heated = (i for i in virtual_archive.infos if i.stable_until and i.settings["ech_power"] > 1)
    return virtual_archive.shot(next(heated).shot)


@pytest.fixture
def read_changed(tmp_path, shot):
    """Read the shot back with datasets scaled, added, or left out if their factor is None."""

    def read(device=DEVICE, **factors):
        path = write_data_fetching(tmp_path / "a.h5", [shot])
        with h5py.File(path, "r+") as file:
            group = file[str(shot.info.shot)]
            for name, factor in factors.items():
                values = group.pop(name)[()] if name in group else np.ones(300)
                if factor is not None:
                    group[name] = factor(values) if callable(factor) else values * factor
        return fetch_shot(path, device, shot.info.shot)

    return read


def test_every_signal_comes_back_in_its_unit_and_on_rho(shot, read_changed):
    back = read_changed()
    assert back.signals.keys() == shot.signals.keys()
    for name, values in shot.signals.items():
        mean = values[FLAT_TOP].mean(axis=0)
        error = np.abs(back.signals[name][FLAT_TOP].mean(axis=0) - mean).max()
        assert error < 0.03 * np.abs(mean).max(), name
    total = back.signals["ech_deposition"] @ cell_volumes(enclosed_volume(DEVICE, back))
    np.testing.assert_allclose(total[FLAT_TOP], back.signals["ech_power"][FLAT_TOP], rtol=1e-5)


def test_without_rhovn_rho_comes_from_q(read_changed):
    psi = np.linspace(0, 1, 33)
    back = read_changed(
        rhovn=None,
        qpsi_EFIT01=lambda q: 0 * q + 1 + 2 * psi,
        pres_EFIT01=lambda p: 0 * p + 5e4 * np.sqrt((psi + psi**2) / 2),
    )
    np.testing.assert_allclose(back.signals["pressure"][150], 50 * DEVICE.rho, atol=1e-3)


@pytest.mark.parametrize(
    ("dataset", "factor", "name", "flag"),
    [
        ("ech_pwr_total", 1e-3, "ech_power", "ech_power is implausible in W, so it is read as kW"),
        ("pinj", 1e3, "pinj", "pinj is implausible in kW, so it is read as W"),
        ("n1rms", 1e-4, "n1rms", "n1rms is implausible in G, so it is read as T"),
        ("aminor_EFIT01", 100, "aminor", "aminor is implausible in m, so it is read as cm"),
    ],
)
def test_a_wrong_unit_is_caught(read_changed, dataset, factor, name, flag):
    back = read_changed(**{dataset: factor})
    np.testing.assert_allclose(back.signals[name], read_changed().signals[name], rtol=1e-5)
    assert flag in back.info.flags


def test_a_size_that_no_unit_explains_is_left_out(read_changed):
    back = read_changed(betan_EFIT01=40)
    assert "beta_n" not in back.signals
    assert back.info.flags[0].startswith("beta_n is left out")


def test_a_shot_without_plasma_is_not_taken_for_one_in_kiloamperes(read_changed):
    with pytest.raises(InputError, match="no plasma"):
        read_changed(ip=2e-3)


def test_an_idle_gyrotron_s_noise_is_not_taken_for_kilowatts(read_changed):
    noise = np.random.default_rng(0).normal(1000, 500, 300)
    assert read_changed(ech_pwr_total=lambda _: noise).info.settings["ech_power"] == 0


def test_without_a_profile_the_aim_is_estimated_from_the_mirrors_and_marked(read_changed):
    info = read_changed(OWN_HARDWARE, bt=lambda bt: 0 * bt - 1.88, **{"EC.QRFE": None}).info
    assert info.settings["ech_center"] == pytest.approx(0.48, abs=0.01)  # published, for 110°
    assert "ech_center and ech_width are estimated from mirror angles" in info.flags


@pytest.mark.parametrize(
    ("device", "changes", "why"),
    [
        (DEVICE, {}, "the table is illustrative"),
        (OWN_HARDWARE, {"bt": lambda bt: 0 * bt + 1.2}, "the field is outside"),
        (OWN_HARDWARE, {"dssdenest": lambda n: 0 * n + 7}, "the density is outside"),
        (OWN_HARDWARE, {"ech_polang": 99 / 110}, "mirror is outside"),
        (OWN_HARDWARE, {"ech_aziang": 180 / 200}, "the table is for co launch"),
        (OWN_HARDWARE, {"ech_pwr": 0.5}, "covers only 50%"),
    ],
)
def test_no_aim_comes_from_a_table_that_does_not_hold(read_changed, device, changes, why):
    info = read_changed(device, **changes, **{"EC.QRFE": None}).info
    assert "ech_center" not in info.settings
    assert any(why in flag for flag in info.flags)


def test_reading_a_shot_again_drops_an_estimate_that_no_longer_holds(tmp_path, shot):
    path = write_data_fetching(tmp_path / "a.h5", [shot], without=["EC.QRFE"])
    for device, is_known in ((OWN_HARDWARE, True), (DEVICE, False)):
        ingest(tmp_path / "A", [path], device=device)
        assert ("ech_center" in Archive.open(tmp_path / "A").infos[0].settings) == is_known


def test_rho_ech_is_the_aim_and_its_zeros_are_not(read_changed):
    mostly_unavailable = {"EC.RHO_ECH": lambda one: np.where(np.arange(300) % 4, 0, 0.3 * one)}
    info = read_changed(OWN_HARDWARE, **mostly_unavailable, **{"EC.QRFE": None}).info
    assert info.settings["ech_center"] == 0.3


@pytest.mark.parametrize("total", [np.full(300, np.nan), [np.nan, 0, 0, *[np.nan] * 297], []])
def test_an_empty_total_is_no_ech_unless_something_else_shows_power(read_changed, total):
    empty = {"ech_pwr_total": lambda _: total}
    assert read_changed(**empty, ech_pwr=0).info.settings["ech_power"] == 0
    assert read_changed(**empty, **{"EC.PECH": 1.2e6}).info.settings["ech_power"] == 1.2
    assert read_changed(**empty).info.settings["ech_power"] > 1


def test_one_gyrotron_s_power_is_not_the_total(read_changed):
    first = dict.fromkeys(("ech_pwr", "ech_names"), lambda rows: rows[:1])
    assert "ech_power" not in read_changed(ech_pwr_total=None, **first).info.settings


@pytest.mark.parametrize(("factor", "counts"), [(1, True), (1.2, False), (0.8, False), (0, False)])
def test_the_target_counts_only_if_the_plasma_follows_it(shot, read_changed, factor, counts):
    target = factor * shot.signals["beta_n_target"][:300]
    back = read_changed(beta_n_target=None, bmtpwrtar=lambda _: target)
    assert ("beta_n_target" in back.signals) == counts
    level = pytest.approx(shot.info.settings["beta_n"], rel=1e-5 if counts else 0.05)
    assert back.info.settings["beta_n"] == level


@pytest.mark.parametrize(
    ("angle", "sign", "launch"),
    [(200, 1, "co"), (160, 1, "counter"), (200, -1, "counter"), (181, 1, "radial")],
)
def test_the_launch_direction(read_changed, angle, sign, launch):
    assert read_changed(ech_aziang=angle / 200, ip=sign).info.launch == launch


def test_the_volume_is_kept(tmp_path, shot):
    path = write_data_fetching(tmp_path / "a.h5", [shot])
    with h5py.File(path, "r+") as file:
        file[f"{shot.info.shot}/volume_EFIT01"] = np.full(300, 17.0)
    np.testing.assert_allclose(fetch_shot(path, DEVICE, shot.info.shot).volume, 17 * DEVICE.rho**2)


def test_huge_arrays_and_links_cost_only_their_shots(tmp_path, shot):
    path, other = write_data_fetching(tmp_path / "a.h5", [shot]), str(tmp_path / "other.h5")
    with h5py.File(other, "w") as file:
        file["1/ip"] = np.full(300, 1e6)
    layout = h5py.VirtualLayout((300,), float)
    layout[:] = h5py.VirtualSource(other, "1/ip", (300,))
    with h5py.File(path, "r+") as file:
        file["1"] = h5py.ExternalLink(other, "1")
        file["2/ip"] = h5py.ExternalLink(other, "1/ip")
        file["3/ip"] = h5py.SoftLink("/1/ip")
        file.create_group("4").create_virtual_dataset("ip", layout)
        file.create_dataset("5/ip", (300,), float, external=[(other, 0, 2400)])
        file.create_dataset("6/ip", (10**6, 10**6), float, chunks=(100, 100))
        file.create_group("7")
    report = ingest(tmp_path / "A", [path])
    assert report.kept == [shot.info.shot]
    assert all("links are not followed" in report.skipped[number] for number in range(1, 6))
    assert "over the limit" in report.skipped[6]
    assert report.skipped[7] == "it has no data"


@pytest.mark.parametrize(
    ("names", "message"),
    [(["times"], "over the limit"), (["shot", "time"], "over the limit"), (["x"], "neither")],
)
def test_a_huge_or_foreign_file_is_refused(tmp_path, names, message):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        for name in names:
            file.create_dataset(name, (10**12,), float, chunks=(100,))
    with pytest.raises(InputError, match=message):
        ingest(tmp_path / "A", [tmp_path / "a.h5"])
    assert not (tmp_path / "A").exists()


@pytest.mark.parametrize("engine", ["h5netcdf", "scipy"])
def test_netcdf_of_both_kinds_whole_and_cut_short(tmp_path, shot, engine):
    dataset, path = xr.load_dataset(write_disruption_py(tmp_path / "a.nc", [shot])), tmp_path / "b"
    dataset["time_until_disrupt"] = 4.0 - dataset["time"]
    dataset["li"][150] = np.nan
    dataset["p_nbi"] = (dataset["p_nbi"] / 1e3).assign_attrs(units="kW")
    dataset.to_netcdf(path, engine=engine, encoding={"li": {"_FillValue": 3.0}})
    back = fetch_shot(path, DEVICE, shot.info.shot)
    assert back.info.flags[0] == "unresolved: disruption at 4 s with no tearing mode"
    assert not any("implausible" in flag for flag in back.info.flags)
    assert back.signals["li"][150] == back.signals["li"][149]
    path.write_bytes(path.read_bytes()[:4000])
    with pytest.raises(InputError, match="cut short"):
        fetch_shot(path, DEVICE, shot.info.shot)
