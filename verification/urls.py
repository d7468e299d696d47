from django.urls import path

from verification.api import ReportViewSet

urlpatterns = [
    path("api/v1/verifications", ReportViewSet.as_view({"get": "list"})),
    path("api/v1/verifications/<str:id>", ReportViewSet.as_view({"get": "retrieve"})),
    path("api/v1/verifications/screenshots/<str:digest>", ReportViewSet.as_view({"get": "image"})),
]
