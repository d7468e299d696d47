from django.urls import path

from plans.landing.api import MergeViewSet

urlpatterns = [path("api/v1/plans/<id>/merge", MergeViewSet.as_view({"post": "merge"}))]
