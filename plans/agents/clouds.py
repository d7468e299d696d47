"""The hosts of the clouds that serve several vendors' models."""

import re

REGION = re.compile(r"[a-z0-9-]{1,40}")
GOOGLE_LOGIN = ("oauth2.googleapis.com", "sts.googleapis.com", "www.googleapis.com")


def bedrock(region: str | None) -> list[str]:
    region = region if region and REGION.fullmatch(region) else "us-east-1"
    return [f"{service}.{region}.amazonaws.com" for service in ("bedrock-runtime", "bedrock", "sts", "portal.sso")]


def vertex(region: str | None) -> list[str]:
    regional = [f"{region}-aiplatform.googleapis.com"] if region and REGION.fullmatch(region) else []
    return [*regional, "aiplatform.googleapis.com", *GOOGLE_LOGIN]
