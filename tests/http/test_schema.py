import re

import pytest
from django.core.management import call_command
from drf_spectacular.generators import SchemaGenerator
from drf_spectacular.validation import validate_schema


@pytest.fixture
def paths():
    return SchemaGenerator(urlconf="tests.http.sample").get_schema(public=True)["paths"]


def test_the_served_schema_is_valid_openapi_3_1(client):
    schema = client.get("/api/v1/schema").json()
    validate_schema(schema)
    assert schema["openapi"] == "3.1.0"
    assert schema["paths"]["/api/v1/events"]["get"]["operationId"] == "listEvents"
    for kind, name in set(re.findall(r"#/components/(\w+)/([\w-]+)", str(schema))):
        assert name in schema["components"][kind]


def test_the_schema_is_generated_without_guessing(tmp_path):
    call_command("spectacular", fail_on_warn=True, file=tmp_path / "schema.yaml")


def test_security_follows_the_view(paths):
    assert paths["/api/v1/things"]["get"]["security"] == [{"OAuth2": ["plans:read"]}, {"Bearer": []}]
    assert paths["/api/v1/things"]["post"]["security"] == [{"OAuth2": ["plans:write"]}, {"Bearer": []}]
    assert paths["/api/v1/things/{name}"]["delete"]["security"] == [{"Bearer": []}]
    assert paths["/health"]["get"]["security"] == [{}]


def test_every_operation_has_its_errors_and_headers(paths):
    responses = paths["/api/v1/things/{name}"]["get"]["responses"]
    assert list(responses) == ["200", "400", "401", "403", "404", "429", "500", "503"]
    assert "RateLimit-Remaining" in responses["200"]["headers"]
    assert "429" not in paths["/queue"]["post"]["responses"]


def test_only_many_makes_an_array(paths):
    def type_of(path):
        return paths[path]["get"]["responses"]["200"]["content"]["application/json"]["schema"]["type"]

    assert (type_of("/queue"), type_of("/api/v1/events")) == ("object", "array")


def test_a_deprecated_operation_is_marked(paths):
    old = paths["/api/v1/things/old"]["get"]
    assert old["deprecated"] is True
    assert "Sunset" in old["responses"]["200"]["headers"]
    assert "deprecated" not in paths["/api/v1/things"]["get"]


def test_the_browsable_page_needs_no_other_host(bearing):
    browser = bearing()
    page = browser.get("/api/v1/docs", headers={"Accept": "text/html"})
    assets = re.findall(r'(?:src|href)="([^"]+)"', page.text)
    assert len(assets) >= 3
    assert all(asset.startswith("/static/") and browser.get(asset).status_code == 200 for asset in assets)
