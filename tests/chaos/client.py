"""An API client that works through the faults, and remembers every write that was acknowledged."""

import threading
import time
from itertools import count, cycle

import httpx

from tests.support.landing import script

PATIENCE_SECONDS = 3


class Client:
    def __init__(self, servers, tasks):
        self.released = self.submitted = self.landed = self.writes = 0
        self.acknowledged = {}  # by path, the fields that it must show
        self.surprises = []
        self.merged = set()  # the tasks that it sent a Merge for, whether or not the reply arrived
        self.stacked = set()  # those that it saw waiting on top of another
        self._servers, self._tasks = cycle(servers), tasks
        self._done = threading.Event()
        self._threads = [threading.Thread(target=work) for work in (self._submit, self._write, self._review)]

    def __enter__(self):
        for thread in self._threads:
            thread.start()
        return self

    def __exit__(self, *_):
        self._done.set()
        for thread in self._threads:
            thread.join()

    def call(self, method, path, body=None, also=()):
        """Return the reply, or None during an outage. Any other failure is a finding."""
        try:
            reply = next(self._servers).client.request(method, path, json=body, timeout=PATIENCE_SECONDS)
        except httpx.TransportError:
            return None
        if reply.is_success or reply.status_code in also:
            return reply
        if reply.status_code != httpx.codes.SERVICE_UNAVAILABLE:
            self.surprises.append(f"{method} {path} answered {reply.status_code}: {reply.text}")
        return None

    def _submit(self):
        while not self._done.is_set():
            if self.submitted < self.released:  # 409: an earlier try got through, but its reply did not
                self.submitted += bool(self.call("POST", "/tasks", self._tasks[self.submitted], also=[409]))
            elif reply := self.call("GET", "/tasks?status=merged&limit=1"):
                self.landed = reply.json()["total"]
            time.sleep(0.05 if self.submitted < self.released else 0.25)

    def _review(self):
        """The person: has each protected change revised once, which moves the work on top of it, and then merges it."""
        while not self._done.wait(1):
            blocked = self.call("GET", "/tasks?status=blocked")
            for task in blocked.json()["tasks"] if blocked else ():
                if (plans := self.call("GET", f"/api/v1/plans?task={task['id']}")) and plans.json():
                    self._decide(plans.json()[0])

    def _decide(self, plan):
        path, task = f"/api/v1/plans/{plan['id']}", plan["task"]
        if plan["parents"]:
            self.stacked.add(task)
        if plan["standing"] != "held" or not plan["protected_changes"]:
            return
        if not plan["annotations"]:
            comment = "Please:\n" + script(f"mkdir -p revised; touch revised/{task}")
            self.call("POST", f"{path}/annotations", {"text": comment})
        elif plan["open_comments"]:
            self.call("POST", f"{path}/revise", also=[400])  # 400: it has moved on since the look
        else:
            self.merged.add(task)
            self.call("POST", f"{path}/merge", {"stack": True, "commits": [plan["commit"]]}, also=[400])

    def _write(self):
        for number in count():
            if self._done.wait(0.3):
                return
            self._work_as_an_outside_agent(f"outside-{number}")
            if reply := self.call("POST", "/api/v1/plans", plan := {"title": f"Idea {number}"}):
                self._remember(f"/api/v1/plans/{reply.json()['id']}", plan)

    def _work_as_an_outside_agent(self, name):
        path, task = f"/tasks/{name}", {"id": name, "title": name, "status": "pending", "repo": "acme/other"}
        steps = [
            ("POST", "/tasks", task, {"title": name}),
            ("POST", f"{path}/claim", {"claimedBy": "ann"}, {"claimEpoch": 1}),
            ("PATCH", path, {"description": "Edited"}, {"description": "Edited"}),
            ("POST", f"{path}/complete", {}, {"status": "done"}),
        ]
        for *request, fields in steps:
            if not self.call(*request):
                return
            self._remember(path, fields)

    def _remember(self, path, fields):
        self.acknowledged.setdefault(path, {}).update(fields)
        self.writes += 1
