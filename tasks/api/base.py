from tendril.core.auth import agent_repos
from tendril.core.auth.callers import Caller
from tendril.core.http.fast_path import FastViewSet


class TaskStoreViewSet(FastViewSet):
    unthrottled = ("heartbeat",)
    scope_degraded = False

    def caller(self) -> Caller:
        """Who calls, with its repos."""
        caller, self.scope_degraded = agent_repos.resolve(self.request.auth)
        return caller
