import re
import sys
from dataclasses import replace
from types import SimpleNamespace

import mdsthin
import numpy as np
import pytest
from mdsip_server import POINTS, Node, native_trees, serving
from native_layouts import DEVICE, OWN_HARDWARE, rho_of_psi, with_gaps

from nextshot.data_pipeline.archive import Archive
from nextshot.data_pipeline.errors import InputError
from nextshot.data_pipeline.ingest.pipeline import fetch_shot, ingest
from nextshot.data_pipeline.sources.mdsplus import link as mds_link
from nextshot.data_pipeline.sources.mdsplus.doctor import check_server
from nextshot.data_pipeline.sources.mdsplus.link import ServerError

NUMBERS = range(199001, 199009)
FIRST, SECOND = NUMBERS[:2]
A_FILE = r"\EFIT01::TOP.RESULTS.AEQDSK:"
N1RMS = r"\MHD::N1RMS"


@pytest.fixture(scope="module")
def shots(virtual_archive):
    simulated = DEVICE.signals.keys() - {"dusbradial"}
    whole = (shot for shot in virtual_archive.read() if shot.signals.keys() >= simulated)
    return {
        number: with_gaps(replace(shot, info=shot.info.model_copy(update={"shot": number})), seed=0)
        for number, shot in zip(NUMBERS, whole, strict=False)
    }


@pytest.fixture
def server(shots, monkeypatch):
    monkeypatch.setattr(mds_link, "FIRST_PAUSE", 0)
    with serving(shots.values()) as server:
        yield server


def connect(server, timeout=10):
    return mdsthin.Connection(server.url.removeprefix("mdsplus://"), timeout=timeout)


def test_shots_come_back_with_their_settings_onsets_and_trees(tmp_path, server, shots):
    report = ingest(tmp_path / "A", [server.url], shots=[*NUMBERS, 199999])
    assert report.skipped == {199999: "the server has no data for it"}
    for back in Archive.open(tmp_path / "A").read():
        shot = shots[back.info.shot]
        assert back.info.outcome == shot.info.outcome
        assert back.info.survived == pytest.approx(shot.info.survived, abs=0.06)
        achieved = {"beta_n": pytest.approx(shot.info.settings["beta_n"], rel=0.05)}
        controls = {n: pytest.approx(v, abs=0.002) for n, v in shot.info.settings.items()}
        assert back.info.settings == controls | achieved
        assert back.signals.keys() == shot.signals.keys() - {"beta_n_target"}
        for name in ("ip", "pinj", "wmhd", "aminor", "te", "pressure", "q"):
            mean, again = (np.nanmean(s.signals[name][100:200], axis=0) for s in (shot, back))
            np.testing.assert_allclose(again, mean, atol=0.03 * mean.max(), err_msg=name)
        assert back.info.provenance["beta_n"] == f"EFIT01: {A_FILE}BETAN"
        assert back.volume[-1] == 18


def test_a_failed_open_does_not_store_the_shot_before(tmp_path, server):
    del server.shots[SECOND]["MHD"]
    with connect(server) as client:
        client.openTree("MHD", FIRST)
        with pytest.raises(mdsthin.exceptions.TreeFOPENR):
            client.openTree("MHD", SECOND)
        assert client.get(N1RMS).data().size == 7000  # the trap
    only_mhd = {"mdsplus": {n: DEVICE.sources["mdsplus"][n] for n in ("ip", "n1rms", "n2rms")}}
    device = DEVICE.model_copy(update={"sources": only_mhd})
    ingest(tmp_path / "A", [server.url], shots=[FIRST, SECOND], device=device)
    first, second = Archive.open(tmp_path / "A").read()
    assert ("n1rms" in first.signals, second.signals.keys()) == (True, {"ip"})
    assert second.info.outcome == "unresolved"


def test_a_late_reply_does_not_become_the_next_signal(server):
    server.late["1"] = 1
    with connect(server, timeout=0.3) as client:
        with pytest.raises(TimeoutError):
            client.get("1")
        assert client.get("2").data() == 1  # the trap
    clean = fetch_shot(server.url, DEVICE, FIRST)
    server.late[A_FILE + "LI"], server.fatal[N1RMS] = 1, 2
    back = fetch_shot(server.url, DEVICE, FIRST, timeout=0.5)
    assert (server.late[A_FILE + "LI"], server.fatal[N1RMS]) == (0, 0)
    np.testing.assert_equal(back.signals, clean.signals)


def test_retries_are_bounded_and_cost_only_their_signal(server):
    server.fatal[A_FILE + "LI"] = 100
    back = fetch_shot(server.url, DEVICE, FIRST)
    assert server.fatal[A_FILE + "LI"] == 97
    assert "the server gave no reply for li" in back.info.flags
    assert back.info.flags[-1] == "missing: li"


