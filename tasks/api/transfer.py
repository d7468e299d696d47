from typing import IO, cast

from django.http import StreamingHttpResponse
from drf_spectacular.types import OpenApiTypes
from drf_spectacular.utils import extend_schema
from rest_framework.response import Response

from tasks import transfer
from tasks.api import schema
from tendril.core.http.views import ApiRequest, ApiViewSet

JSON_LINES = "application/x-ndjson"


@extend_schema(tags=["Tasks"])
class TransferViewSet(ApiViewSet):
    task_store = True
    admin_only = True
    body_limits = {"import_all": transfer.MAX_IMPORT_BYTES}

    @extend_schema(operation_id="exportTasks", responses={(200, JSON_LINES): OpenApiTypes.STR})
    def export_all(self, request: ApiRequest) -> StreamingHttpResponse:
        """Every task as JSON Lines, oldest first."""
        return StreamingHttpResponse(transfer.export_tasks(), content_type=JSON_LINES)

    @extend_schema(operation_id="importTasks", request={JSON_LINES: OpenApiTypes.STR}, responses=schema.ImportResult)
    def import_all(self, request: ApiRequest) -> Response:
        """Add the tasks of an export, a JSON array or a saved list reply, all or none. Ids that exist are skipped."""
        inserted, skipped = transfer.import_tasks(cast(IO[bytes], request.stream), request.auth.name)
        return Response({"inserted": inserted, "skipped": skipped})
