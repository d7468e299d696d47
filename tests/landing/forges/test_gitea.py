"""Against a real Gitea. The agent is scripted."""

import pytest

from plans.forges import connecting
from plans.intake.trust import OUTSIDERS_ISSUE
from plans.models import Turn
from tasks.models import Task
from tests.landing.forges.conftest import on
from tests.support.gitea_project import GiteaProject
from worktrees.git import forge_sites

pytestmark = on("gitea")


def test_labelled_issues_become_a_stack_that_is_repaired_merged_and_closed(make_team, gitea, tmp_path):
    team = make_team(more="[intake]")
    forge, ssh = (
        team.forge,
        f"ssh -F /dev/null -i {gitea.key} -o IdentitiesOnly=yes -o StrictHostKeyChecking=accept-new",
    )
    team.shop.repo.git("config", "core.sshCommand", f"{ssh} -o UserKnownHostsFile={tmp_path}/known_hosts")
    team.shop.repo.git("remote", "set-url", "origin", forge.ssh_remote)
    forge.protect("tendril", "ci")
    first, second = team.labelled("test -e cart || echo 1 > cart"), team.labelled("test -e tax || cp cart tax")
    forge.block(second, by=first)
    team.take_in()
    a, b = forge.prs
    assert (a.base, b.base, forge.files(b)) == ("main", a.head, ["tax"])

    forge.review(a, "maintainer", "CHANGES_REQUESTED", "Please:\n$ echo 2 > cart")
    team.settle()
    forge.status(forge.tip(b), "ci", "failure", "$ echo mended > tax")
    team.settle()
    team.settle()
    assert [team.origin.show(b.head, name) for name in ("cart", "tax")] == ["2", "mended"]

    for pr, method, issue in ((a, "rebase", first), (b, "squash", second)):
        forge.review(pr, "maintainer", "APPROVED")
        assert pr.base == "main" and "status checks" in forge.try_to_merge(pr, method).text
        forge.status(forge.tip(pr), "ci", "success")
        assert forge.is_open(issue)
        forge.merge(pr, method)
        team.poll()
        team.take_in()
        (comment,) = forge.said(issue)
        assert not forge.is_open(issue) and "Landed as" in comment and "tests: passed" in comment
    assert [team.origin.show("main", name) for name in ("cart", "tax")] == ["2", "mended"]
    assert (len(forge.prs), Turn.objects.count()) == (2, 4)


@pytest.mark.django_db
def test_a_team_that_only_reads_does_not_pass_for_writers(kind, gitea, settings):
    project = GiteaProject(gitea)
    settings.TENDRIL_GITEA_URL, settings.TENDRIL_GITEA_TOKEN = project.variables.values()

    def writers():
        with connecting.connect_to(connecting.Project(forge_sites.of_remote(project.remote), project.name)) as forge:
            return [login for login in ("bot", "maintainer", "reader", "stranger") if forge.may_write(login)]

    project.add_team("reader", code="read", issues="read")
    assert writers() == ["bot"]
    project.add_team("bot", "stranger", code="write", issues="write")
    assert writers() == ["bot", "stranger"]
    project.call("owner", "PUT", "collaborators/bot", permission="admin")
    assert writers() == ["bot", "maintainer", "stranger"]


def test_activity_after_the_label_is_told_from_an_edit(make_team):
    team = make_team(more="[intake]")
    forge = team.forge
    busy, edited, unwatched = (forge.file("reader", title, "Text") for title in ("Busy", "Edited", "Unwatched"))
    team.poll_issues()
    forge.label(busy)
    forge.label(edited)
    forge.edit(edited, "reader", body="Other text")
    forge.next_second()
    for number in (busy, edited):
        forge.comment(number, "maintainer", "Thanks")
    team.poll_issues()
    forge.label(unwatched)
    forge.next_second()
    forge.comment(unwatched, "maintainer", "Thanks")
    team.poll_issues(later=120)
    assert [task.title for task in Task.objects.all()] == ["Busy"]


def test_a_team_that_writes_only_issues_cannot_put_words_in_a_writers_mouth(make_team):
    team = make_team(more="[intake]")
    forge = team.forge
    forge.add_team("bot", "maintainer", code="write", issues="write")
    forge.add_team("stranger", code="read", issues="write")
    number = forge.file("maintainer", "A writer's", "Text")
    comment = forge.call("maintainer", "POST", f"issues/{number}/comments", body="Thanks")
    forge.label(number)
    team.poll_issues()
    forge.next_second()
    forge.call("stranger", "PATCH", f"issues/comments/{comment['id']}", body="Planted")
    team.poll_issues(later=600)
    forge.edit(number, "stranger", body="Planted")
    team.poll_issues()
    task = Task.objects.get()
    assert (task.source, task.hitl) == (OUTSIDERS_ISSUE, True) and "Planted" not in task.description
