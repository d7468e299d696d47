"""Tasks, tokens, repositories, pauses, export and import against a real server."""

import json

import pytest

from tests.support.repos import make_repo
from tests.support.terminal import User, read_until


def test_a_task_defaults_to_tendril_and_the_only_repository(user, tmp_path):
    added = user.run("tasks", "add", "Please write elder", "--hitl", "--criterion", "Ripe", cwd=tmp_path)
    task = user.json("tasks", "show", added.stdout.strip())

    assert (task["assignee"], task["repo"], task["acceptanceCriteria"]) == ("tendril", "local/shop", ["Ripe"])
    assert 'will wait for a person: local/shop has land = "review"' in added.stderr
    assert "waits for a person" in user.run("tasks", "show", task["id"]).stdout
    assert user.json("tasks", "cancel", task["id"])["status"] == "cancelled"


@pytest.mark.slow
def test_clear_release_and_let_through(user):
    user.run("tasks", "add", "Decide", "--id", "ask me?", "--assignee", "bot", "--hitl")
    cleared = user.json("tasks", "clear", "ask me?", "Use blue")
    assert not cleared["hitl"] and "Use blue" in cleared["description"]

    user.server.client.post("/tasks/ask me%3F/claim", json={"claimedBy": "bot"}).raise_for_status()
    assert user.json("tasks", "release", "ask me?")["status"] == "pending"

    user.run("tasks", "cancel", "ask me?")
    user.run("tasks", "add", "Please write fig", "--id", "fig", "--after", "ask me?")
    assert "no log" in user.run("logs", "fig", status=1).stderr
    with user.started("logs", "-f", "fig") as logs:
        read_until(logs.stderr, "cancelled")
        user.run("tasks", "let-through", "fig")
        assert "writing fig" in logs.stdout.read()


@pytest.mark.slow
def test_a_file_of_tasks_is_added_whole_or_not_at_all_and_lists_are_paged(user, tmp_path):
    rows = [{"id": f"graph-{number}", "title": "Waits", "dependencies": ["absent"]} for number in range(3)]
    file = tmp_path / "tasks.json"
    file.write_text(json.dumps([*rows, {"title": 7}]))
    assert "title" in user.run("tasks", "add", "--file", file, "--assignee", "pager", status=1).stderr

    file.write_text(json.dumps(rows), "utf-8-sig")
    assert user.run("tasks", "add", "--file", file, "--assignee", "pager").stdout == "Added 3 tasks.\n"
    for state in ("blocked", "open"):
        page = user.json("tasks", "list", "--assignee", "pager", "--state", state, "--limit", 1, "--offset", 1)
        assert [task["id"] for task in page] == ["graph-1"]


@pytest.mark.slow
def test_a_token_has_only_the_rights_that_were_asked_for(user):
    user.run("token", "create", "forgot its rights", status=2)
    token = user.json("token", "create", "reader", "--scope", "plans:read")
    as_reader = {"env": {"TENDRIL_URL": user.server.url, "TENDRIL_TOKEN": token["rawToken"]}}

    user.run("plans", "list", **as_reader)
    assert "plans:write" in user.run("plans", "add", "No", status=5, **as_reader).stderr
    user.run("token", "revoke", token["id"])
    user.run("plans", "list", status=5, **as_reader)
    assert f"{token['id']}  reader  revoked" in user.run("token").stdout


def test_completion_offers_commands_and_only_harmless_ids(user):
    for task_id in ("comp-1", "comp-$(date)"):
        user.server.client.post("/tasks", json={"id": task_id, "title": "A task", "status": "done"}).raise_for_status()

    def offered(line):
        env = {"_TENDRIL_COMPLETE": "complete_bash", "COMP_WORDS": line, "COMP_CWORD": line.count(" ")}
        return user.run(env=env).stdout.split()

    assert offered("tendril pl") == ["plans"]
    assert offered("tendril tasks show comp") == ["comp-1"]


def test_a_list_call_loads_nothing_heavy(user):
    imports = user.run("plans", "list", env={"PYTHONPROFILEIMPORTTIME": "1"}).stderr
    imports += user.run("--help", env={"PYTHONPROFILEIMPORTTIME": "1"}).stderr
    loaded = {line.rpartition("|")[2].strip() for line in imports.splitlines()}

    assert "httpx" in loaded and not loaded & {"django", "celery", "mcp", "apprise"}


@pytest.mark.slow
def test_the_folder_picks_among_repositories_and_the_factory_pauses(new_user, tmp_path):
    user = new_user()
    blog = make_repo(tmp_path / "blog", {"posts/first.md": "Hello\n"})
    blog.git("worktree", "add", tmp_path / "linked")
    blog.git("clone", blog.path, tmp_path / "cloned")
    user.run("repos", "add", cwd=blog.path)

    assert "Name one with --repo" in user.run("plans", "add", "A", cwd=tmp_path, status=1).stderr
    for folder in (blog.path / "posts", tmp_path / "linked", tmp_path / "cloned"):
        assert user.json("plans", "add", "A post", cwd=folder)["repo"] == "local/blog"
    assert (len(user.json("plans", "list")), len(user.json("plans", "list", "--all"))) == (0, 3)

    user.run("pause", "lunch")
    report = user.json("doctor", status=1, env=user.server.env)  # it opens the database itself
    findings = {(found["check"], found["status"]): found for found in report}
    assert "lunch" in findings["pause", "warn"]["detail"]
    assert "local/blog has no gate" in findings["config", "fail"]["detail"]
    assert {("workers", "ok"), ("database", "ok"), ("server", "ok"), ("config", "ok")} <= findings.keys()
    user.run("resume")
    assert user.server.client.get("/api/v1/pauses").json() == []


@pytest.mark.slow
def test_export_then_import_gives_identical_tasks(user, start_server, tmp_path):
    odd = {"title": "Caf\u00e9 \x1b[2J \x9b \u202e \u2028", "status": "done", "metadata": {"deep": [1.5, None]}}
    task = user.server.client.post("/tasks", json=odd).json()
    exported = user.run("export").stdout
    assert not any(code in exported for code in "\x1b\x9b\u202e")
    exported = "".join(f"{row}\n" for row in exported.split("\n") if row and json.loads(row)["assignee"] != "tendril")
    other = User(start_server(), user.repo)
    rows = exported.count("\n")

    refused = other.run("import", "-", stdin=exported + '{"id": "x", "title": "X", "status": "odd"}\n', status=1)
    assert f"Row {rows + 1}" in refused.stderr and "status" in refused.stderr
    assert other.run("export").stdout == ""

    (file := tmp_path / "tasks.jsonl").write_text(exported, "utf-8-sig", newline="\r\n")
    assert other.json("import", file) == {"inserted": rows, "skipped": 0}
    assert f"Skipped {rows} that existed" in other.on_terminal("import", str(file))
    assert other.run("export").stdout == exported
    assert other.json("tasks", "show", task["id"])["title"] == odd["title"]
