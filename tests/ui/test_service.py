import io
import socket
import threading
import time
import zipfile
from concurrent.futures import ThreadPoolExecutor
from http.client import HTTPConnection

import httpx
import pytest
import uvicorn
from campaigns import CONTEXT, NEXT, SETTINGS, traced
from native_layouts import long_frame
from starlette.testclient import TestClient

from nextshot import Campaign
from nextshot.ui.service import create_service

TORE = {"shot": NEXT, "settings": SETTINGS, "onset": 2.84}


def connect(campaign, **options):
    return TestClient(create_service(Campaign.open(campaign.folder), **options), "http://localhost")


@pytest.fixture
def service(campaign):
    return connect(campaign)


def shot_file(onset=3.0):
    return long_frame([traced(NEXT, onset=onset)]).to_csv(index=False).encode()


def test_a_shot_from_proposal_to_history(service, campaign):
    proposal = service.post("/propose?who=Ada", json={"context": CONTEXT}).json()
    assert proposal["controls"] == campaign.proposal.controls
    assert service.post("/propose", json={"context": CONTEXT}).json()["id"] == proposal["id"]
    path = f"/proposals/{proposal['id']}"
    assert service.post(f"{path}/reject", json={"why": "wait"}).json()["decision"] == "rejected"
    assert service.post(f"{path}/accept").json()["decision"] == "accepted"

    assert "practice" in service.get(f"{path}/export").json()["detail"]
    files = zipfile.ZipFile(io.BytesIO(service.get(f"{path}/export?practice=true").content))
    assert files.read(files.namelist()[0]).startswith(b"COL_NAMES=|MW/m^3\n")

    recorded = service.post("/record", json={"shot": NEXT, "stable_until": 5.5}).json()
    assert recorded["settings"] == proposal["settings"]
    assert service.get("/history").json() == [recorded]
    assert service.get(path).json()["stale"]
    assert service.get("/status").json()["next_shot"] == NEXT + 1
    assert service.post("/notes", json={"text": "<b>=1</b>"}).status_code == 204
    rows = service.get("/logbook").json()
    assert (rows[1]["who"], rows[-1]["who"], rows[-1]["text"]) == ("Ada", "service", "<b>=1</b>")


def test_predict_and_edit_agree_with_the_library(service, campaign):
    forecast = service.post("/predict", json={"settings": SETTINGS}).json()
    assert forecast["p_stable"] == pytest.approx(campaign.predict(SETTINGS).p_stable)
    assert campaign.revision == 1
    edited = service.post("/edit", json={"settings": SETTINGS}).json()
    assert edited["controls"] == campaign.proposal.controls
    assert campaign.proposal.decision == "accepted"
    service.post("/record", json=TORE)
    assert service.post("/repeat", json={"of": NEXT}).json()["repeats"] == NEXT


def test_a_lost_gyrotron_is_left_out_of_the_next_plan(service):
    service.post("/hardware", json={"name": "G9", "out": True})
    assert [row["name"] for row in service.get("/hardware").json() if row["out"]] == ["G9"]
    beams = service.post("/propose", json={"context": CONTEXT}).json()["plan"]["steps"][0]["beams"]
    assert {beam["name"]: beam["power"] for beam in beams}["G9"] == 0


def test_retries_record_once_and_a_conflict_shows_both_versions(service, campaign):
    with ThreadPoolExecutor(4) as pool:
        replies = list(pool.map(lambda _: service.post("/record", json=TORE), range(4)))
    assert [reply.status_code for reply in replies] == [200] * 4
    assert campaign.revision == 2

    conflict = service.post("/record", json=TORE | {"onset": 3.5})
    assert conflict.status_code == 409
    assert [conflict.json()[name]["onset"] for name in ("recorded", "offered")] == [2.84, 3.5]
    assert campaign.shots[0].onset == 2.84
    service.post("/record", json=TORE | {"onset": 3.5, "correct": True})
    assert campaign.shots[0].onset == 3.5


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ('"onset": NaN', ["onset", "finite"]),
        ('"stable_until": Infinity', ["stable_until", "finite"]),
        ('"onset": 1e999', ["onset", "finite"]),
        ('"onset": -1', ["onset", "negative"]),
        ('"onset": 2840', ["onset", "milliseconds"]),
        ('"onset": true', ["onset", "number"]),
        ('"onset": 2, "settings": {"beta_n": NaN}', ["beta_n", "finite"]),
        ('"onset": 2, "settings": {"\\ud800": 1}', ["setting"]),
        ('"source": "shots.csv"', ["source", "not permitted"]),
        ('"fetch": true', ["--source"]),
    ],
)
def test_bad_input_is_refused_by_name(service, campaign, fields, words):
    body = f'{{"shot": {NEXT}, {fields}}}'
    reply = service.post("/record", content=body, headers={"content-type": "application/json"})
    assert reply.status_code == 422
    assert all(word in reply.json()["detail"] for word in words), reply.text
    assert campaign.revision == 1


