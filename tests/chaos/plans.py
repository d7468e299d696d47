"""Following one plan over the API, and steering its scripted agent (no model is involved) through files."""

from tests.support.waiting import wait_for


class Plan:
    def __init__(self, server, description=""):
        self.http = server.client
        made = self.http.post("/api/v1/plans", json={"title": "Find the answer", "description": description})
        self.id = made.raise_for_status().json()["id"]
        self.path = f"/api/v1/plans/{self.id}"
        self.http.post(f"{self.path}/approve").raise_for_status()

    def run(self, **options):
        self.http.post(f"{self.path}/run", json=options).raise_for_status()
        return self

    def now(self):
        return self.http.get(self.path).raise_for_status().json()

    def ended(self):
        wait_for(lambda: self.now()["state"] != "Running", 90)
        return self.now()

    def completed(self):
        plan = self.ended()
        assert plan["state"] == "Completed", plan["logs"]
        return plan


class Cues:
    """A folder that agents may write to."""

    def __init__(self, folder):
        self.folder = folder
        folder.mkdir()

    def pause(self, name):
        """Shell text that stops until `resume`."""
        return f"touch {self.folder}/{name}; until [ -e {self.folder}/{name}.go ]; do sleep 0.1; done"

    def reached(self, name):
        wait_for((self.folder / name).exists, 120)

    def resume(self, name):
        (self.folder / f"{name}.go").touch()
