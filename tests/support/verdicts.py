"""Scripted agents' lines and gates (no model is involved) for the tests of what may land."""

import sys

STOP = "Stop, wrong approach"
HEEDS_A_STOP = "if grep -q '^- Stop' $PROMPT; then echo right; else echo wrong; fi > approach"

# Each file in cases/ is a test. It is skipped if it names files, and all of those exist.
RUN_CASES = """
echo '<testsuite>'
for case in cases/*; do
  skip=$([ -s $case ] && ls $(cat $case) > /dev/null 2>&1 && echo '<skipped/>')
  echo "<testcase name='${case#cases/}'>$skip</testcase>"
done
echo '</testsuite>'
"""
CASES = {"run-cases.sh": RUN_CASES, "cases/steady": "", "cases/shy": "a b"}
CASES_GATE = "[gates.cases]\nrun = 'sh run-cases.sh > report.xml'\njunit = 'report.xml'\n"

PAGE = {"index.html": "<!doctype html><h1>Shop</h1>"}
PAGE_GATE = f"[gates.home]\nsuite = 'visual'\nserve = 'exec {sys.executable} -m http.server --bind 127.0.0.1 $PORT'\n"