def test_a_programmers_slips_get_remedies_for_http(service):
    def detail(reply):
        return reply.json()["detail"]

    assert "/openapi.json" in detail(service.get("/"))
    assert "Content-Type" in detail(service.post("/propose", data={"beta_n": 3}))
    as_json = {"content-type": "application/json"}
    assert "not JSON" in detail(service.post("/propose", content="{context", headers=as_json))
    refusals = [service.post("/record", json={"shot": NEXT, "onset": 2})]
    service.post("/record", json=TORE)
    number = service.post("/propose", json={"context": CONTEXT}).json()["id"]
    refusals += [
        service.post("/propose", json={}),
        service.post("/record", json=TORE | {"onset": 3}),
        service.get(f"/proposals/{number}/export"),
        service.get("/proposals/99"),
    ]
    assert [text for text in map(detail, refusals) if "--" in text or "`" in text] == []


def test_an_upload_is_labelled_and_recorded_once(service, campaign):
    for _ in range(2):
        reply = service.post(f"/upload?shot={NEXT}", content=shot_file())
        assert reply.json()["onset"] == pytest.approx(3.0, abs=0.03)
    assert campaign.revision == 2
    refusal = service.post(f"/upload?shot={NEXT + 1}", content=shot_file())
    assert refusal.json()["detail"].startswith(f"upload has no shot {NEXT + 1}")


def test_shots_are_fetched_from_the_servers_own_source(campaign, tmp_path):
    (tmp_path / "new.csv").write_bytes(shot_file(onset=4.0))
    service = connect(campaign, source=str(tmp_path / "new.csv"))
    reply = service.post("/record", json={"shot": NEXT, "fetch": True})
    assert reply.json()["onset"] == pytest.approx(4.0, abs=0.03)


def test_with_a_token_every_route_but_health_needs_it(campaign):
    service, bearer = connect(campaign, token="secret"), {"authorization": "Bearer secret"}
    paths = service.get("/openapi.json", headers=bearer).json()["paths"]
    open_paths = [
        path
        for path, methods in (paths | {"/openapi.json": ["get"]}).items()
        if any(
            service.request(method, path.format(id=2, shot=2)).status_code != 401
            for method in methods
        )
    ]
    assert open_paths == ["/health"]


def test_a_lost_log_is_a_503_with_the_remedy(service, campaign):
    (campaign.folder / "log.sqlite").unlink()
    for reply in (service.get("/health"), service.post("/record", json=TORE)):
        assert reply.status_code == 503


def test_an_experiment_is_planned_queued_told_and_updated(service, campaign):
    asked = {"ladder": {"beta_n": [3.0]}, "shots": 2, "without": []}
    (rung,) = service.post("/plan", json=asked).json()["rungs"]
    assert rung["settings"]["beta_n"] == 3.0 and len(rung["at_least"]) == 3
    assert service.post("/references", json={"like": {"ip": 1.4}}).json()[0]["values"]["ip"] > 1.3
    service.post("/scan", json={"scan": "ech_power=1,2"})
    first, *rest = service.post("/queue", json={"role": "control"}).json()
    assert service.post(f"/queue/{first['entry']}/remove").json() == rest
    assert service.post("/propose", json={}).json()["queued"] == rest[0]["entry"]
    assert service.post("/record", json=TORE | {"role": "control"}).json()["role"] == "control"
    assert service.get(f"/shots/{NEXT}/explanation").json()["shot"] == NEXT
    (told,) = service.post("/tell?who=Ada", json={"changed": True}).json()
    assert campaign.logbook()[-1].who == "Ada"
    assert service.post(f"/told/{told['entry']}/retract").json() == []
    assert service.post("/advice", json={}).json()["verdict"] == "go on"
    assert not service.post("/update", json={}).json()["new_model"]
    assert "Role" in service.get("/report").text


