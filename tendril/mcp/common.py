"""The client and the parameters that tools share."""

from typing import Annotated

from pydantic import Field

from tendril import client

Limit = Annotated[int, Field(ge=1, le=50)]
Offset = Annotated[int, Field(ge=0)]
TextOffset = Annotated[int, Field(ge=0, description="To read on in a long text: the last reply's next_offset")]
Repo = Annotated[str | None, Field(description="Such as acme/shop. Needed only when several are registered")]


def api() -> client.Client:
    """Looked for on each call, since the server may start, or move, after the agent has."""
    return client.connect()
