"""Stands in for an agent CLI: notes how it was called, then plays the script in ./play.json."""

import json
import os
import sys
import time
from pathlib import Path

script = json.loads(Path("play.json").read_text())
# Claude Code is given its prompt as one line, and its input is left open.
stdin = json.loads(input())["message"]["content"] if "--input-format" in sys.argv else sys.stdin.read()
call = {"argv": sys.argv[1:], "env": dict(os.environ), "stdin": stdin}
call["home"] = sorted(str(path.relative_to(Path.home())) for path in Path.home().rglob("*") if path.is_file())
Path(os.environ["TMPDIR"], "call.json").write_text(json.dumps(call))

for name, content in script["home"].items():
    (Path.home() / name).parent.mkdir(parents=True, exist_ok=True)
    with (Path.home() / name).open("a") as file:
        file.write(content)
if "--usage-output-file" in sys.argv and script["report"]:
    Path(sys.argv[sys.argv.index("--usage-output-file") + 1]).write_text(json.dumps(script["report"]))
print(script["stderr"], file=sys.stderr, flush=True)
print(*script["stdout"], sep="\n", flush=True)
if script["exit_code"] is None:
    time.sleep(600)
sys.exit(script["exit_code"])
