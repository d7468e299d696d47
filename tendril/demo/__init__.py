"""`tendril up --demo`: a sample project, and work for a scripted agent to do in it."""

import json
import shutil
import sys
from pathlib import Path
from typing import Any

from django.conf import settings
from django.db import transaction

from plans import editing
from tasks import access, creation
from tasks.models import TENDRIL, Task
from worktrees.git.command import Git
from worktrees.repositories import registry

ACTOR = "demo"
TEMPLATE = Path(__file__).parent / "project"
IDENTITY = {"user.name": "Tendril demo", "user.email": "demo@localhost", "commit.gpgSign": "false"}


def prepare() -> None:
    """Make the project and queue its work, unless an earlier start did."""
    repository = registry.register(_project(), ACTOR)
    if Task.objects.exists() or repository.plans.exists():
        return
    graph = [
        _task(
            1, "Add percentage discounts", "The first attempt rounds wrongly, so the failure goes back for a repair."
        ),
        _task(2, "Add sales tax", "Independent work, which lands in one batch with others that finish beside it."),
        _task(3, "Add shipping costs", "Independent work."),
        _task(4, "Format prices", "Independent work."),
        _task(5, "Add gift wrapping", "Independent work."),
        _task(
            6, "Print a receipt", "It starts from a base that holds the three changes that it needs.", needs=(1, 2, 4)
        ),
        _task(7, "Choose the refund window", "How many days may a customer take to ask for a refund?", hitl=True),
        _task(8, "Add refunds", "It waits until a person has answered the task before it.", needs=(6, 7)),
        _task(9, "Allow an empty cart", "It changes what a test expects, so it lands only once a person has looked."),
        _task(10, "Add a fee for small orders", "It starts on that change before it has landed.", needs=(9,)),
        _task(11, "Show the amount due", "The top of that stack. One Merge lands all three.", needs=(10,)),
    ]
    with transaction.atomic():
        creation.create_all(graph, access.admin(ACTOR))
        editing.create(repository, ACTOR, title="Add a loyalty scheme", description="Approve it, draft it or split it.")


def _task(number: int, title: str, description: str, needs: tuple[int, ...] = (), hitl: bool = False) -> dict[str, Any]:
    return {
        "id": f"SHOP-{number}",
        "title": title,
        "description": description,
        "status": "pending",
        "assignee": TENDRIL,
        "session": "demo",
        "dependencies": [f"SHOP-{other}" for other in needs],
        "hitl": hitl,
    }


def _project() -> Path:
    path = settings.TENDRIL_HOME / "sample-shop"
    if path.exists():
        return path
    draft = path.with_suffix(".draft")
    shutil.rmtree(draft, ignore_errors=True)
    shutil.copytree(TEMPLATE, draft, ignore=shutil.ignore_patterns("__pycache__"))
    python = json.dumps(str(Path(sys.executable).resolve()))[1:-1]
    template = draft / "tendril.toml"
    (draft / ".tendril.toml").write_text(template.read_text().replace("PYTHON", python))
    template.unlink()
    (draft / ".gitignore").write_text("__pycache__/\n")
    git = Git(draft).with_config(IDENTITY)
    git.run("init", "--quiet", "--initial-branch=main")
    git.run("add", "--all")
    git.run("commit", "--quiet", "--message=Start the sample shop")
    return draft.rename(path)
