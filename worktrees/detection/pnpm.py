"""pnpm workspaces. A package there can import only what it declares, so its manifest says which changes concern it."""

import re

from worktrees.detection.projects import Folder

WORKSPACE_FILE = "pnpm-workspace.yaml"
MAX_MEMBERS = 50  # each one's `paths` name the others, and all must fit in a config file
DEPENDENCIES = ("dependencies", "devDependencies", "peerDependencies", "optionalDependencies")
TESTS_EACH = re.compile(r"pnpm( (run|--parallel|--stream|--if-present))* (-r|--recursive)( (run|--[a-z-]+))* test")
LAST_TO_READ = {"5": "7", "6": "8"}  # by the format of a lock file


def version_for_lock(folder: Folder) -> str:
    written = re.match(r"lockfileVersion: '?(\d+)", folder.text("pnpm-lock.yaml"))
    return LAST_TO_READ.get(written[1], "") if written else ""


def paths(member: Folder, workspace: Folder, members: list[Folder]) -> tuple[str, ...]:
    """Everything but the members that it does not build on. Shared settings may lie anywhere else."""
    if not workspace.has(WORKSPACE_FILE) or len(members) > MAX_MEMBERS:
        return ()
    used = [member, workspace]  # the packages that the workspace declares can be imported anywhere in it
    for user in used:  # it grows as they are found
        used += [other for other in members if other not in used and _declares(user, other)]
    used.remove(workspace)
    unused = [other for other in members if not any(other.covers(each) or each.covers(other) for each in used)]
    return ("/**", *(f"!{other.pattern}" for other in unused)) if unused else ()


def _declares(user: Folder, other: Folder) -> bool:
    package, name = user.manifest("package.json"), other.manifest("package.json").text("name")
    for kind in DEPENDENCIES:
        for key, source in package.table(kind).items():
            is_alias = bool(name) and f":{name}@" in str(source)
            is_by_path = str(source).rstrip("/").endswith("/" + other.path.rpartition("/")[2])
            if key == name or is_alias or is_by_path:
                return True
    return False
