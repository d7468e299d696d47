"""Laying plans on top of the base, one commit each, without a checkout."""

import textwrap
from collections.abc import Sequence
from typing import NamedTuple

from plans.allowances import task_of
from plans.merge_queue import conflicts, judging, outcomes, trailers
from plans.merge_queue.models import Entry
from plans.merge_queue.tick import Tick
from plans.stacks import Stacks
from tasks.models import stamp
from tendril import plain
from tendril.core.masking import mask
from tendril.plain import printable
from worktrees.git import signing
from worktrees.repositories import copies

MOST_PLANS = 64  # in one batch
SUBJECT_CHARS = 100
SUMMARY_CHARS = 600


class Layer(NamedTuple):
    entry: Entry
    tree: str  # the base, with this plan and those before it


def stack(tick: Tick, entries: Sequence[Entry]) -> list[Layer]:
    """Take as many as go together. Those that conflict with the base leave the queue."""
    clone, layers = tick.clone, list[Layer]()
    bottom = top = clone.tree(tick.base.commit)
    graph = Stacks(tick.repository.pk)
    for entry in entries:
        parents = {parent.pk for parent in graph.parents(entry.plan)}
        laid = {layer.entry.pk for layer in layers}
        if not parents <= laid or conflicts.waits_in_line(tick, entry, laid):
            continue
        merged = clone.apply(entry.fork, entry.commit, onto=top)
        if layers and (merged.conflicts or merged.tree == top):
            if parents:
                continue  # it can be judged against the base only once that has its parents
            merged = clone.apply(entry.fork, entry.commit, onto=bottom)
            if not merged.conflicts:
                continue  # it clashes with a plan that may yet fail, so it waits for the next batch
        if merged.tree == top or (merged.conflicts and clone.is_ancestor(entry.commit, tick.base.commit)):
            tick.decide(entry, outcomes.merged, tick.base.commit, f"{tick.base.branch} already held this change.")
        elif merged.conflicts:
            conflicts.hand_back(tick, entry, [printable(path) for path in merged.conflicts])
        elif not judging.changes_config(clone, entry):
            layers.append(Layer(entry, top := merged.tree))
        elif judging.config_is_sound(tick, entry, merged.tree):
            return [*layers, Layer(entry, merged.tree)]  # later plans must pass the new gates
        if len(layers) == MOST_PLANS:
            break
    return layers


def commits_for(tick: Tick, layers: Sequence[Layer], *, may_land: bool = True) -> list[str]:
    """The commits that would land. Each names the last one's tree, since that is the one that the gates judge."""
    commits, secrets = [tick.base.commit], copies.all_secrets(tick.clone, tick.base.config)
    for entry, tree in layers:
        commit = tick.clone.commit_tree(tree, commits[-1:], message_for(entry, layers[-1].tree, secrets))
        commits.append(signing.signed(tick.clone, commit) if may_land else commit)
    return commits[1:]


def message_for(entry: Entry, verified_tree: str, secrets: Sequence[str] = ()) -> str:
    plan = entry.plan
    subject = plain.line(mask(plan.title, secrets), SUBJECT_CHARS)
    description = plan.description.replace("\r", "").strip()
    first_line, _, rest = description.partition("\n")  # `tendril run` takes the title from there
    paragraphs = filter(str.strip, (rest if first_line.strip() == plan.title else description).split("\n\n"))
    first_paragraph = next((text for text in paragraphs if not text.lstrip().startswith("#")), "")
    summary = plain.line(mask(first_paragraph, secrets), SUMMARY_CHARS)
    task = task_of(plan)
    facts = {
        trailers.PLAN: plan.pk,
        trailers.TASK: trailers.spelling(plan.task),
        trailers.TASK_CREATED: stamp(task.created_at) if task else "",
        "Tendril-Agent": plan.agent,
        "Tendril-Verified-Tree": verified_tree,
        trailers.SOURCE: entry.commit,
    }
    body = textwrap.fill(summary, 72, break_long_words=False, break_on_hyphens=False) if summary != subject else ""
    lines = [f"{key}: {value}" for key, value in facts.items() if value]
    lines += [f"{trailers.CO_AUTHOR}: {mask(person, secrets)}" for person in plan.co_authors]
    return "\n\n".join(filter(None, (subject, body, "\n".join(lines))))
