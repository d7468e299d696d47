"""Maven and Gradle builds, each with its modules."""

import re
from collections.abc import Iterator

from worktrees.config import Gate
from worktrees.detection.projects import Folder, Project, outermost

GRADLE_FILES = ("settings.gradle", "settings.gradle.kts", "build.gradle", "build.gradle.kts")
TEST_SOURCE = re.compile(r"(^|/)(tests?|src/(common|jvm)Test)/.*\.(java|kt|groovy|scala)$")


def projects(top: Folder) -> Iterator[Project]:
    for folder in outermost(top.with_any("pom.xml", *GRADLE_FILES)):
        if any(map(TEST_SOURCE.search, folder.files())):
            uses_maven = folder.has("pom.xml") and (folder.has("mvnw") or not folder.has("gradlew"))
            gate = _maven(folder) if uses_maven else _gradle(folder)
            yield Project("jvm", folder, "", {"tests": gate}, folder.text("pom.xml", *GRADLE_FILES))


def _maven(folder: Folder) -> Gate:
    maven = "./mvnw" if folder.has("mvnw") else "mvn"
    # Modules may need one another's jars. `verify` would go on to sign them.
    goal = "package" if "<module>" in folder.text("pom.xml") else "test"
    run = f"{maven} --batch-mode --no-transfer-progress --fail-at-end {goal}"
    return Gate(run=run, junit="**/surefire-reports/TEST-*.xml")


def _gradle(folder: Folder) -> Gate:
    gradle = "./gradlew" if folder.has("gradlew") else "gradle"
    is_multiplatform = any(re.search(r"(^|/)src/(common|jvm)Test/", name) for name in folder.files())
    task = "jvmTest" if is_multiplatform else "test"
    return Gate(run=f"{gradle} --no-daemon --continue {task}", junit="**/build/test-results/**/TEST-*.xml")
