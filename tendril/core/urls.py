from django.urls import path
from drf_spectacular.views import SpectacularSwaggerView

from tendril.core import api
from tendril.core.http import oauth

docs_page = SpectacularSwaggerView.as_view(authentication_classes=[], throttle_classes=[], metadata_class=None)

urlpatterns = [
    path("health", api.HealthViewSet.as_view({"get": "retrieve"})),
    path("api/v1/events", api.EventViewSet.as_view({"get": "list"})),
    path("api/v1/schema", api.SchemaViewSet.as_view({"get": "retrieve"}), name="schema"),
    path("api/v1/docs", docs_page, name="api-docs"),
    # Only these: the toolkit's other views would let any user register a client.
    path("oauth/authorize", oauth.Authorize.as_view()),
    path("oauth/token", oauth.IssueToken.as_view()),
    path("oauth/revoke", oauth.RevokeToken.as_view()),
]
