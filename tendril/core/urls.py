from django.urls import path

from tendril.core import api

urlpatterns = [
    path("health", api.HealthViewSet.as_view({"get": "retrieve"})),
]
