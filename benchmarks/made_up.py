"""A made-up factory for benchmarks and the console's tests, written straight into the database."""

import random
from datetime import timedelta
from itertools import pairwise

from django.apps import apps
from django.contrib import admin
from django.contrib.auth.models import User
from django.db import transaction
from django.http import HttpRequest
from django.utils import timezone

from plans import logs, sizes
from plans.dispatch.models import Assignment
from plans.merge_queue.models import Entry
from plans.models import Annotation, Diff, LogLine, ParentLink, Plan, Proposal, Run, Turn
from plans.standing import LANDING, NEEDS_A_PERSON
from tasks.models import Dependency, PullRequest, Task, stamp
from tendril.core.admin.display import url_for, url_of
from tendril.core.db import sql
from tendril.core.ids import new_id
from tendril.core.models import Event, Token, Worker
from verification.models import Flake, GateResult, Report
from worktrees.config import Config
from worktrees.models import Repository, SavedWork, Worktree

DAYS = 90
VERBS = ("Add", "Fix", "Speed up", "Document", "Validate", "Simplify", "Cache", "Test")
THINGS = ("the cart total", "coupon codes", "the invoice export", "search by SKU", "refunds", "the stock report")
AGENTS = ("claude-code", "codex", "gemini")
GATES = {"lint": 4, "build": 20, "tests": 75}  # seconds
TASK_STATUSES = ["pending"] * 5 + ["merged"] * 9 + ["done"] * 2 + ["in_progress", "blocked", "pr_open", "cancelled"]
MERGED = {"standing": "merged", "waiting": "", "landing_by": "admin"}
REVIEW = {"standing": "held", "waiting": "REVIEW", "detail": "Review it and merge it."}
FAILED = {"standing": "failed", "waiting": "FAILURE", "failure_code": "GATES_FAILED"}
PLAN_STATES = [
    REVIEW,
    {"standing": "draft", "waiting": "APPROVAL"},
    FAILED | {"detail": "tests failed after 3 attempts."},
    {"standing": "running", "waiting": "", "phase": "agent", "detail": "Attempt 1 of 3: the agent is working."},
    {"standing": "queued", "waiting": "QUEUE", "landing_by": "admin", "detail": "Waiting for its turn."},
    REVIEW | {"waiting": "PROTECTED", "protected_changes": ["shop/part_0.py"]},
    FAILED | {"waiting": "QUESTION", "failure_code": "NEEDS_ANSWER", "detail": "Should a refund include shipping?"},
    *[MERGED] * 43,
]
SMALL_DIFF = "diff --git a/cart.py b/cart.py\n--- a/cart.py\n+++ b/cart.py\n@@ -1 +1 @@\n-DIGITS = 3\n+DIGITS = 2\n"
FINDING = {
    "path": "tests/test_cart.py",
    "kind": "behaviour",
    "reason": "1 old test fails on the new code.",
    "old_tests": [{"id": "tests/test_cart.py::test_total[eur]", "message": "assert 10.0 == 10.01"}],
    "edits": [{"test": "test_total", "before": "assert total(cart) == 10.01", "after": "assert total(cart) == 10.0"}],
}
OPINION = {
    "agent": "codex",
    "verdict": "unsure",
    "summary": "Stored invoices may now differ by a cent.",
    "comments": [{"path": "cart.py", "line": 1, "text": "Yen have no decimals."}],
}


