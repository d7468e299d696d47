from django.urls import path

from tendril.console.api import DigestViewSet

urlpatterns = [path("api/v1/digest", DigestViewSet.as_view({"get": "retrieve"}))]
