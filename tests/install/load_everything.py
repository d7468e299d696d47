"""Run by an installed Tendril's own Python: make every import that its source has, and print the modules' names."""

import ast
import os
import sysconfig
from importlib import import_module
from importlib.metadata import files
from pathlib import Path

import django

SITE = Path(sysconfig.get_path("purelib"))
SAMPLE_PROJECT = Path("tendril/demo/project")

os.environ["DJANGO_SETTINGS_MODULE"] = "tendril.settings"
django.setup()

for path in map(Path, files("tendril")):
    if path.suffix != ".py" or path.is_relative_to(SAMPLE_PROJECT):
        continue
    module = import_module(".".join(path.with_suffix("").parts).removesuffix(".__init__"))
    # A slow library is imported inside the function that needs it, so importing the module proves too little.
    for node in ast.walk(ast.parse((SITE / path).read_text())):
        if isinstance(node, ast.Import | ast.ImportFrom):
            exec(compile(ast.Module([node], []), path, "exec"), {"__package__": module.__package__})
    print(module.__name__)