@transaction.atomic
def fill(tasks: int, plans: int, *, seed: int = 0) -> None:
    """Add that many tasks and plans, spread over three months, with their events, runs and reports."""
    chance = random.Random(seed)
    config = Config.model_validate({"gates": {name: {"run": f"make {name}"} for name in GATES}}).model_dump(mode="json")
    seen = {"is_url": True, "base_branch": "main", "base_commit": "5e1f" * 10, "config": config}
    repositories = [
        Repository.objects.get_or_create(name=name, source=f"https://git.invalid/{name}", defaults=seen)[0]
        for name in ("acme/shop", "acme/api", "acme/docs")
    ]
    _store(_tasks(tasks, seed, repositories, chance) + _plans(plans, seed, repositories, chance, PLAN_STATES))
    _surroundings(min(plans // 20, 20), seed, repositories[0])


@transaction.atomic
def fill_history(count: int, *, seed: int) -> None:
    """Add as many tasks as plans to a real instance. None of them gives its worker anything to do."""
    chance, repositories = random.Random(seed), list(Repository.objects.all())
    resting = [state for state in PLAN_STATES if state["standing"] not in ("running", "queued")]
    _store(_tasks(count, seed, repositories, chance) + _plans(count, seed, repositories, chance, resting))


@transaction.atomic
def enlarge(plan: Plan, *, files: int, lines: int, log_bytes: int) -> None:
    """Give a plan a diff of `files` times `lines` lines, a comment on it, and a log."""
    patches = []
    for file in range(files):
        path = f"shop/part_{file}.py"
        body = "".join(
            f"+def price_{n}(cart):\n+    return round(cart.total * {n} / 100, 2)\n" for n in range(lines // 2)
        )
        patches.append(f"diff --git a/{path} b/{path}\n--- a/{path}\n+++ b/{path}\n@@ -1 +1,{lines} @@\n-pass\n{body}")
    Diff.objects.update_or_create(plan=plan, defaults={"text": "".join(patches)})
    Plan.objects.filter(pk=plan.pk).update(size=sizes.of("".join(patches)))
    Annotation.objects.create(
        plan=plan, text="Use Decimal here.", path="shop/part_0.py", line=2, commit=plan.commit, author="admin"
    )
    output = "tests/test_cart.py::test_total PASSED\n" * 12
    steps = [("text", "I will run the tests."), ("tool", "Bash: pytest -v"), ("output", output)]
    place = {"plan_id": plan.pk, "run_id": plan.runs.get().pk}
    Turn.objects.create(run_id=place["run_id"], repository=plan.repository, agent=plan.agent, attempt=1, seconds=140)
    rounds = min(log_bytes, logs.START_BYTES + logs.END_BYTES) // sum(len(text) for _, text in steps)
    sql.insert([sql.build(LogLine, kind=kind, text=text, size=len(text), **place) for kind, text in steps * rounds])


@transaction.atomic
def stack(height: int, *, seed: int) -> list[Plan]:
    """Add a chain of plans that wait for review, each with its task and a small diff. The first changes a test."""
    repository = Repository.objects.order_by("name").last()
    _store(_plans(height, seed, [repository], random.Random(seed), [REVIEW]))
    plans = list(Plan.objects.filter(slug__startswith=f"plan-{seed}-").order_by("id"))
    gates = [{"name": name, "status": "passed", "success": True} for name in GATES]
    for plan in plans:
        task = Task.objects.create(id=plan.slug, title=plan.title, status="blocked", position=0)
        Assignment.objects.create(task=task.pk, task_created_at=task.created_at, plan=plan, status=task.status)
        diff = Diff.objects.create(plan=plan, text=SMALL_DIFF)
        plan.task, plan.size, plan.summary = task.pk, sizes.of(diff.text), "It rounds once now, in `total()`."
        plan.report, plan.verification = Report.objects.filter(subject=plan.pk).last(), {"gates": gates}
    plans[0].waiting, plans[0].protected_changes, plans[0].findings = "PROTECTED", [FINDING["path"]], [FINDING]
    plans[0].review = OPINION | {"commit": plans[0].commit}
    for plan in plans:
        plan.save()
    for parent, child in pairwise(plans):
        ParentLink.objects.create(parent=parent, child=child, repository=repository, commit=parent.commit)
    return plans


def _store(rows: list) -> None:
    for model in dict.fromkeys(map(type, rows)):
        sql.insert([row for row in rows if type(row) is model])


def _title(chance: random.Random) -> str:
    return f"{chance.choice(VERBS)} {chance.choice(THINGS)}"


def _tasks(count: int, seed: int, repositories: list[Repository], chance: random.Random) -> list:
    rows: list = []
    now = timezone.now()
    for number in range(count):
        key, status = f"T{seed}-{number}", TASK_STATUSES[number * 7 % len(TASK_STATUSES)]
        at = now - timedelta(days=DAYS * (1 - (number + 1) / count))
        needs = [f"T{seed}-{number - chance.randint(1, min(number % 10, 3))}"] if number % 10 else []
        agent, repo = f"bot-{number % 19}", chance.choice(repositories).name
        fields = {"title": _title(chance), "description": "Keep the public API as it is. " * 10, "repo": repo}
        if status != "pending":
            heard = now if status == "in_progress" else at
            fields |= {"claimed_by": agent, "claimed_at": stamp(at), "heard_at": heard, "cost_usd": chance.random()}
            fields |= {"cost_by": agent, "cost_at": heard}
        if status == "blocked":
            fields["blocked_reason"] = "The staging database refused the migration."
        fields |= {"hitl": number % 100 == 0, "session": f"sprint-{number // 100}", "created_at": at, "updated_at": at}
        rows.append(sql.build(Task, id=key, status=status, dependencies=needs, position=number, **fields))
        rows += [sql.build(Dependency, task_id=key, needs_id=need) for need in needs]
        about = {"at": at, "subject_type": "task", "subject_id": key}
        rows.append(sql.build(Event, action="created", actor="planner", **about))
        if status != "pending":
            rows.append(sql.build(Event, action="claimed", actor=agent, detail={"was": "pending"}, **about))
        if status == "pr_open":
            rows.append(sql.build(PullRequest, repo=repo, pr_number=seed * 10**6 + number, task_id=key, created_at=at))
    return rows


def _plans(count: int, seed: int, repositories: list[Repository], chance: random.Random, states: list[dict]) -> list:
    rows: list = []
    for number in range(count):
        state, key, commit = states[number % len(states)], new_id(), chance.randbytes(20).hex()
        at = timezone.now() - timedelta(days=DAYS * (1 - (number + 1) / count), hours=chance.random() * 9)
        own = {"repository_id": chance.choice(repositories).pk}
        spent = {"agent": chance.choice(AGENTS), "cost_usd": chance.random() * 2, "input_tokens": 48_000}
        names = {
            "id": key,
            "slug": f"plan-{seed}-{number}",
            "branch": f"tendril/plan-{seed}-{number}",
            "commit": commit,
        }
        times = {"created_at": at - timedelta(minutes=chance.randint(5, 90)), "moved_at": at, "queued_at": at}
        times["needs_person_since"] = at if state["waiting"] in NEEDS_A_PERSON else None
        landed = {"landed_at": at, "landed_commit": commit} if state is MERGED else {}
        text = {"title": _title(chance), "description": "Round **once**, in `total()`.\n\n- Keep the API\n- Add a test"}
        rows.append(sql.build(Plan, created_by="admin", **names, **text, **times, **landed, **state, **own, **spent))
        outcome = state.get("failure_code", "OK")
        rows.append(sql.build(Run, plan_id=key, started_by="admin", created_at=at, ended_at=at, outcome=outcome))
        rows.append(sql.build(Turn, attempt=1, seconds=140, reported_at=at, **own, **spent))
        if state["standing"] in LANDING:
            rows.append(sql.build(Entry, plan_id=key, commit=commit, fork=commit))
        for action in ("created", "approved", "started"):
            rows.append(sql.build(Event, at=at, actor="admin", subject_type="plan", subject_id=key, action=action))
        for attempt, success in enumerate(chance.choice([[True], [True], [False, True]]), start=1):
            report = {"commit": commit, "tree": commit, "subject": key, "attempt": attempt, "success": success}
            rows.append(sql.build(Report, id=new_id(), created_at=at + timedelta(seconds=attempt), **report, **own))
            rows += _gates(rows[-1], chance)
    return rows


def _gates(report: Report, chance: random.Random) -> list[GateResult]:
    failure = {
        "status": "failed",
        "reason": "1 test failed",
        "failed_tests": [{"id": "tests/test_cart.py::test_total", "message": "assert 10.01 == 10.0"}],
        "excerpt": "    def test_total():\n>       assert total(cart) == 10.0\nE       assert 10.01 == 10.0",
    }
    return [
        sql.build(
            GateResult,
            report_id=report.pk,
            name=name,
            suite="unit",
            command=f"make {name}",
            seconds=seconds * (0.5 + chance.random()),
            flaky=name == "tests" and chance.random() < 0.04,
            **(failure if name == "tests" and not report.success else {"status": "passed"}),
        )
        for name, seconds in GATES.items()
    ]


def _surroundings(count: int, seed: int, repository: Repository) -> None:
    here = {"repository": repository, "host": "build-2"}  # with no worker, or a page would wait for its answer
    for name in (f"{seed}-{number}" for number in range(count)):
        Worker.objects.create(name=f"build-1:{name}", host="build-1", slots=4)
        Token.objects.create(label=f"Bot {name}", agent_id=f"bot-{name}", repos=[repository.name], hash=name)
        Worktree.objects.create(path=f"/srv/worktrees/{name}", branch=f"spike-{name}", disk_bytes=48_000_000, **here)
        saved = {"clone_path": "/srv/shop", "ref": f"refs/tendril/saved/{name}", "commit": "9c2d" * 10}
        SavedWork.objects.create(reason="Its worktree was removed.", branch=f"spike-{name}", **saved, **here)
        Flake.objects.create(repository=repository, gate="tests", test=f"tests/test_mail.py::test_{name}", tree=name)
    task = {"description": "", "acceptance_criteria": []}
    graph = {"schema": [], "api": ["schema"], "form": ["schema"], "docs": ["api", "form"]}
    tasks = [{"key": key, "title": f"Coupons: {key}", "depends_on": needs, **task} for key, needs in graph.items()]
    if draft := Plan.objects.filter(state="Draft", proposal=None).last():
        Plan.objects.filter(pk=draft.pk).update(waiting="PROPOSAL")
        Proposal.objects.create(plan=draft, tasks=tasks)


def pages() -> dict[str, str]:
    """The address of every kind of page, by a name for it."""
    request = HttpRequest()
    request.user = User(is_superuser=True)
    admins = {
        model: admin.site.get_model_admin(model)
        for model in apps.get_models()
        if admin.site.is_registered(model) and model is not Annotation
    }
    lists = {
        str(model._meta.verbose_name_plural): (url_for(model, "changelist"), model_admin.get_queryset(request).first())
        for model, model_admin in admins.items()
    }
    found = {"inbox": "/admin/", "agents": "/admin/agents/", "charts": "/admin/charts/"}
    for name, (url, row) in lists.items():
        found |= {name: url} | ({f"one of the {name}": url_of(row)} if row and not isinstance(row, Entry) else {})
    tasks = url_for(Task, "changelist")
    for query in ("q=coupon", "state=ready", "state=waiting", "agent=bot-3", "repo=acme/api", "session=sprint-0"):
        found[f"tasks, {query}"] = f"{tasks}?{query}"
    found |= {"charts of 90 days": "/admin/charts/?days=90", "inbox, 100 items": "/admin/?more"}
    found |= {"graph": f"{tasks}graph/", "new task": f"{tasks}add/", "new plan": url_for(Plan, "add")}
    if link := ParentLink.objects.first():
        found["stack"] = url_for(Plan, "stack", link.parent_id)
    if proposal := Proposal.objects.first():
        found["proposal"] = url_for(Plan, "proposal", proposal.pk)
    return found
