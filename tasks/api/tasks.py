from typing import Any

from drf_spectacular.utils import extend_schema

from tasks import bodies, claims, creation, editing, listing, rows, wire
from tasks.api import schema
from tasks.api.base import TaskStoreViewSet
from tasks.validation import parse
from tasks.why import why
from tendril.core.errors import Invalid
from tendril.core.http.bodies import MAX_BULK_BYTES
from tendril.core.http.fast_path import FastRequest, Reply


def _task_write(operation_id: str, request: Any = None) -> Any:
    responses = {200: schema.Task, 409: None}
    return extend_schema(operation_id=operation_id, request=request, responses=responses, parameters=[schema.EPOCH])


@extend_schema(tags=["Tasks"])
class TaskViewSet(TaskStoreViewSet):
    admin_only = ("let_through", "reopen")
    body_limits = {"bulk": MAX_BULK_BYTES}

    @extend_schema(
        operation_id="listTasks", parameters=schema.parameters(listing.TaskFilters), responses=schema.TaskList
    )
    def list_page(self, request: FastRequest) -> Reply:
        """List tasks, oldest first."""
        found = listing.tasks(listing.read(listing.TaskFilters, request.query_params), self.caller())
        return Reply(found | {"scopeDegraded": self.scope_degraded})

    @extend_schema(operation_id="listDistinctTaskValues", responses=schema.DistinctValues)
    def distinct(self, request: FastRequest) -> Reply:
        """List the sessions, repos and orgs of the caller's tasks."""
        return Reply(listing.distinct(self.caller()))

    @extend_schema(operation_id="getTask", responses=schema.Task)
    def retrieve(self, request: FastRequest, id: str) -> Reply:
        """Get a task."""
        return Reply(listing.with_blocked_by([rows.get(id, self.caller())])[0])

    @extend_schema(operation_id="explainTask", responses=schema.TaskReasons)
    def why(self, request: FastRequest, id: str) -> Reply:
        """Say why a task is not moving, and what would move it."""
        task = rows.get(id, self.caller())
        return Reply({"id": task.id, "status": task.status, "reasons": why(task), "question": task.question})

    @extend_schema(operation_id="createTask", request=bodies.NewTask, responses={201: schema.Task, 409: None})
    def create(self, request: FastRequest) -> Reply:
        """Create a task."""
        return Reply(wire.task(creation.create(request.data, self.caller())), 201)

    @extend_schema(operation_id="createTasks", request=schema.NEW_TASKS, responses=schema.BulkResult)
    def bulk(self, request: FastRequest) -> Reply:
        """Create several tasks, all or none. Ids that exist are skipped."""
        inserted, skipped = creation.create_all(request.data, self.caller())
        return Reply({"inserted": inserted, "updated": 0, "skipped": skipped})

    @_task_write("updateTask", bodies.TaskChanges)
    def partial_update(self, request: FastRequest, id: str) -> Reply:
        """Change the keys that are sent."""
        return self._apply(editing.update, id, body=request.data)

    @extend_schema(operation_id="deleteTask", responses={204: None, 409: None}, parameters=[schema.EPOCH])
    def destroy(self, request: FastRequest, id: str) -> Reply:
        """Delete a task for good."""
        editing.delete(id, self.caller(), epoch=self._epoch())
        return Reply(status=204)

    @extend_schema(operation_id="claimNextTask", request=bodies.Claim, responses={200: schema.Task, 204: None})
    def claim_next(self, request: FastRequest) -> Reply:
        """Claim the caller's best ready task: by priority, then age."""
        task = claims.claim_next(self.caller(), parse(bodies.Claim, request.data).claimed_by)
        return Reply(wire.task(task)) if task else Reply(status=204)

    @_task_write("claimTask", bodies.Claim)
    def claim(self, request: FastRequest, id: str) -> Reply:
        """Claim a pending task. Of racing callers, one wins."""
        return self._apply(claims.claim, id, claimed_by=parse(bodies.Claim, request.data).claimed_by)

    @_task_write("heartbeatTask")
    def heartbeat(self, request: FastRequest, id: str) -> Reply:
        """Keep a claim alive."""
        return self._apply(claims.heartbeat, id)

    @_task_write("completeTask")
    def complete(self, request: FastRequest, id: str) -> Reply:
        """Mark a task done."""
        return self._apply(claims.complete, id)

    @_task_write("failTask", bodies.Failure)
    def fail(self, request: FastRequest, id: str) -> Reply:
        """Block a task."""
        return self._apply(claims.fail, id, reason=parse(bodies.Failure, request.data).reason)

    @_task_write("releaseTask")
    def release(self, request: FastRequest, id: str) -> Reply:
        """Return a task to the queue."""
        return self._apply(claims.release, id)

    @_task_write("skipTask")
    def skip(self, request: FastRequest, id: str) -> Reply:
        """Count a skip. The third blocks the task."""
        return self._apply(claims.skip, id)

    @_task_write("resetTaskSkips")
    def reset_skips(self, request: FastRequest, id: str) -> Reply:
        """Forget a task's skips."""
        return self._apply(claims.reset_skips, id)

    @_task_write("clearTaskHitl", bodies.Answer)
    def clear_hitl(self, request: FastRequest, id: str) -> Reply:
        """Let a task that waits for a person go on."""
        return self._apply(editing.clear_hitl, id, **parse(bodies.Answer, request.data).sent())

    @_task_write("reopenTask")
    def reopen(self, request: FastRequest, id: str) -> Reply:
        """Return a cancelled or done task to the queue."""
        return self._apply(editing.reopen, id)

    @_task_write("letTaskThrough")
    def let_through(self, request: FastRequest, id: str) -> Reply:
        """Have Tendril start a ready task that it is holding back."""
        return self._apply(editing.let_through, id)

    def _apply(self, action: Any, task_id: str, **arguments: Any) -> Reply:
        return Reply(wire.task(action(task_id, caller=self.caller(), epoch=self._epoch(), **arguments)))

    def _epoch(self) -> int | None:
        text = self.request.META.get("HTTP_CLAIM_EPOCH")
        try:
            return None if text is None else int(text)
        except ValueError:
            raise Invalid("INVALID_HEADER", "Claim-Epoch: expected the claim's claimEpoch, a whole number.") from None
