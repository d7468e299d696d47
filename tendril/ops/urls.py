from django.urls import path

from tendril.ops.api import MetricsViewSet, ReadinessViewSet

urlpatterns = [
    path("ready", ReadinessViewSet.as_view({"get": "retrieve"})),
    path("metrics", MetricsViewSet.as_view({"get": "retrieve"})),
]