def test_ptdata2_s_zero_is_not_data(server):
    del server.shots[FIRST][POINTS]["bt"]
    with connect(server) as client:
        assert client.get(f'ptdata2("bt",{FIRST})').data().tolist() == [0]  # the trap
    assert "bt" not in fetch_shot(server.url, DEVICE, FIRST).signals


def test_no_heating_is_not_unknown_heating(server):
    server.shots[FIRST]["RF"] = {r"\TOP.ECH.TOTAL:ECHPWRC": Node(np.zeros(2), (np.zeros(2),))}
    del server.shots[SECOND]["RF"]
    assert fetch_shot(server.url, DEVICE, FIRST).info.settings["ech_power"] == 0
    assert "ech_power" not in fetch_shot(server.url, DEVICE, SECOND).info.settings


def test_gyrotrons_are_discovered_and_a_name_stays_a_name(server, shots):
    number = next(n for n, shot in shots.items() if shot.info.settings["ech_power"] > 0)
    trees = server.shots[number]
    del trees["AOT"], trees["RF"][r"\TOP.ECH.TOTAL:ECHPWRC"]
    trees["RF"][r"\TOP.ECH.SYSTEM_2.GYROTRON.NAME"] = Node("x;abort()")
    server.shots[number][POINTS]["bt"].data[:] = -1.88
    info = fetch_shot(server.url, OWN_HARDWARE, number).info
    assert info.settings["ech_power"] == pytest.approx(shots[number].info.settings["ech_power"])
    assert (info.settings["ech_center"], info.launch) == (pytest.approx(0.48, abs=0.01), "co")
    assert not any("abort" in expression.lower() for _, expression in server.requests)


def test_bad_equilibria_and_a_single_slice(server):
    trees = server.shots[FIRST]
    trees["EFIT01"][A_FILE + "CHISQ"].data[150] = 80
    fit = trees["ZIPFIT01"][r"\TOP.PROFILES.ETEMPFIT"]
    fit.data, fit.dims = np.full(121, 2.0), (fit.dims[0], np.array(3000.0))
    signals = fetch_shot(server.url, DEVICE, FIRST).signals
    assert np.isnan(signals["beta_n"][150]) and np.isnan(signals["q"][150]).all()
    assert np.flatnonzero(signals["te"][:, 0] == 2).tolist() == [150]


def test_a_late_analysis_completes_the_shot_and_whole_shots_are_not_fetched_again(
    tmp_path, server, shots
):
    del server.shots[SECOND]["ZIPFIT01"]
    report = ingest(tmp_path / "A", [server.url], shots=[FIRST, SECOND])
    assert "trees not there (yet): ZIPFIT01" in report.results[SECOND].flags
    server.shots[SECOND], server.requests = native_trees(shots[SECOND]), []
    report = ingest(tmp_path / "A", [server.url], shots=[FIRST, SECOND])
    assert [result.status for result in report.results.values()] == ["unchanged", "updated"]
    assert FIRST not in {shot for shot, _ in server.requests}
    assert "te" in Archive.open(tmp_path / "A").shot(SECOND).signals


def test_a_run_that_loses_its_server_keeps_its_shots_and_resumes(tmp_path, server):
    def lose_the_server(stage, done, total):
        server.mute = True

    with pytest.raises(ServerError, match="doesn't answer"):
        ingest(tmp_path / "A", [server.url], shots=NUMBERS, timeout=0.3, progress=lose_the_server)
    server.mute = False
    summary = ingest(tmp_path / "A", [server.url], shots=NUMBERS).summary()
    assert (summary["unchanged"], summary["added"]) == (4, 4)


def test_the_mdsplus_package_is_used_on_request(server, monkeypatch):
    timeouts = set()

    class Connection(mdsthin.Connection):
        def get(self, expression, *arguments, timeout=None):
            timeouts.add(timeout)
            if expression == N1RMS:
                raise mdsthin.exceptions.MdsException("%MDSPLUS-E-ERROR, Error")
            return super().get(expression, *arguments)

    monkeypatch.setitem(sys.modules, "MDSplus", SimpleNamespace(Connection=Connection))
    back = fetch_shot(f"{server.url}?client=MDSplus", DEVICE, FIRST, timeout=5)
    assert ("ip" in back.signals, back.info.flags[-1]) == (True, "missing: n1rms")
    assert not any("no reply" in flag for flag in back.info.flags)
    assert timeouts == {5000}


def test_any_error_that_the_server_answers_with_loses_only_that_signal(server):
    families = ("%LIB-", "%MDSPLUS-", "%SS-", "%SERVER-")
    known = mdsthin.exceptions.EXCEPTION_MAP
    for family, node in zip(families, ("LI", "Q0", "Q95", "KAPPA"), strict=True):
        failures = (
            n for n, error in known.items() if str(error()).startswith(family) and n % 2 == 0
        )
        server.errors[A_FILE + node] = next(failures, 12345678)  # or one that has no name
    flags = fetch_shot(server.url, DEVICE, FIRST).info.flags
    assert flags[-1] == "missing: li, q0, q95, kappa"
    assert [expression for _, expression in server.requests].count(A_FILE + "LI") == 1


