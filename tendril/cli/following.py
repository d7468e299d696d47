"""Following a plan as it runs and lands."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

import typer
from rich.status import Status
from rich.text import Text

from tendril import plain, wording
from tendril.cli import describing, output, stacks
from tendril.cli.common import api, waits_for
from tendril.cli.exits import Code
from tendril.client import Json, expecting, plan_path

OUTAGE_PATIENCE = 600  # seconds for which a restarting server is waited for
FASTEST_POLL, SLOWEST_POLL = 0.05, 1.0
BUSY_POLL = 0.25  # a worker stores the log no more often
DECISION_PATIENCE = 15  # seconds for a worker to queue or hold a plan that has just been completed
SOMEBODY_WAS_QUICKER = (
    "COMMIT_CHANGED",
    "PLAN_ALREADY_MERGED",
    "PLAN_ALREADY_RUNNING",
    "OPEN_COMMENTS",
    "NO_OPEN_COMMENTS",
)
LOG_STYLES = {"tendril": "cyan", "tool": "dim", "notice": "yellow", "refusal": "yellow", "error": "red"}


class Follower:
    """Prints a plan's log once, line by line. With `aside` it goes to stderr, which leaves stdout to the result."""

    def __init__(self, plan: Json, *, aside: bool = False, as_json: bool = False) -> None:
        self.plan = plan
        self._console, self._as_json = output.stderr if aside else output.stdout, as_json
        self._after = 0
        self._spinner: Status | None = None
        self._doing = ""

    def skip_log(self) -> None:
        for _ in self._new_pages():
            pass

    def print_log(self) -> bool:
        before = self._after
        for lines in filter(None, self._new_pages()):
            if self._as_json:
                for line in lines:
                    output.print_json(line, indent=None)
            else:
                output.write(self._console, ((line["text"], LOG_STYLES.get(line["kind"], "")) for line in lines))
        return self._after != before

    def follow(self, *, through_landing: bool = False) -> Json:
        """Return the plan once it is at rest."""
        pause, completed_at = FASTEST_POLL, time.monotonic()
        with self._watching():
            while True:
                self.plan = plan = api().get(plan_path(self.plan["id"]))
                busy = self.print_log()  # after the plan, so that a plan at rest has its whole log printed
                if stacks.is_held_up(plan):
                    return plan
                if plan["state"] == "Running":
                    self._show(plan["phase"], plan["phase_detail"])
                    completed_at = time.monotonic()
                elif plan["landing"] == "queued" and through_landing:
                    self._show("landing", plan["landing_detail"])
                elif plan["standing"] != "verified" or (
                    not through_landing and time.monotonic() - completed_at > DECISION_PATIENCE
                ):
                    return plan
                pause = BUSY_POLL if busy else min(pause * 1.3, SLOWEST_POLL)
                time.sleep(pause)

    def _new_pages(self) -> Iterator[list[Json]]:
        more = True
        while more:
            page = api().get(plan_path(self.plan["id"], "logs"), after=self._after)
            self._after, more = page["after"], page["more"]
            yield page["lines"]

    def _show(self, phase: str, detail: str) -> None:
        doing = plain.line(f"{phase}: {detail}" if detail else phase)
        if self._spinner:
            spent = describing.dollars(self.plan)
            self._spinner.update(Text(f"{doing}  {spent}"))
        elif doing != self._doing and phase in ("queued", "waiting", "landing"):  # the log tells of the others
            output.note(doing)
        self._doing = doing

    @contextmanager
    def _watching(self) -> Iterator[None]:
        api().outage_patience = OUTAGE_PATIENCE
        if self._console.is_interactive and not self._as_json:
            self._spinner = self._console.status("")
            self._spinner.start()
        try:
            yield
        except KeyboardInterrupt:
            slug = self.plan["slug"]
            output.note(f"\nThe plan goes on. Follow it: tendril logs -f {slug}\nStop it: tendril plans cancel {slug}")
            raise
        finally:
            if self._spinner:
                self._spinner.stop()


def take_step(
    plan: Json, step: str, *, detach: bool = False, merge: bool = False, as_json: bool = False, **body: object
) -> None:
    """Start a run or a merge, follow it, show the outcome, and end with its exit code."""
    require_following(detach=detach, merge=merge)
    follower = Follower(plan, aside=as_json)
    if not detach:
        follower.skip_log()
    follower.plan = plan = api().post(plan_path(plan["id"], step), **body)
    if step == "merge" and plan["open_comments"] and not detach:
        output.note(f"{wording.open_comments(plan['open_comments'])} It lands as it is, unless you cancel it now.")
    see_through(follower, detach=detach, merge=merge, to_land=step == "merge", as_json=as_json)


def require_following(*, detach: bool, merge: bool) -> None:
    if detach and merge:
        raise typer.BadParameter("--merge waits for the plan, so it cannot go with --detach.")


def see_through(follower: Follower, *, detach: bool, merge: bool = False, to_land: bool = False, as_json: bool) -> None:
    """`to_land` is for a plan that has its consent already."""
    if detach:
        output.result(follower.plan, as_json, "\n".join(describing.reasons(follower.plan)))
        return
    to_land = merge or to_land
    plan = _land(follower) if merge else follower.follow(through_landing=to_land)
    if as_json:
        output.print_json(plan)
    else:
        if plan["state"] == "Draft":
            describing.show_text(plan)
        describing.show_outcome(plan)
    raise typer.Exit(exit_code(plan, to_land=to_land))


def exit_code(plan: Json, *, to_land: bool = False) -> Code:
    if plan["question"] or "accept" in plan["actions"] or waits_for(plan) == "PARENT":
        return Code.NEEDS_A_PERSON
    if plan["failure"] or plan["landing"] == "rejected":
        return Code.FAILED
    if plan["landing"] in ("merged", "pr_open") or (plan["state"] == "Draft" and not to_land):
        return Code.OK
    if to_land:
        return Code.NEEDS_A_PERSON
    return Code.OK if plan["verification"] and plan["verification"]["success"] else Code.FAILED


def _land(follower: Follower) -> Json:
    """--merge is given before there is a diff, so it is no consent to protected files, doubts or open comments."""
    offered: set[str] = set()  # each commit once: a person may take it out of the queue again
    while True:
        plan = follower.follow(through_landing=True)
        needs_a_look = plan["protected_changes"] or plan["doubts"]
        if plan["state"] != "Completed" or plan["landing"] or needs_a_look or plan["commit"] in offered:
            return plan
        with expecting(*SOMEBODY_WAS_QUICKER):
            if plan["open_comments"]:
                api().post(plan_path(plan["id"], "revise"))
            else:
                api().post(plan_path(plan["id"], "merge"), commit=plan["commit"], despite_comments=False)
                offered.add(plan["commit"])
