"""Checking the body of a request to `/api/v1`."""

from typing import Any

from rest_framework.serializers import Serializer


def valid(shape: type[Serializer], data: Any, *, partial: bool = False) -> dict[str, Any]:
    serializer = shape(data=data, partial=partial)
    serializer.is_valid(raise_exception=True)
    return dict(serializer.validated_data)
