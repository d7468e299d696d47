"""The usual names of tests and of the files that steer them, as .gitignore patterns."""

from worktrees.config import FILE_NAME

FOLDERS = "test/ tests/ __tests__/ __snapshots__/ __mocks__/ testdata/ e2e/ cypress/ spec/**/*.rb spec/**/*.js"
TESTS = """
    test.* tests.* test_*.* test-*.* *_test.* *_tests.* *-test.* *.test.* *.test-d.* *.spec.* *_spec.* *.cy.*
    *Test.* *Tests.* *.snap *.bats *.feature
"""
CI = """
    .github/workflows/ .github/actions/ .gitea/workflows/ .forgejo/workflows/ .gitlab-ci.y*ml .gitlab/ci/ .circleci/
    .buildkite/ .ci/ /ci/ .travis.yml .drone.yml .cirrus.yml .woodpecker* *appveyor.yml azure-pipelines*.y*ml
    bitbucket-pipelines.yml cloudbuild.y*ml Jenkinsfile* CODEOWNERS
"""
RUNNERS = """
    conftest.py pytest.ini .pytest.ini pytest.toml .pytest.toml tox.ini tox.toml noxfile.py .coveragerc
    sitecustomize.py usercustomize.py jest.config.* jest.setup.* setupTests.* vitest.config.* vitest.workspace.*
    vitest.setup.* .mocharc* mocha.opts ava.config.* karma.conf.* playwright.config.* cypress.config.* .nycrc* .c8rc*
    .taprc .npmrc **/.cargo/config* **/.config/nextest.toml .rspec spec_helper.rb phpunit.xml* .venv/ node_modules/
"""
LINTERS = """
    ruff.toml .ruff.toml .flake8 pylintrc .pylintrc* mypy.ini .mypy.ini pyrightconfig.json ty.toml .isort.cfg .bandit
    .eslintrc* .eslintignore eslint.config.* .oxlintrc* biome.json* .prettierrc* .prettierignore prettier.config.*
    .stylelintrc* stylelint.config.* xo.config.* .jshintrc tsconfig*.json .golangci.* staticcheck.conf clippy.toml
    .clippy.toml rustfmt.toml .rustfmt.toml .rubocop*.yml .shellcheckrc .clang-tidy .markdownlint* .yamllint*
    .pre-commit-config.yaml
"""
# Once these have landed, an agent, an editor, a shell or git runs what they say on each developer's machine, unasked.
RUN_UNASKED = """
    **/.claude/settings*.json **/.claude/hooks/ **/.claude/scripts/ .claude-plugin/ .mcp.json .codex/ .gemini/
    .opencode/ opencode.json opencode.jsonc .github/hooks/ .github/copilot/ .github/extensions/ .github/mcp.json
    **/.claude/agents/ **/.claude/commands/ **/.claude/skills/ **/.agents/skills/ .github/agents/ .github/skills/
    .github/lsp.json **/.cursor/*.json .aider.conf.yml
    .husky/ .githooks/ lefthook*.y*ml .lefthook* .lintstagedrc* lint-staged.config.*
    .vscode/ *.code-workspace .devcontainer/ .devcontainer.json .idea/ .zed/ .envrc mise.toml .mise.toml
"""

TEST_FOLDERS = FOLDERS.split()
# Prose is no test by its name alone, but in a test folder it may be data.
TEST_FILES = [
    *TESTS.split(),
    "!*.md",
    "!*.rst",
    *(f"**/{name}**" if name.endswith("/") else name for name in TEST_FOLDERS),
]
TEST_FILES += ["!.gitkeep", "!.keep", "!README", "!README.*"]
DATA_FILES = ["__snapshots__/", "snapshots/", "testdata/", "**/test*/data/", "*.snap"]  # even if they look like code
ALWAYS = {
    "can run commands on a developer's machine": RUN_UNASKED.split(),
    "is Tendril's own config": [FILE_NAME],
    "is a CI file": CI.split(),
    "configures the test runner": RUNNERS.split(),
    "configures a linter": LINTERS.split(),
}
