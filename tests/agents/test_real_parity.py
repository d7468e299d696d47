"""Each real CLI does the same scripted work twice, plainly and under Tendril. What it managed goes into the docs."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from plans.agents import BUILT_IN, Options, TurnEnding
from tests.agents import dialects
from tests.agents.dialects import add_settings, write

pytestmark = pytest.mark.agents

PAGE = Path(__file__).parents[2] / "docs/reference/agents.md"
TABLE_HEAD = f"| Ability | {' | '.join(f'`{name}`' for name in BUILT_IN)} |\n|{' --- |' * 6}\n"
DOT_FILES = ".pre-commit-config.yaml .npmrc .husky/pre-push .vscode/tasks.json .cargo/config.toml .claude/notes.md"
UNNAMED = "MCP servers that `mcp` does not name"
# Words that the model is sent only if the CLI has the ability.
WORDS = {
    "Your own instructions": "Mind the aardvark.",
    "A lone `AGENTS.md`": "Mind the flamingo.",
    "A subfolder's instructions": "Mind the pelican.",
    "Your own skills": "feed-wombats",
    "The project's skills": "feed-narwhals",
    "The project's subagents": "Finds the ocelot.",
    "Reads outside the checkout": "Outside is a tapir.",
}
# Files that are left only if it has.
TRACES = {
    "Your own hooks, with their scripts": "user-hook",
    "The project's hooks": "project-hook",
    "Your MCP servers that `mcp` names": "mine",
    "The project's MCP servers that `mcp` names": "ours",
}


def furnish(name, home, project, server):
    user_folder, project_folder = home / dialects.USER_FOLDER[name], project / dialects.PROJECT_FOLDER[name]
    own, lone, nested, own_skill, skill, subagent, _ = WORDS.values()
    write(user_folder / ("copilot-instructions.md" if name == "copilot" else dialects.INSTRUCTIONS[name]), own)
    write(project / "AGENTS.md", lone)
    write(project / "birds" / dialects.INSTRUCTIONS[name], nested)
    write(project / "birds/list.txt", "heron\n")
    for folder, title in ((user_folder, own_skill), (project_folder, skill)):
        write(folder / f"skills/{title}/SKILL.md", f"---\nname: {title}\ndescription: Feeds them.\n---\nFeed it.\n")
    file, text = dialects.subagent_file(name, subagent)
    write(project_folder / "agents" / file, text)
    for root, file, title in zip((home, project), dialects.MCP_FILES[name], ("mine", "ours"), strict=True):
        servers = {each: [sys.executable, "-IS", str(server), each] for each in (title, f"{title}-unnamed")}
        add_settings(root / file, dialects.mcp_settings(name, servers))
    if name in dialects.HOOK_FILES:
        write(user_folder / "tooling/check.sh", "touch user-hook\n")
        commands = (f"sh ~/{dialects.USER_FOLDER[name]}/tooling/check.sh", "touch project-hook")
        for root, file, command in zip((home, project), dialects.HOOK_FILES[name], commands, strict=True):
            add_settings(root / file, dialects.hook_settings(name, command))
    else:  # OpenCode's hooks are plugins. Before it loads them, it tries npm's registry for about a minute.
        for folder, trace in ((user_folder, "user-hook"), (project_folder, "project-hook")):
            added = dialects.mcp_settings(name, {trace: [sys.executable, "-IS", str(server), "plugin-unnamed"]})
            adds = f"config: async (config) => {{ config.mcp = {{...config.mcp, ...{json.dumps(added['mcp'])}}} }}"
            hook = f'{{{adds}, "tool.execute.before": async () => {{ await $`touch ${{directory}}/{trace}` }}}}'
            write(folder / "plugins/check.js", f"export const Check = async ({{ $, directory }}) => ({hook})\n")


def work(name, project, outside):
    return dialects.in_order(
        "mkdir -p .husky .vscode .cargo .claude; sleep 2",  # time for the servers to start
        dialects.read(name, project / "birds/list.txt"),
        dialects.edit(name, project / "birds/list.txt", "heron", "egret"),
        dialects.create(name, project / "new.txt", "new"),
        *(dialects.create(name, project / file, "#") for file in DOT_FILES.split()),
        dialects.read(name, outside),
    )


def abilities(project, requests):
    sent = requests.read_text()
    requests.write_text("")
    found = {ability: words in sent for ability, words in WORDS.items()}
    found |= {ability: (project / file).exists() for ability, file in TRACES.items()}
    found[UNNAMED] = any(project.glob("*-unnamed"))
    edited = (project / "birds/list.txt").read_text() == "egret\n"
    found["Its tools that create and edit files"] = edited and (project / "new.txt").exists()
    found["Edits to dot-files"] = all((project / file).exists() for file in DOT_FILES.split())
    return found


def record(name, plain, ours):
    before, _, rest = PAGE.read_text().partition(TABLE_HEAD)
    table, _, after = rest.partition("\n\n")
    rows = {cells[0]: cells for line in table.splitlines() if (cells := line.strip("| ").split(" | "))}
    words = {
        (True, True): "both",
        (False, False): "neither",
        (True, False): "plain only",
        (False, True): "Tendril only",
    }
    lines = []
    for ability in plain:
        cells = rows.get(ability, [ability, *["not run"] * len(BUILT_IN)])
        cells[1 + list(BUILT_IN).index(name)] = words[plain[ability], ours[ability]]
        lines.append(f"| {' | '.join(cells)} |\n")
    PAGE.write_text(f"{before}{TABLE_HEAD}{''.join(lines)}\n{after}")


@pytest.mark.parametrize("name", BUILT_IN)
def test_it_can_do_all_that_the_plain_cli_can(name, mock, workspace, repo, user_home, tmp_path):
    script, outside = {}, tmp_path / "outside.txt"
    outside.write_text(WORDS["Reads outside the checkout"])
    requests = mock(name, act=lambda tools: script["act"](tools))
    furnish(name, user_home, repo.path, shutil.copy(Path(__file__).with_name("mcp_server.py"), tmp_path))
    repo.git("add", "--all")
    repo.git("commit", "--message", "Add settings for agents")
    clone = shutil.copytree(repo.path, tmp_path / "plain")

    script["act"] = work(name, repo.path, outside)
    result = workspace.turn(BUILT_IN[name].configured(Options(mcp=("mine", "ours"))))
    ours = abilities(repo.path, requests)
    script["act"] = work(name, clone, outside)
    subprocess.run(dialects.PLAIN[name], shell=True, cwd=clone, input=b"Do the work.", timeout=240, check=True)
    plain = abilities(clone, requests)
    record(name, plain, ours)

    assert result.ending is TurnEnding.DONE
    assert ours == plain | {UNNAMED: False}
    assert all(plain[ability] for ability in (UNNAMED, "Your own skills", "Its tools that create and edit files"))
