import pytest
from starlette.applications import Starlette
from starlette.responses import PlainTextResponse
from starlette.routing import Route, WebSocketRoute
from starlette.testclient import TestClient
from starlette.websockets import WebSocketDisconnect

from nextshot.data_pipeline.errors import InputError
from nextshot.ui import guard

HERE, TOKEN = "http://127.0.0.1:8000", "a-long-secret"
BEARER = {"authorization": f"Bearer {TOKEN}"}


async def count_bytes(request):
    return PlainTextResponse(str(len(await request.body())))


async def greet(socket):
    await socket.accept()
    await socket.send_text("hello")


def client(token=None, sign_in=False):
    routes = [
        WebSocketRoute("/ws", greet),
        Route("/{any:path}", count_bytes, methods=["GET", "POST"]),
    ]
    options = {"health": ("/health",), "uploads": "/upload", "sign_in": sign_in}
    return TestClient(guard.Guard(Starlette(routes=routes), token=token, **options), HERE)


def connects(browser, headers):
    try:
        with browser.websocket_connect("ws://127.0.0.1:8000/ws", headers=dict(headers)) as socket:
            return socket.receive_text() == "hello"
    except WebSocketDisconnect:
        return False


def test_with_a_token_only_health_answers_without_it():
    guarded = client(TOKEN)
    assert guarded.get("/health").status_code == 200
    assert guarded.post("/health").status_code == 401
    for path in ("/", "/healthy", "/health/more", "/sign-in"):
        assert guarded.get(path).status_code == 401
        assert guarded.get(path, headers=BEARER).status_code == 200
    for wrong in ("Bearer", f"Bearer {TOKEN}x", TOKEN, f"Basic {TOKEN}", "Bearer é".encode()):
        assert guarded.get("/", headers={"authorization": wrong}).status_code == 401
    assert connects(guarded, BEARER)
    assert not connects(guarded, {})


def test_a_browser_trades_the_token_for_a_cookie():
    browser = client(TOKEN, sign_in=True)
    page = browser.get("/", headers={"accept": "text/html"})
    assert (page.status_code, "<form" in page.text) == (401, True)
    assert "not this server's token" in browser.post("/sign-in", data={"token": "no"}).text
    assert not connects(browser, {})
    signed = browser.post("/sign-in", data={"token": TOKEN}, follow_redirects=False)
    assert "HttpOnly" in signed.headers["set-cookie"]
    assert TOKEN not in signed.headers["set-cookie"]
    assert browser.get("/").status_code == 200
    assert connects(browser, {})

    cookie = {"cookie": signed.headers["set-cookie"].split(";")[0]}
    assert client(TOKEN, sign_in=True).get("/", headers=cookie).status_code == 200
    assert client("a-new-secret", sign_in=True).get("/", headers=cookie).status_code == 401


@pytest.mark.parametrize("token", [None, TOKEN])
@pytest.mark.parametrize(
    "foreign",
    [
        {"origin": "http://other.example"},
        {"origin": "http://127.0.0.1:8001"},
        {"origin": "null"},
        {"sec-fetch-site": "cross-site"},
    ],
)
def test_a_page_from_another_origin_cannot_write(token, foreign):
    guarded = client(token)
    assert guarded.post("/", headers=BEARER | foreign).status_code == 403
    assert not connects(guarded, BEARER | foreign)
    assert guarded.post("/", headers=BEARER | {"origin": HERE}).status_code == 200
    assert connects(guarded, BEARER | {"origin": HERE})


def test_no_other_page_may_frame_this_one():
    assert client().get("/").headers["content-security-policy"] == "frame-ancestors 'self'"


def test_without_a_token_only_loopback_names_are_answered():
    for host in ("localhost:8000", "127.0.0.1", "[::1]:8000"):
        assert client().get("/", headers={"host": host}).status_code == 200
    for host in ("other.example:8000", "localhost.example", "127.0.0.1.example"):
        assert client().get("/", headers={"host": host}).status_code == 403
        assert client(TOKEN).get("/", headers=BEARER | {"host": host}).status_code == 200


def test_bodies_have_limits_whether_or_not_they_state_their_length(monkeypatch):
    monkeypatch.setattr(guard, "LARGEST_UPLOAD", 2 * guard.LARGEST_BODY)
    for path, limit in (("/", guard.LARGEST_BODY), ("/upload", guard.LARGEST_UPLOAD)):
        assert client().post(path, content=b"x" * limit).text == str(limit)
        assert client().post(path, content=b"x" * (limit + 1)).status_code == 413
        assert client().post(path, content=iter([b"x" * limit, b"x"])).status_code == 413


@pytest.mark.parametrize("host", ["0.0.0.0", "::", "", "control-room.example"])
def test_any_address_but_loopback_needs_a_token(host, monkeypatch):
    monkeypatch.setattr(guard.socket, "create_server", lambda *_, **__: "bound")
    with pytest.raises(InputError, match="NEXTSHOT_TOKEN"):
        guard.reserve(host, 0, None)
    assert guard.reserve(host, 0, TOKEN) == "bound"


def test_a_port_in_use_is_refused_in_words():
    with guard.reserve("127.0.0.1", 0, None) as taken, pytest.raises(InputError, match="--port"):
        guard.reserve("127.0.0.1", taken.getsockname()[1], None)


def test_a_blank_token_is_none_and_an_unsendable_one_is_refused(monkeypatch):
    monkeypatch.setenv("NEXTSHOT_TOKEN", " \n")
    assert guard.read_token() is None
    monkeypatch.setenv("NEXTSHOT_TOKEN", "zwölf")
    with pytest.raises(InputError, match="ASCII"):
        guard.read_token()