def test_endings_are_recorded_and_capped(service):
    for number, ending in enumerate(["disruption", {"disruption": 3.0}], NEXT):
        reply = service.post("/record", json=TORE | {"shot": number, "ending": ending}).json()
        assert list(reply["endings"]) == ["disruption"]
    assert service.post("/advice", json={}).json()["verdict"] == "stop"
    status = service.post("/goal", json={"require": ["disruption <= 0.1"]}).json()
    assert status["caps"] == {"disruption": 0.1} and "disruption" in status["endings"]


def test_a_retry_queues_nothing_more_unless_it_says_so(service, campaign):
    for path, asked in (("/queue", {"role": "control"}), ("/scan", {"scan": "ech_power=1,2"})):
        assert service.post(path, json=asked).json() == service.post(path, json=asked).json()
    assert len(campaign.queue) == 3
    assert len(service.post(path, json=asked | {"again": True}).json()) == 5


def test_a_preview_logs_nothing_and_a_download_says_what_it_replaces(service, campaign):
    accepted = campaign.edit(SETTINGS)
    path = f"/proposals/{campaign.propose(CONTEXT).id}/export?practice=true"
    assert service.get(f"{path}&preview=true").status_code == 200
    assert campaign.accepted == accepted
    with pytest.warns(UserWarning, match="in place of"):
        assert f"replaces proposal {accepted.id}" in service.get(path).headers["warning"]


@pytest.mark.parametrize(("route", "slots"), [("plan", 2), ("update", 1)])
def test_slow_requests_have_slots_and_end_with_their_clients(campaign, monkeypatch, route, slots):
    began, ended = threading.Semaphore(0), threading.Semaphore(0)

    def endless(campaign, *, progress, **asked):
        began.release()
        try:
            for step in range(3000):
                progress("Working", step, 3000)
                time.sleep(0.02)
        finally:
            ended.release()

    monkeypatch.setattr(Campaign, route, endless)
    server = uvicorn.Server(uvicorn.Config(create_service(campaign), log_level="error"))
    with socket.create_server(("127.0.0.1", 0)) as own, ThreadPoolExecutor(1) as pool:
        pool.submit(server.run, [own])
        host, port = own.getsockname()
        try:
            clients = [HTTPConnection(host, port) for _ in range(slots)]
            for client in clients:
                client.request("POST", f"/{route}", "{}", {"content-type": "application/json"})
                assert began.acquire(timeout=30)
            assert httpx.post(f"http://{host}:{port}/{route}", json={}).status_code == 503
            assert httpx.get(f"http://{host}:{port}/health").status_code == 200
            for client in clients:
                client.close()
                assert ended.acquire(timeout=30)
        finally:
            server.should_exit = True


def test_a_goal_is_set_and_pursued(service):
    aims = {"maximize": "wmhd", "free": ["beta_n"], "require": ["ech_power <= 1"]}
    assert service.post("/goal", json=aims).json()["goal"]["name"] == "wmhd"
    assert (
        service.get("/openapi.json").json()["components"]["schemas"]["Context"]["properties"] == {}
    )
    assert service.post("/record", json=TORE | {"measured": {"wmhd": 1.1}}).status_code == 200
    proposal = service.post("/propose", json={"chance": 0.4}).json()
    low, high = proposal["outlook"]["value"]["interval"]
    assert low < 1.1 < high and proposal["controls"]["ech_power"] <= 1
    assert proposal["outlook"]["goal"]["chance"] == 0.4
    assert service.post("/goal", json={"chance": 7}).json()["field"] == "chance"
