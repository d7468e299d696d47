"""What the source takes from its dependencies beyond their public APIs.

Each use has no public way, an upper bound in pyproject.toml, and a test here that fails when a release changes it.
"""

import ast
import importlib
import inspect
import logging
import re
import tomllib
from pathlib import Path

import pytest
from celery.exceptions import WorkerShutdown
from celery.worker import state as celery_state
from django.db import DEFAULT_DB_ALIAS, connections, transaction
from django.db.backends.postgresql.base import DatabaseWrapper as PostgreSQL
from django.db.utils import ConnectionHandler
from django.urls import path
from granian.log import logger as granian_logger
from granian.server.mp import WorkerProcess
from kombu import Connection
from oauth2_provider.oauth2_validators import OAuth2Validator
from packaging.requirements import Requirement

from tendril.core.db import sql
from tendril.core.models import Token

ROOT = Path(__file__).parents[1]
PACKAGES = ("tendril", "plans", "tasks", "verification", "worktrees")
PRIVATE = re.compile(r"_[a-zA-Z]\w*")
# Django and Python document these, underscore and all.
DOCUMENTED = {"_meta", "_state", "_default_manager", "_base_manager", "_replace", "_asdict", "_fields", "_exit"}
# Python's own, which the launcher imports in place of their slow wrappers. Every test that starts a command needs them.
OF_THE_LAUNCHER = {"_signal", "_socket", "_struct", "_thread", "_collections_abc"}
KEPT = {
    ("tendril/core/http/oauth.py", "_check_secret"),
    ("tendril/core/jobs/transport.py", "_put"),
    ("tendril/ops/web.py", "_spawn_method"),
}


def source_files():
    for package in PACKAGES:
        for file in (ROOT / package).rglob("*.py"):
            if not {"migrations", "project"} & set(file.relative_to(ROOT).parts):
                yield file.relative_to(ROOT), ast.parse(file.read_text())


def own_names(tree):
    for node in ast.walk(tree):
        if isinstance(node, ast.FunctionDef | ast.ClassDef):
            yield node.name
        elif isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
            yield node.id
        elif isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Store) and ast.unparse(node.value) == "self":
            yield node.attr


def names_reached_for(tree):
    for node in ast.walk(tree):
        if isinstance(node, ast.Attribute):
            yield node.attr
        elif isinstance(node, ast.Call) and ast.unparse(node.func) in ("getattr", "setattr", "hasattr"):
            yield str(getattr(node.args[1], "value", ""))


def names_imported(tree):
    for node in ast.walk(tree):
        if isinstance(node, ast.Import | ast.ImportFrom):
            for alias in node.names:
                yield from f"{getattr(node, 'module', '')}.{alias.name}".split(".")


def names_shared_with_a_foreign_base(file, tree):
    for node in tree.body:
        if isinstance(node, ast.ClassDef) and node.bases:
            private = set(filter(PRIVATE.fullmatch, [*own_names(node), *names_reached_for(node)])) - DOCUMENTED
            if private:
                module = importlib.import_module(".".join(file.with_suffix("").parts))
                for base in getattr(module, node.name).__mro__:
                    if "site-packages" in (getattr(inspect.getmodule(base), "__file__", None) or ""):
                        yield from private.intersection(re.findall(r"\w+", inspect.getsource(base)))


def test_the_source_uses_no_other_private_name():
    trees = dict(source_files())
    allowed = DOCUMENTED.union(*map(own_names, trees.values()))
    used = set()
    for file, tree in trees.items():
        foreign = set(names_reached_for(tree)) - allowed
        foreign.update(names_imported(tree), names_shared_with_a_foreign_base(file, tree))
        used |= {(str(file), name) for name in foreign - OF_THE_LAUNCHER if PRIVATE.fullmatch(name)}
    assert used == KEPT


@pytest.mark.parametrize("name", ["celery", "django", "django-oauth-toolkit", "granian", "kombu", "psycopg-pool"])
def test_each_has_an_upper_bound(name):
    requirements = map(Requirement, tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"])
    [requirement] = [each for each in requirements if each.name == name]
    assert "<" in {bound.operator for bound in requirement.specifier}


def test_granian_starts_its_workers_by_the_method_that_we_set(monkeypatch):
    monkeypatch.setattr(WorkerProcess, "_spawn_method", "fork")
    worker = WorkerProcess(parent=None, idx=0, target=print, args=())
    assert type(worker.inner).__name__ == "ForkProcess"


def test_granian_logs_under_the_name_in_our_settings():
    assert granian_logger is logging.getLogger("_granian")


def test_celery_stops_consuming_when_its_flag_is_set(monkeypatch):
    monkeypatch.setattr(celery_state, "should_stop", 0)
    with pytest.raises(WorkerShutdown):
        celery_state.maybe_shutdown()


def test_kombu_sends_through_our_put_and_reads_the_file_that_it_writes(tmp_path):
    folders = dict.fromkeys(["data_folder_in", "data_folder_out", "control_folder"], str(tmp_path))
    with (
        Connection(transport="tendril.core.jobs.transport:Transport", transport_options=folders) as broker,
        broker.SimpleQueue("jobs") as jobs,
    ):
        jobs.put("wake up")
        assert (tmp_path / "doorbell").is_fifo()
        assert jobs.get(timeout=1).payload == "wake up"
        with pytest.raises(TimeoutError):
            broker.drain_events(timeout=0.01)


def test_the_oauth_toolkit_has_both_kinds_of_secret_checked_by_our_hook():
    assert list(inspect.signature(OAuth2Validator._check_secret).parameters)[1:] == ["provided_secret", "stored_secret"]
    for method in (OAuth2Validator._authenticate_basic_auth, OAuth2Validator._authenticate_request_body):
        assert "self._check_secret(" in inspect.getsource(method)


def test_django_takes_pooled_connections_through_the_getconn_that_we_replace():
    def turnstile():
        raise LookupError("through the turnstile")

    options = {
        "ENGINE": "django.db.backends.postgresql",
        "NAME": "none",
        "OPTIONS": {"pool": {"min_size": 0, "max_size": 1}},
    }
    database = PostgreSQL(ConnectionHandler({"default": options}).settings["default"], alias="pool-test")
    database.pool.getconn = turnstile
    try:
        with pytest.raises(LookupError, match="turnstile"):
            database.get_new_connection({})
    finally:
        database.close_pool()


def test_django_keeps_commit_callbacks_where_the_writer_takes_them(db):
    transaction.on_commit(print, robust=True)
    _, callback, robust = connections[DEFAULT_DB_ALIAS].run_on_commit[-1]
    assert (callback, robust) == (print, True)


def test_rows_that_skip_djangos_constructor_equal_its_own(db):
    def insides(row):
        return vars(row) | {"_state": (row._state.adding, row._state.db)}

    saved = Token.objects.create(hash="a")
    assert insides(sql.Query(Token.objects.all()).first()) == insides(Token.objects.get())
    values = {"id": saved.pk, "created_at": saved.created_at}
    assert insides(sql.build(Token, **values)) == insides(Token(**values))


def test_django_matches_a_route_as_the_gateway_expects():
    assert path("tasks/<str:id>", print).pattern.match("tasks/a")[2] == {"id": "a"}
