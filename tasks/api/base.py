from tendril.core.auth import agent_repos
from tendril.core.auth.callers import Caller
from tendril.core.http.views import ApiViewSet


class TaskStoreViewSet(ApiViewSet):
    task_store = True
    unthrottled = ("heartbeat",)
    scope_degraded = False

    def caller(self) -> Caller:
        """Who calls, with its repos."""
        caller, self.scope_degraded = agent_repos.resolve(self.request.auth)
        return caller
