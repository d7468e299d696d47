"""`tendril token`."""

from typing import Annotated

from typer import Argument, BadParameter, Option

from tendril.cli import output
from tendril.cli.common import AsJson, api, group
from tendril.client import Json, item_path

TOKENS = "/tokens"

app = group("List, create and revoke API tokens.")


@app.command("list")
def list_tokens(as_json: AsJson = False) -> None:
    """List tokens. Their secrets are not kept."""
    found = api().get(TOKENS)
    if as_json:
        output.print_json(found)
    else:
        output.table(("TOKEN", "LABEL", "MAY"), [(token["id"], token["label"], _powers(token)) for token in found])


@app.command()
def create(
    label: Annotated[str | None, Argument(help="What it is for.")] = None,
    agent: Annotated[str | None, Option(help="The outside agent whose tasks it may work.")] = None,
    repo: Annotated[
        list[str] | None,
        Option(help="A repository whose unassigned tasks that agent may claim. Its scopes reach no other."),
    ] = None,
    scope: Annotated[
        list[str] | None, Option(help="plans:read, plans:write, worktrees:read or worktrees:write. May be repeated.")
    ] = None,
    team: Annotated[bool, Option("--team", help="That agent reaches other agents' tasks in its repos too.")] = False,
    clears_hitl: Annotated[bool, Option("--clears-hitl", help="With --team: it may answer for a person.")] = False,
    admin: Annotated[bool, Option("--admin", help="A token that may do everything.")] = False,
    as_json: AsJson = False,
) -> None:
    """Create a token, and print its secret this once."""
    if admin == (agent is not None or bool(scope)):
        raise BadParameter("Say what it may do: --agent, --scope or both, or else --admin.")
    powers = {"repos": repo or None, "scopes": scope or None, "team": team, "clearsHitl": clears_hitl}
    token = api().post(TOKENS, label=label, agentId=agent, **powers)
    output.result(token, as_json, token["rawToken"])
    output.note(f"Token {token['id']} ({_powers(token)}). Its secret is not shown again.")


@app.command()
def revoke(token: Annotated[str, Argument(help="A token's id.")], as_json: AsJson = False) -> None:
    """End a token at once."""
    output.result(api().call("DELETE", item_path(TOKENS, token)), as_json, f"Revoked {token}.")


def _powers(token: Json) -> str:
    if token["revokedAt"]:
        return "revoked"
    if token["agentId"] is None and token["scopes"] is None:
        return "admin"
    agent = [f"agent {token['agentId']}"] if token["agentId"] else []
    wider = [words for key, words in (("team", "team"), ("clearsHitl", "clears HITL")) if token[key]]
    return ", ".join([*agent, *wider, *(token["repos"] or ()), *(token["scopes"] or ())])