def test_an_empty_name_is_no_gyrotron_and_no_node_s_name_is_too_long(server):
    server.shots[FIRST]["RF"][r"\TOP.ECH.SYSTEM_2.GYROTRON.NAME"] = Node("")
    del server.shots[FIRST]["RF"][r"\TOP.ECH.HAN:ECHANPOLANG"]
    fetch_shot(server.url, DEVICE, FIRST)
    asked = " ".join(expression for _, expression in server.requests)
    assert "NONE" not in asked
    assert max(map(len, re.findall(r"\w+", asked))) <= 12


def test_gyrotrons_are_not_summed_if_one_that_was_on_is_missing(server):
    tree = server.shots[FIRST]["RF"]
    del tree[r"\TOP.ECH.TOTAL:ECHPWRC"], tree[r"\TOP.ECH.HAN:ECHANDLFPWRC"]
    assert "ech_power" not in fetch_shot(server.url, DEVICE, FIRST).info.settings


def test_a_refused_login_is_named(server):
    server.admits = False
    with pytest.raises(ServerError, match=r"refuses the login.*login visitor"):
        fetch_shot(server.url.replace("//", "//visitor@"), DEVICE, FIRST)


def test_a_unit_that_the_server_states_is_converted_or_refused_by_name(server, shots):
    clean, trees = fetch_shot(server.url, DEVICE, FIRST), server.shots[FIRST]
    torque, gas = trees["NB"][r"\TINJ"], trees["NEUTRALS"][r"\TOP.GASFLOW.GASA:FLOW"]
    torque.data, torque.units = torque.data * 100, "N-cm"
    torque.dims, torque.time_units = (DEVICE.times,), "seconds"
    gas.units = "Volts"
    back = fetch_shot(server.url, DEVICE, FIRST)
    np.testing.assert_allclose(back.signals["tinj"], clean.signals["tinj"], rtol=1e-5)
    assert "gas" not in back.signals
    assert any("Volts can't be converted" in flag for flag in back.info.flags)


def test_a_point_s_label_is_shown_but_is_not_its_unit(server):
    checks = {check.quantity: check for check in check_server(server.url, DEVICE, FIRST)}
    told = [(checks[name].status, checks[name].server_unit) for name in ("ip_target", "density")]
    assert told == [("ok", "vo")] * 2


def test_the_target_is_read_from_its_point(server, shots):
    target = shots[FIRST].signals["beta_n_target"]
    server.shots[FIRST][POINTS]["bmtpwrtar"] = Node(target, (1e3 * DEVICE.times,))
    back = fetch_shot(server.url, DEVICE, FIRST)
    assert back.info.settings["beta_n"] == pytest.approx(shots[FIRST].info.settings["beta_n"], 1e-4)


def test_the_enclosed_volume_is_read_on_its_own_grid(server):
    psi, count = np.linspace(0.05, 0.999, 40) ** 2, len(DEVICE.times)
    rho = np.interp(psi, np.linspace(0, 1, 65), rho_of_psi(65))
    server.shots[FIRST]["EFIT01"] |= {
        r"\EFIT01::TOP.RESULTS.FLUXFUN.VOL": Node(np.tile(20 * rho**1.8, (count, 1)).T),
        r"\EFIT01::TOP.RESULTS.FLUXFUN.PSI": Node(np.tile(0.3 * psi - 0.4, (count, 1)).T),
        r"\EFIT01::TOP.RESULTS.GEQDSK:SSIMAG": Node(np.full(count, -0.4)),
        r"\EFIT01::TOP.RESULTS.GEQDSK:SSIBRY": Node(np.full(count, -0.1)),
    }
    volume = fetch_shot(server.url, DEVICE, FIRST).volume
    np.testing.assert_allclose(volume, 20 * DEVICE.rho**1.8, atol=0.02)


@pytest.mark.parametrize("url", ["https://127.0.0.1", "mdsplus://", "mdsplus://127.0.0.1:port"])
def test_a_bad_url_is_refused(url):
    with pytest.raises(InputError, match="mdsplus://"):
        fetch_shot(url, DEVICE, FIRST)


def test_the_doctor_finds_missing_nodes_and_wrong_units(server):
    trees = server.shots[FIRST]
    trees["EFIT01"][A_FILE + "Q0"].data = None
    trees["NB"][r"\PINJ"].data *= 1e3
    trees["NB"][r"\TINJ"].dims = (DEVICE.times,)
    checks = {check.quantity: check for check in check_server(server.url, DEVICE, FIRST)}
    names = ("li", "LEIA", "q0", "pinj", "tinj", "beta_n_target")
    statuses = ["ok", "ok", "missing", "wrong unit", "wrong times", "missing"]
    assert [checks[name].status for name in names] == statuses
    assert "NODATA" in checks["q0"].detail
    assert checks["aminor"].server_unit == "cm"
