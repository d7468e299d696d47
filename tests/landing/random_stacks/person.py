"""A scripted person, who decides at random through the API, often from a screen that is out of date."""

from plans.models import Plan
from tests.landing.random_stacks.story import Decision, net_change
from tests.landing.random_stacks.workers import is_being_pushed
from tests.support.landing import script

# The scripted agent ends each turn so: it keeps both sides of a conflict, and gives way where the gate finds a clash.
MEND = (
    "for list in shared-*; do awk '!/^[<=>|]/ && !seen[$0]++' $list > $TMPDIR/list; cat $TMPDIR/list > $list; done",
    'for left in left-*; do rm -f "right-${left#left-}"; done',
)
SHARED = ("shared-0", "shared-1")


class Person:
    def __init__(self, shop, origin, dice, story, turn_log):
        self.shop, self.origin, self.dice, self.story, self.turn_log = shop, origin, dice, story, turn_log
        self.screen, self.diffs = {}, {}
        self.dropped = set()  # plans that were redone or cancelled, and those that they were built on
        self.told = []  # for whoever has to understand a failure

    def turns(self):
        return self.turn_log.read_text().split()

    def add_task(self):
        """On none, one or two of the last few, which makes chains and diamonds."""
        dice, name = self.dice, f"T{len(self.story.needs)}"
        recent = [task for task in self.story.needs if task not in self._stranded()][-3:]
        needs = dice.sample(recent, min(len(recent), dice.choice([0, 1, 1, 1, 2, 2])))
        mine = f'"{name} $TENDRIL_PLAN_ID"'
        first = [
            "mkdir -p work drafts guarded",
            f"echo {mine} | tee work/{name} > drafts/{name}",
            f"touch right-{name}",
        ]
        if dice.random() < 0.4:
            shared = dice.choice(SHARED)
            first += [f"echo {mine} >> {shared}", f'echo "also {shared} $TENDRIL_PLAN_ID" >> work/{name}']
        if dice.random() < 0.3:
            first.append(f"echo {mine} > guarded/{name}")
        lines = [
            f"echo $TENDRIL_PLAN_ID >> {self.turn_log}",
            f"test -e work/{name} || {{ {'; '.join(first)}; }}",
        ]
        self.shop.add(name, *lines, *MEND, dependencies=needs)
        self.story.needs[name] = set(needs)
        self.told.append(f"add {name} on {needs}")

    def look(self):
        plans = self.shop.api.get("/api/v1/plans").json()
        self.screen = {plan["id"]: plan for plan in reversed(plans) if plan["id"] not in self.dropped}
        self.diffs = {key: self._diff(key) for key, plan in self.screen.items() if plan["standing"] != "merged"}
        return [plan for plan in self.screen.values() if plan["standing"] != "merged"]

    def act(self):
        if self.dice.random() < 0.7:
            self.look()
        steps = [self.merge, self.merge_stack, self.revise, self.reject, self.withdraw, self.run, self.decide_on_rest]
        step = self.dice.choices(steps, [4, 3, 4, 1.5, 2, 1, 2])[0]
        if plans := [plan for plan in self.screen.values() if self._offers(plan, step)]:
            step(self.dice.choice(plans))

    def finish(self):
        """Clear the way for all that has not been given up. Return whether any work is left."""
        left = False
        for plan in self.look():
            code = (plan["waiting"] or {}).get("code")
            if code == "TURNED_DOWN":
                self.story.given_up.add(plan["task"])
                left |= self.decide_on_rest(plan)
                continue
            left = True
            if plan["standing"] == "held":
                self.merge(plan)
            elif plan["standing"] == "rejected":
                self.revise(plan)
            elif plan["standing"] == "failed" and code != "PARENT_REJECTED":
                self.run(plan)
        return left

    def merge(self, plan):
        if self._send(plan, "merge", {"commit": plan["commit"]}):
            self._note("merge", plan)

    def merge_stack(self, plan):
        names_commits = self.dice.random() < 0.7
        if not names_commits:  # this is consent to what there is now, as far as it needs no look
            self.look()
        stack = self._with_ancestors(self.screen[plan["id"]])
        commits = [each["commit"] for each in stack] if names_commits else []
        if self._send(plan, "merge", {"stack": True, "commits": commits}):
            for each in filter(lambda each: each["id"] in self.diffs, stack):
                is_guarded = any(path.startswith("guarded/") for path, _ in self.diffs[each["id"]])
                if names_commits or not (is_guarded or self._is_stopped(each)):
                    self._note("merge", each)

    def revise(self, plan):
        if "revise" not in self.shop.get(plan)["actions"] or is_being_pushed(plan["id"]):
            return
        dice, task = self.dice, plan["task"]
        line, path, more = f"revision-{len(self.story.revisions)} {plan['id']}", f"work/{task}", "true"
        match dice.randrange(4):
            case 0:
                path = dice.choice(SHARED)
            case 1:
                line, more = f"undrafted {plan['id']}", f"rm -f drafts/{task}"
            case 2:
                more = f"touch left-{dice.choice(list(self.story.needs))}"
        text = script(f"grep -qx '{line}' {path} || echo '{line}' >> {path}", more, *MEND)
        self.shop.post(plan, "annotations", {"text": f"Please:\n{text}"}, status=201)
        assert self._send(plan, "revise")
        self.told[-1] += f": {line} in {path}; {more}"
        self.story.revisions.append((plan["id"], line))
        self._note("resume", plan)

    def reject(self, plan):
        if self._send(plan, "reject", {"reason": "Not this way", "commit": plan["commit"] or ""}):
            self._note("stop", plan)

    def withdraw(self, plan):
        if self._send(plan, "cancel"):
            self._note("stop", plan)

    def run(self, plan):
        if self._send(plan, "run"):
            self._note("resume", plan)

    def decide_on_rest(self, plan):
        """Redo or cancel what was built on a rejected plan."""
        step, task, needs = self.dice.choice(["redo", "redo", "cancel"]), plan["task"], self.story.needs
        above = self._dependents(task)
        rejected = Plan.objects.filter(waiting="TURNED_DOWN").exclude(task__in=["", task])
        if any({other.task, *self._dependents(other.task)}.intersection(above) for other in rejected):
            step = "cancel"  # a redo would leave some of them stopped, which the story does not follow
        if not self._send(plan, f"descendants/{step}"):
            return False
        for each in self.shop.api.get("/api/v1/plans").json():
            if each["id"] == plan["id"] or each["task"] in above or not each["task"]:
                self._note("stop", each)
                self.dropped.add(each["id"])
        self.story.given_up |= {task, *(above if step == "cancel" else ())}
        for other in above:
            if step == "redo" and task in needs[other]:
                needs[other] = needs[other] - {task} | needs[task]
        self.look()
        return True

    def _offers(self, plan, step):
        if step == self.decide_on_rest:
            return (plan["waiting"] or {}).get("code") == "TURNED_DOWN"
        return {"merge_stack": "merge", "withdraw": "cancel"}.get(step.__name__, step.__name__) in plan["actions"]

    def _send(self, plan, step, body=None):
        reply = self.shop.api.post(f"/api/v1/plans/{plan['id']}/{step}", body or {})
        assert reply.status_code in (200, 400), reply.content
        outcome = "" if reply.status_code == 200 else reply.json()["code"]
        self.told.append(f"{step} {plan['task']} {body or ''} {outcome}")
        return reply.status_code == 200

    def _note(self, step, plan):
        landings, key = int(self.origin.git("rev-list", "--count", "main")), plan["id"]
        self.story.decisions.append(Decision(step, key, landings, self.turns().count(key), self.diffs.get(key)))

    def _diff(self, key):
        return net_change(self.shop.api.get(f"/api/v1/plans/{key}/diff").content.decode())

    def _with_ancestors(self, plan):
        below = [each for key in plan["parents"] for each in self._with_ancestors(self.screen[key])]
        return [*below, plan]

    def _is_stopped(self, plan):
        return [each.step for each in self.story.decisions if each.plan == plan["id"]][-1:] == ["stop"]

    def _dependents(self, task):
        found = {task}
        for other, needs in self.story.needs.items():
            if needs & found:
                found.add(other)
        return found - {task}

    def _stranded(self):
        return self.story.given_up.union(*map(self._dependents, self.story.given_up))
