import json
from datetime import date

import pytest
from django.conf import settings
from django.core.exceptions import ImproperlyConfigured
from hypothesis import given
from hypothesis import strategies as st

from tendril.core import events
from tendril.core.errors import Invalid
from tendril.core.http import bodies, problems
from tendril.core.http.deprecation import deprecated

THINGS = "/api/v1/things"
BROWSER = {"Accept": "text/html,*/*"}


def problem(reply, status, code):
    body = reply.json()
    assert (reply.status_code, body["status"], body["code"]) == (status, status, code)
    assert reply.headers["Content-Type"] == "application/problem+json"
    assert all(body[member] for member in ("type", "title", "detail", "hint"))
    assert all(reply.headers[f"RateLimit-{name}"].isdigit() for name in ("Limit", "Remaining", "Reset"))
    return body["detail"]


def nested(depth):
    return b"[" * depth + b"]" * depth


@pytest.mark.parametrize(
    ("method", "path", "status", "code"),
    [
        ("GET", "/api/v1/nothing", 404, "NOT_FOUND"),
        ("POST", "/nothing", 404, "NOT_FOUND"),
        ("PURGE", "/nothing", 404, "NOT_FOUND"),
        ("POST", f"{THINGS}/", 404, "NOT_FOUND"),
        ("GET", f"{THINGS}/a%00b", 404, "NOT_FOUND"),
        ("PUT", THINGS, 405, "METHOD_NOT_ALLOWED"),
        ("OPTIONS", THINGS, 405, "METHOD_NOT_ALLOWED"),
        ("GET", f"{THINGS}?limit=%00", 400, "INVALID_TEXT"),
        ("GET", f"{THINGS}?{'a=1&' * (settings.DATA_UPLOAD_MAX_NUMBER_FIELDS + 1)}", 400, "BAD_REQUEST"),
        ("GET", f"{THINGS}/crash", 500, "INTERNAL_ERROR"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_every_failure_is_a_problem(web, method, path, status, code):
    problem(web.request(method, path), status, code)


def test_a_wrong_method_lists_the_right_ones(web):
    assert web.put(THINGS).headers["Allow"] == "GET, POST"
    assert web.head(THINGS).status_code == 200


def test_a_crash_goes_to_the_log_and_not_to_the_caller(web, caplog):
    assert "a secret of the server" not in web.get(f"{THINGS}/crash").text
    assert "RuntimeError: a secret of the server" in caplog.text


def test_an_error_may_quote_a_file_name_that_is_not_utf_8(rf):
    reply = problems.reply(rf.get("/"), Invalid("IN_THE_WAY", "caf\udce9 has edits.", "Move caf\udce9."))
    assert json.loads(reply.content)["hint"] == "Move caf\\udce9."


def test_an_unknown_host_is_refused_except_by_health(web):
    assert "elsewhere.test" in problem(web.get(THINGS, headers={"Host": "elsewhere.test"}), 400, "BAD_HOST")
    assert web.get("/health", headers={"Host": "10.1.2.3"}).json() == {"status": "ok", "service": "task-store"}
    page = web.get("/admin/login/", headers={"Host": "elsewhere.test", **BROWSER})
    assert page.status_code == 400
    assert "TENDRIL_ALLOWED_HOSTS" in page.text


def test_plain_json_gets_the_short_error(bearing):
    reply = bearing().get(THINGS, headers={"Accept": "application/json"})
    assert reply.headers["Content-Type"] == "application/json"
    assert set(reply.json()) == {"code", "message", "hint"}
    problem(bearing().get(THINGS, headers={"Accept": "application/json, */*"}), 401, "UNAUTHORIZED")


@pytest.mark.parametrize("accept", ["*/*", "application/json"])
@pytest.mark.parametrize("path", ["/queue", "/tasks/a/b/c/d"])
def test_the_task_store_keeps_its_error_key(bearing, path, accept):
    body = bearing().get(path, headers={"Accept": accept}).json()
    assert body["error"] == body["detail"]


def test_browsers_get_pages(bearing):
    browser = bearing()
    assert browser.get("/").headers["Location"] == "/admin/"
    for path, status in [("/nothing", 404), ("/page", 503)]:
        page = browser.get(path, headers=BROWSER)
        assert (page.status_code, page.headers["Content-Type"]) == (status, "text/html; charset=utf-8")
        assert "password" not in page.text
    assert browser.get("/page").json()["code"] == "DATABASE_UNAVAILABLE"


@pytest.mark.parametrize(
    ("body", "code", "named"),
    [
        (b'{"a": ', "INVALID_JSON", "column"),
        (b'{"a": NaN}', "INVALID_JSON", "JSON"),
        (b'{"a": 1e999}', "INVALID_JSON", "JSON"),
        (b'{"a": "\xff"}', "INVALID_JSON", "JSON"),
        ('{"a": 1}'.encode("utf-16"), "INVALID_JSON", "UTF-8"),
        (b'{"a": {"b": "x\\u0000"}}', "INVALID_TEXT", "a.b holds a NUL"),
        (b'{"a": {"\\u0000": 1}}', "INVALID_TEXT", "a holds a NUL"),
        (b'[{}, {"id": "T-2", "title": "\\ud800"}]', "INVALID_TEXT", "[1] (id 'T-2').title holds a lone surrogate"),
        (b'{"title": "\\udc00 x"}', "INVALID_TEXT", "title holds a lone surrogate"),
        (b'{"metadata": %s}' % nested(bodies.MAX_DEPTH), "TOO_DEEP", "metadata"),
        (nested(100_000), "INVALID_JSON", "depth"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_bad_body_names_its_cause(web, body, code, named):
    assert named in problem(web.post(THINGS, content=body), 400, code)


@pytest.mark.parametrize(
    ("body", "value"),
    [
        (b"", {}),
        (b"\r\n", {}),
        (b'\xef\xbb\xbf{"a":\r\n 1}\r\n', {"a": 1}),
        (b'"\\\\u0000 \\ud83c\\udf31"', "\\u0000 \N{SEEDLING}"),
        (nested(bodies.MAX_DEPTH), json.loads(nested(bodies.MAX_DEPTH))),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_body_is_json_whatever_its_type_says(web, body, value):
    form = {"Content-Type": "application/x-www-form-urlencoded; charset=utf-16"}
    assert web.post(THINGS, content=body, headers=form).json() == {"got": value}


TEXT = st.text(st.sampled_from('a\\u0"[{\0\ud800'), max_size=8)


@given(st.recursive(TEXT, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(TEXT, inner, max_size=3)))
def test_a_body_comes_through_whole_exactly_when_it_can_be_stored(value):
    def storable(part):
        if isinstance(part, str):
            return not {"\0", "\ud800"} & set(part)
        return all(map(storable, [*part, *part.values()] if isinstance(part, dict) else part))

    if storable(value):
        assert bodies.parse(json.dumps(value).encode()) == value
    else:
        with pytest.raises(Invalid, match="holds"):
            bodies.parse(json.dumps(value).encode())


@pytest.mark.parametrize("send", [bytes, lambda body: iter([body[:9], body[9:]])], ids=["whole", "chunked"])
def test_each_action_has_a_body_limit(web, send):
    at_limit = b"{}".ljust(bodies.MAX_BYTES)
    assert web.post(THINGS, content=send(at_limit)).status_code == 200
    assert "2,097,152" in problem(web.post(THINGS, content=send(at_limit + b" ")), 413, "BODY_TOO_LARGE")
    rows = json.dumps(["x" * 1000] * 3000).encode()
    assert web.post(f"{THINGS}/count", content=send(rows)).json() == {"rows": 3000}
    problem(web.post(f"{THINGS}/count", content=send(rows.ljust(5_000_001))), 413, "BODY_TOO_LARGE")


def test_validation_names_each_field(web):
    detail = problem(web.post(f"{THINGS}/validate", json={"parts": [{"size": 1}, {}]}), 400, "VALIDATION_ERROR")
    assert detail == "title: This field is required. parts[1].size: This field is required."


def test_views_may_return_drfs_and_djangos_responses(web):
    made = web.post(f"{THINGS}/validate", json={"title": "t", "parts": []})
    assert (made.status_code, made.json(), made.headers["Location"]) == (201, {"valid": True}, "/here")
    text = web.get(f"{THINGS}/text")
    assert (text.text, text.headers["X-Content-Type-Options"]) == ("plain", "nosniff")


def test_djangos_handler_gives_the_same_answers_as_the_gateway(web, api):
    for path in (f"{THINGS}/SHE-1.1", f"{THINGS}/text", f"{THINGS}/crash", "/queue", "/api/v1/nothing"):
        direct, through_django = web.get(path), api.get(path)
        assert direct.status_code == through_django.status_code
        assert direct.content.split(b',"caller"')[0] == through_django.content.split(b',"caller"')[0]
        assert all(name in through_django for name in direct.headers)
    assert "X-Frame-Options" not in web.get("/queue").headers  # so it met no middleware


def test_paging(web):
    for number in range(60):
        events.record("thing", number, str(number), "ada")
    assert len(web.get(THINGS).json()) == 50
    assert web.get(f"{THINGS}?limit=2&offset=58").json() == [{"action": "58"}, {"action": "59"}]
    assert web.get(f"{THINGS}?offset={10**30}").json() == []
    for query in ("limit=0", "limit=201", "limit=x", "limit=", "limit=\N{SUPERSCRIPT TWO}", "offset=-1"):
        assert query.split("=")[0] in problem(web.get(f"{THINGS}?{query}"), 400, "INVALID_PARAMETER")


def test_a_deprecated_operation_says_so_on_every_reply(web, bearing):
    for reply in (web.get(f"{THINGS}/old"), bearing().get(f"{THINGS}/old")):
        assert reply.headers["Deprecation"] == "@1798761600"
        assert reply.headers["Sunset"] == "Thu, 01 Jul 2027 00:00:00 GMT"
    assert "Deprecation" not in web.get(THINGS).headers


def test_a_sunset_needs_180_days_of_notice():
    deprecated(since=date(2027, 1, 1), sunset=date(2027, 6, 30))
    with pytest.raises(ImproperlyConfigured, match="2027-06-30"):
        deprecated(since=date(2027, 1, 1), sunset=date(2027, 6, 29))
