from collections.abc import Iterator
from fnmatch import filter as named

from worktrees.config import Gate
from worktrees.detection.projects import JSON_REPORT, Folder, Project

# Gems that this host lacks go into the checkout, since the sandbox lets nothing else be written.
INSTALL = "(bundle check || (bundle config set --local path vendor/bundle && bundle install))"


def projects(top: Folder) -> Iterator[Project]:
    for folder in top.with_any("Gemfile", "Rakefile"):
        bundled = folder.has("Gemfile")
        if gate := _test_gate(folder, "bundle exec " if bundled else ""):
            yield Project("ruby", folder, INSTALL if bundled else "", {"tests": gate}, folder.text("Gemfile"))


def _test_gate(folder: Folder, bundle: str) -> Gate | None:
    files = folder.files()
    if named(files, "spec/*_spec.rb") and "minitest" not in folder.text("spec/spec_helper.rb"):
        return Gate(run=f"{bundle}rspec --format progress --format json --out {JSON_REPORT}", junit=JSON_REPORT)
    if not any(named(files, pattern) for pattern in ("test/*.rb", "spec/*_spec.rb")):
        return None
    # With -v, Minitest names each test.
    if folder.has("bin/rails"):
        return Gate(run="bin/rails test -v")
    if folder.has("Rakefile"):
        return Gate(run=f"{bundle}rake test TESTOPTS=-v")
    load_all = 'Dir["{test,spec}/**/{test_*,*_test,*_spec}.rb"].sort.each { |file| require "./#{file}" }'
    return Gate(run=f"{bundle}ruby -Ilib -Itest -Ispec -e '{load_all}' -- -v")
