"""`tendril repos`, and which repository the other commands mean."""

from pathlib import Path
from typing import Annotated

from typer import Argument

from tendril.cli import folder, output
from tendril.cli.common import AsJson, api, group
from tendril.client import Json, expecting
from tendril.core.errors import Invalid

REPOSITORIES = "/api/v1/repositories"

app = group("List and register repositories.")


@app.command("list")
def list_repositories(as_json: AsJson = False) -> None:
    """List the registered repositories."""
    found = api().get(REPOSITORIES)
    if as_json:
        return output.print_json(found)
    if not found:
        return output.note("No repository is registered. Add one with `tendril repos add PATH`.")
    rows = [(repo["name"], repo["base_branch"], repo["config"].get("land"), repo["source"]) for repo in found]
    output.table(("NAME", "BASE", "LAND", "SOURCE"), rows, cut=False)
    for repository in found:
        _mention_problems(repository)
    return None


@app.command()
def add(
    source: Annotated[str, Argument(help="A path on the server, or a git URL.")] = ".", as_json: AsJson = False
) -> None:
    """Register a repository."""
    repository = api().post(REPOSITORIES, source=str(Path(source).resolve()) if Path(source).exists() else source)
    output.result(repository, as_json, f"Registered {repository['name']}.")
    _mention_problems(repository)


def _mention_problems(repository: Json) -> None:
    if problem := repository["config_error"] or repository["note"]:
        output.note(f"{repository['name']}: {problem}", "yellow")


def registered() -> list[Json]:
    """Only an admin may list them. For other tokens the server does the choosing."""
    with expecting(403):
        return api().get(REPOSITORIES)
    return []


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
