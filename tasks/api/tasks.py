from typing import IO, Any, cast

from django.http import StreamingHttpResponse
from drf_spectacular.types import OpenApiTypes
from drf_spectacular.utils import extend_schema

from tasks import bodies, claims, creation, editing, listing, rows, transfer, wire
from tasks.api import schema
from tasks.api.base import TaskStoreViewSet
from tasks.validation import parse
from tasks.why import why
from tendril.core.errors import Invalid
from tendril.core.http.bodies import MAX_BULK_BYTES
from tendril.core.http.views import ApiRequest, Reply

JSON_LINES = "application/x-ndjson"


def _task_write(operation_id: str, request: Any = None) -> Any:
    responses = {200: schema.Task, 409: None}
    return extend_schema(operation_id=operation_id, request=request, responses=responses, parameters=[schema.EPOCH])


@extend_schema(tags=["Tasks"])
class TaskViewSet(TaskStoreViewSet):
    admin_only = ("clear_hitl", "let_through", "export_all", "import_all")
    body_limits = {"bulk": MAX_BULK_BYTES, "import_all": transfer.MAX_IMPORT_BYTES}

    @extend_schema(
        operation_id="listTasks", parameters=schema.parameters(listing.TaskFilters), responses=schema.TaskList
    )
    def list(self, request: ApiRequest) -> Reply:
        """List tasks, oldest first."""
        found = listing.tasks(listing.read(listing.TaskFilters, request.query_params), self.caller())
        return Reply(found | {"scopeDegraded": self.scope_degraded})

    @extend_schema(operation_id="listDistinctTaskValues", responses=schema.DistinctValues)
    def distinct(self, request: ApiRequest) -> Reply:
        """List the sessions, repos and orgs of the caller's tasks."""
        return Reply(listing.distinct(self.caller()))

    @extend_schema(operation_id="getTask", responses=schema.Task)
    def retrieve(self, request: ApiRequest, id: str) -> Reply:
        """Get a task."""
        return Reply(listing.with_blocked_by([rows.get(id, self.caller())])[0])

    @extend_schema(operation_id="explainTask", responses=schema.TaskReasons)
    def why(self, request: ApiRequest, id: str) -> Reply:
        """Say why a task is not moving, and what would move it."""
        task = rows.get(id, self.caller())
        return Reply({"id": task.id, "status": task.status, "reasons": why(task)})

    @extend_schema(operation_id="createTask", request=bodies.NewTask, responses={201: schema.Task, 409: None})
    def create(self, request: ApiRequest) -> Reply:
        """Create a task."""
        return Reply(wire.task(creation.create(request.data, self.caller())), 201)

    @extend_schema(operation_id="createTasks", request=schema.NEW_TASKS, responses=schema.BulkResult)
    def bulk(self, request: ApiRequest) -> Reply:
        """Create several tasks, all or none. Ids that exist are skipped."""
        inserted, skipped = creation.create_all(request.data, self.caller())
        return Reply({"inserted": inserted, "updated": 0, "skipped": skipped})

    @_task_write("updateTask", bodies.TaskChanges)
    def partial_update(self, request: ApiRequest, id: str) -> Reply:
        """Change the keys that are sent."""
        return self._apply(editing.update, id, body=request.data)

    @extend_schema(operation_id="deleteTask", responses={204: None, 409: None}, parameters=[schema.EPOCH])
    def destroy(self, request: ApiRequest, id: str) -> Reply:
        """Delete a task for good."""
        editing.delete(id, self.caller(), epoch=self._epoch())
        return Reply(status=204)

    @extend_schema(operation_id="claimNextTask", request=bodies.Claim, responses={200: schema.Task, 204: None})
    def claim_next(self, request: ApiRequest) -> Reply:
        """Claim the caller's best ready task: by priority, then age."""
        task = claims.claim_next(self.caller(), parse(bodies.Claim, request.data).claimed_by)
        return Reply(wire.task(task)) if task else Reply(status=204)

    @_task_write("claimTask", bodies.Claim)
    def claim(self, request: ApiRequest, id: str) -> Reply:
        """Claim a pending task. Of racing callers, one wins."""
        return self._apply(claims.claim, id, claimed_by=parse(bodies.Claim, request.data).claimed_by)

    @_task_write("heartbeatTask")
    def heartbeat(self, request: ApiRequest, id: str) -> Reply:
        """Keep a claim alive."""
        return self._apply(claims.heartbeat, id)

    @_task_write("completeTask")
    def complete(self, request: ApiRequest, id: str) -> Reply:
        """Mark a task done."""
        return self._apply(claims.complete, id)

    @_task_write("failTask", bodies.Failure)
    def fail(self, request: ApiRequest, id: str) -> Reply:
        """Block a task."""
        return self._apply(claims.fail, id, reason=parse(bodies.Failure, request.data).reason)

    @_task_write("releaseTask")
    def release(self, request: ApiRequest, id: str) -> Reply:
        """Return a task to the queue."""
        return self._apply(claims.release, id)

    @_task_write("skipTask")
    def skip(self, request: ApiRequest, id: str) -> Reply:
        """Count a skip. The third blocks the task."""
        return self._apply(claims.skip, id)

    @_task_write("resetTaskSkips")
    def reset_skips(self, request: ApiRequest, id: str) -> Reply:
        """Forget a task's skips."""
        return self._apply(claims.reset_skips, id)

    @_task_write("clearTaskHitl", bodies.Answer)
    def clear_hitl(self, request: ApiRequest, id: str) -> Reply:
        """Let a task that waits for a person go on."""
        return self._apply(editing.clear_hitl, id, answer=parse(bodies.Answer, request.data).answer)

    @_task_write("letTaskThrough")
    def let_through(self, request: ApiRequest, id: str) -> Reply:
        """Have Tendril start a ready task that it is holding back."""
        return self._apply(editing.let_through, id)

    @extend_schema(operation_id="exportTasks", responses={(200, JSON_LINES): OpenApiTypes.STR})
    def export_all(self, request: ApiRequest) -> StreamingHttpResponse:
        """Every task as JSON Lines, oldest first."""
        return StreamingHttpResponse(transfer.export_tasks(), content_type=JSON_LINES)

    @extend_schema(operation_id="importTasks", request={JSON_LINES: OpenApiTypes.STR}, responses=schema.ImportResult)
    def import_all(self, request: ApiRequest) -> Reply:
        """Add the tasks of an export, a JSON array or a saved list reply, all or none. Ids that exist are skipped."""
        inserted, skipped = transfer.import_tasks(cast(IO[bytes], request.stream), request.auth.name)
        return Reply({"inserted": inserted, "skipped": skipped})

    def _apply(self, action: Any, task_id: str, **arguments: Any) -> Reply:
        return Reply(wire.task(action(task_id, caller=self.caller(), epoch=self._epoch(), **arguments)))

    def _epoch(self) -> int | None:
        text = self.request.META.get("HTTP_CLAIM_EPOCH")
        try:
            return None if text is None else int(text)
        except ValueError:
            raise Invalid("INVALID_HEADER", "Claim-Epoch: expected the claim's claimEpoch, a whole number.") from None
