import sys
from dataclasses import replace
from types import SimpleNamespace

import mdsthin
import numpy as np
import pytest
from mdsip_server import POINTS, Node, native_trees, serving
from native_layouts import DEVICE, with_gaps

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
    whole = (
        shot for shot in virtual_archive.read() if shot.signals.keys() == DEVICE.signals.keys()
    )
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
    info = fetch_shot(server.url, DEVICE, number).info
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
            return super().get(expression, *arguments)

    monkeypatch.setitem(sys.modules, "MDSplus", SimpleNamespace(Connection=Connection))
    assert "ip" in fetch_shot(f"{server.url}?client=MDSplus", DEVICE, FIRST, timeout=5).signals
    assert 5000 in timeouts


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
    statuses = ["ok", "ok", "missing", "wrong unit", "wrong times", "no node"]
    assert [checks[name].status for name in names] == statuses
    assert "NODATA" in checks["q0"].detail
    assert checks["aminor"].server_unit == "cm"
