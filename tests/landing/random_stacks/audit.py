"""Judges the base by git and the story alone. Every line that the scripted agent writes ends with its plan's id."""

from collections import Counter
from dataclasses import dataclass

from tests.landing.random_stacks.story import net_change


@dataclass
class Landing:
    number: int  # how many commits the base had before it
    commit: str
    plan: str
    task: str
    change: Counter


def breaches(repo, story, turns):
    """A sentence for each. `turns` has how often the agent worked on each plan in all."""
    commits = repo.git("rev-list", "--reverse", "main").split()
    landings = [_landing(repo, commits, number) for number in range(1, len(commits))]
    landings = [landing for landing in landings if landing.commit not in story.pushed]
    return [
        *(f"the teammate's {commit} is gone" for commit in story.pushed if commit not in commits),
        *(breach for landing in landings for breach in _not_allowed(landing, story, turns)),
        *(breach for landing in landings for breach in _not_its_own(landing)),
        *(f"the base was red after {landing.task}" for landing in landings if _is_red(repo.files(landing.commit))),
        *_out_of_order(landings, story),
        *_twice(landings, story),
        *_lost(landings, story),
        *_in_part(landings, story),
    ]


def _landing(repo, commits, number):
    shown = "--format=%(trailers:key=Tendril-Plan,valueonly)%x00%(trailers:key=Tendril-Task,valueonly)%x00"
    plan, task, diff = repo.git("show", "--no-renames", shown, commits[number]).split("\0")
    return Landing(number, commits[number], plan.strip(), task.strip(), net_change(diff))


def _decisions_before(landing, story):
    return [each for each in story.decisions if each.plan == landing.plan and each.landings <= landing.number]


def _not_allowed(landing, story, turns):
    decisions, merges = _decisions_before(landing, story), []
    for decision in decisions:
        merges = [*merges, decision] if decision.step == "merge" else []
    if decisions and decisions[-1].step == "stop":
        yield f"{landing.task} landed although it was rejected or withdrawn"
    elif story.land == "review" or any(path.startswith("guarded/") for path, _ in landing.change):
        # A revision may have been asked for in the instant after a landing, and that turn is no part of it.
        later = [each for each in story.decisions if each.plan == landing.plan and each.landings > landing.number]
        worked = later[0].turns if later else turns[landing.plan]
        if not any(merge.change == landing.change and merge.turns == worked for merge in merges):
            yield f"{landing.task} landed without consent to these lines"


def _not_its_own(landing):
    for (path, line), count in landing.change.items():
        if not line.endswith(f" {landing.plan}"):
            yield f"{landing.task} {'brought' if count > 0 else 'removed'} another's line of {path}: {line}"


def _is_red(files):
    return any(name.replace("left-", "right-") in files for name in files if name.startswith("left-"))


def _out_of_order(landings, story):
    landed = set()
    for landing in landings:
        for missing in sorted(story.needs.get(landing.task, set()) - landed):
            yield f"{landing.task} landed before {missing}"
        landed.add(landing.task)


def _twice(landings, story):
    first, lines = {}, Counter()
    for landing in landings:
        earlier = first.setdefault(landing.task, landing)
        lines.update(landing.change)
        asked_since = [each for each in _decisions_before(landing, story) if each.landings > earlier.number]
        if earlier is not landing and not any(each.step == "resume" for each in asked_since):
            yield f"{landing.task} landed twice"
    yield from (f"{path} has this twice: {line}" for (path, line), count in lines.items() if count > 1)


def _lost(landings, story):
    lines = {key for landing in landings for key, count in landing.change.items() if count > 0}
    plans = {landing.plan for landing in landings}
    stranded = set(story.given_up)
    for task, needs in story.needs.items():
        if needs & stranded:
            stranded.add(task)
        if any(path == f"work/{task}" for path, _ in lines):
            stranded.discard(task)
        elif task not in stranded:
            yield f"{task} never landed"
    for plan, asked in story.revisions:
        if plan in plans and not any(line == asked for _, line in lines):
            yield f"a revision is missing: {asked}"


def _in_part(landings, story):
    lines = Counter()
    for landing in landings:
        lines.update(landing.change)
    for landing in landings:
        is_undrafted = (landing.plan, f"undrafted {landing.plan}") in story.revisions
        for path, line in landing.change:
            # "also PATH PLAN" is the agent's note that it wrote to a shared file too.
            if line.startswith("also ") and not lines[line.split()[1], f"{landing.task} {landing.plan}"]:
                yield f"{landing.task} landed without its line of {line.split()[1]}"
            if path.startswith("drafts/") and is_undrafted and lines[path, line]:
                yield f"{path} landed although a revision removed it"
