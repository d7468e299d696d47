"""`tendril repos`, and which repository the other commands mean."""

import shlex
from pathlib import Path
from typing import Annotated

from typer import Argument

from tendril.cli import folder, output
from tendril.cli.common import AsJson, api, group
from tendril.client import Json, expecting
from tendril.core.errors import Invalid

REPOSITORIES = "/api/v1/repositories"
Name = Annotated[str, Argument(help="Its name, or the source that it is registered by.")]

app = group("List, register, move and remove repositories.")


@app.command("list")
def list_repositories(as_json: AsJson = False) -> None:
    """List the registered repositories."""
    found = api().get(REPOSITORIES)
    if as_json:
        return output.print_json(found)
    if not found:
        return output.note("No repository is registered. Add one with `tendril repos add PATH`.")
    rows = [
        (repo["name"], repo["state"], repo["base_branch"], repo["config"].get("land"), repo["source"]) for repo in found
    ]
    output.table(("NAME", "STATE", "BASE", "LAND", "SOURCE"), rows, cut=False)
    for repository in found:
        _mention_problems(repository)
    return None


@app.command()
def add(
    source: Annotated[str, Argument(help="A path on the server, or a git URL.")] = ".", as_json: AsJson = False
) -> None:
    """Register a repository."""
    repository = api().post(REPOSITORIES, source=_absolute(source))
    output.result(repository, as_json, f"Registered {repository['name']}.")
    _mention_problems(repository)


@app.command()
def move(
    name: Name,
    source: Annotated[str, Argument(help="Its new path on the server, or its new git URL.")],
    as_json: AsJson = False,
) -> None:
    """Say where a repository is now. It keeps its name, plans and tasks."""
    repository = api().call("PATCH", _path_of(name), {"source": _absolute(source)})
    output.result(repository, as_json, f"{repository['name']} is now at {repository['source']}.")
    _mention_problems(repository)


@app.command()
def remove(name: Name, as_json: AsJson = False) -> None:
    """Unregister a repository. Its history, files and branches stay."""
    repository = api().call("DELETE", _path_of(name))
    undo = f"tendril repos add {shlex.quote(repository['source'])}"
    output.result(repository, as_json, f"Removed {repository['name']}. To bring it back: {undo}")


def _absolute(source: str) -> str:
    return str(Path(source).resolve()) if Path(source).exists() else source


def _path_of(name: str) -> str:
    known = _as_last_seen()
    for key, wanted in (("name", name), ("source", _absolute(name))):
        for repository in known:
            if repository[key] == wanted:
                return f"{REPOSITORIES}/{repository['id']}"
    raise Invalid("UNKNOWN_REPOSITORY", f"No repository is registered as {name!r}.", "`tendril repos list` names them.")


def _mention_problems(repository: Json) -> None:
    if problem := repository["out_of_reach"]:
        way_out = f"tendril repos move {shlex.quote(repository['name'])} SOURCE"
        output.note(f"{repository['name']}: {problem} If it is somewhere else now: {way_out}", "yellow")
    elif problem := repository["config_error"] or repository["note"]:
        output.note(f"{repository['name']}: {problem}", "yellow")


def registered() -> list[Json]:
    """Only an admin may list them. For other tokens the server does the choosing."""
    with expecting(403):
        return _as_last_seen()
    return []


def _as_last_seen() -> list[Json]:
    """That is enough for choosing one, and spares the server a git call for each."""
    return api().get(REPOSITORIES, refresh=False)


def choose(name: str | None) -> Json:
    """The repository for new work: the one named, this folder's, or the only one. Its name is None if none is known."""
    known = registered()
    if name:
        return next((repository for repository in known if repository["name"] == name), {"name": name})
    if here := _of_this_folder(known):
        return here
    if len(known) > 1:
        names = ", ".join(repository["name"] for repository in known)
        hint = f"Run this in the folder of one, or set --repo to one of: {names}."
        raise Invalid("REPOSITORY_REQUIRED", "Several repositories are registered.", hint)
    if known and folder.top():
        output.note(f"This folder is not registered (`tendril repos add`). Using {known[0]['name']}.", "yellow")
    return known[0] if known else {"name": None}


def to_list(name: str | None, everywhere: bool) -> str | None:
    """The repository that a list is limited to."""
    if name or everywhere or not folder.top():
        return name
    known = registered()
    if len(known) < 2 or not (here := _of_this_folder(known)):
        return None
    output.note(f"Only {here['name']}; --all lists every repository.")
    return here["name"]


def _of_this_folder(known: list[Json]) -> Json | None:
    if not (checkouts := folder.checkouts()):
        return None
    by_source = {_bare(repository["source"]): repository for repository in known}
    origin = _bare(folder.git("remote", "get-url", "origin"))
    for source in (*(_bare(str(path)) for path in checkouts), origin):
        if source in by_source:
            return by_source[source]
    # The server may know it under another protocol, or at a path of its own.
    return next((repo for repo in known if origin.replace(":", "/").endswith(f"/{repo['name']}")), None)


def _bare(source: str) -> str:
    return source.removeprefix("file://").rstrip("/").removesuffix(".git")
