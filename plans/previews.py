"""Asking for a plan's app to be served, so that a person can try it. `plans.running.previewing` serves it."""

from datetime import timedelta

from django.utils import timezone

from plans import configs
from plans.lifecycle import announce, changing
from plans.models import Plan, Preview
from tendril.core.errors import Invalid
from worktrees.config import FILE_NAME, Config, Gate

LIFETIME = timedelta(hours=1)
AT_ONCE = 4  # in each worker


def server_in(config: Config) -> Gate:
    if config.preview:
        return Gate(serve=config.preview, suite="visual")
    if gate := next((gate for gate in config.gates.values() if gate.serve), None):
        return gate
    hint = f'Add preview = "COMMAND" to {FILE_NAME} on the base. The command must listen on $PORT.'
    raise Invalid("NO_PREVIEW", "Nothing says how to serve this repository's app.", hint)


def start(plan: Plan, actor: str) -> Preview:
    """Serve the plan's present commit. Asking again gives the same preview another hour."""
    server_in(configs.known(plan.repository, plan.base))
    with changing(plan):
        if not (commit := plan.landed_commit or plan.commit):
            raise Invalid("NO_CHANGES", "The plan has no commit to serve yet.", "Run it first.")
        ends_at = timezone.now() + LIFETIME
        if not Preview.objects.wanted().filter(plan=plan, commit=commit).update(ends_at=ends_at):
            Preview.objects.filter(plan=plan).delete()  # its worker then loses the lease, and stops
            Preview.objects.create(plan=plan, commit=commit, ends_at=ends_at)
            announce(plan, "preview_started", actor, commit)
        return Preview.objects.get(plan=plan)


def stop(plan: Plan, actor: str) -> None:
    with changing(plan):
        if Preview.objects.filter(plan=plan).delete()[0]:
            announce(plan, "preview_stopped", actor)


def of(plan: Plan) -> Preview | None:
    return Preview.objects.filter(plan=plan, ends_at__gt=timezone.now()).first()


def address(preview: Preview, console_host: str) -> str | None:
    """Cookies belong to a host whatever its port, so the app gets another name than the console has."""
    if preview.state != Preview.State.SERVING:
        return None
    return f"http://{'127.0.0.1' if console_host.partition(':')[0] == 'localhost' else 'localhost'}:{preview.port}"
