import pytest

from tendril.core.models import Event
from verification.gates import flakes

# Each run takes the next line of $STATE/script: the name of a test to fail, or nothing.
UNSTEADY = """
failing=$(head -n 1 "$1/script"); sed -i.old 1d "$1/script"; echo run >> "$1/runs"
for name in cart login; do
    echo "<testcase name='$name'>$(test "$name" = "$failing" && echo '<failure/>')</testcase>"
done | { echo '<testsuite>'; cat; echo '</testsuite>'; } > report.xml
test -z "$failing"
"""


@pytest.fixture
def project(gated_repo):
    return gated_repo("[gates.tests]\nrun = 'sh unsteady.sh $STATE'\njunit = 'report.xml'", {"unsteady.sh": UNSTEADY})


def flake(project, *failures, commit=None, **options):
    (project.state / "script").write_text("".join(f"{test}\n" for test in failures))
    return project.verify(commit, **options)


def test_a_first_flake_passes_with_a_doubt(project):
    report = flake(project, "cart", subject="A")
    gate = report.gates.get()
    assert (report.success, gate.flaky, gate.flaky_tests) == (True, True, ["cart"])
    assert "(cart)" in report.doubts[0]


def test_the_same_test_flaking_in_other_work_settles_both(project):
    first, second = flake(project, "cart", subject="A"), flake(project, "cart", subject="B")
    assert first.doubts == second.doubts == []


def test_a_flake_on_the_base_explains_one_in_a_plan(project):
    flake(project, "cart", commit=project.repo.head("main"), trigger="base")
    assert flake(project, "cart", subject="A").doubts == []


@pytest.mark.parametrize(
    ("test", "earlier"),
    [("login", {"subject": "B"}), ("cart", {"subject": "A"}), ("cart", {"trigger": "merge", "carries": ["A", "B"]})],
)
def test_another_test_or_the_same_change_explains_nothing(project, test, earlier):
    flake(project, test, **earlier)
    assert flake(project, "cart", subject="A").doubts


def test_reusing_the_pass_keeps_the_doubt(project):
    commit = flake(project, "cart", subject="A").commit
    again = project.verify(commit, subject="B")
    assert again.gates.get().cached
    assert again.doubts


def test_a_person_decides_once(project):
    report = flake(project, "cart", subject="A")
    flakes.accept(report, "ada")
    assert report.doubts == flake(project, "cart", trigger="merge", carries=["A"]).doubts == []
    assert Event.objects.get(action="flake_accepted").actor == "ada"


def test_only_a_known_flake_gets_a_third_run(project):
    assert not flake(project, "cart", "cart", subject="A").success
    flake(project, "cart", subject="B")
    batch = flake(project, "cart", "cart", trigger="merge", carries=["C", "D"])
    assert (batch.success, batch.doubts) == (True, [])
    assert not flake(project, "cart", "login", subject="E").success
    assert not flake(project, "cart", "cart", "cart", subject="F").success


@pytest.mark.parametrize("place", ["left", "ignored/left", "$HOME/left", "$TMPDIR/left"])
def test_what_the_first_run_left_behind_cannot_pass_the_second(gated_repo, place):
    run = f"test -f {place} || (mkdir -p ignored; touch {place}; false)"
    assert not gated_repo(f"[gates.tests]\nrun = '{run}'", {".gitignore": "ignored/\n"}).verify().success


def test_gates_behind_a_flaky_build_still_run_and_get_their_own_second_run(gated_repo):
    project = gated_repo("""
        [gates.make]
        suite = 'build'
        run = '! mkdir $STATE/make'
        [gates.tests]
        run = '! mkdir $STATE/tests'
    """)
    report = project.verify()
    assert (report.success, len(report.doubts)) == (True, 2)


def test_a_pass_after_a_repair_that_changed_nothing_is_a_flake(gated_repo):
    project = gated_repo("[gates.tests]\nrun = 'test $TENDRIL_ATTEMPT = 2'")
    commit = project.change()
    assert not project.verify(commit, subject="plan", attempt=1).success

    unchanged, mended = (project.verify(tip, subject="plan", attempt=2) for tip in (commit, project.change()))

    assert (unchanged.success, len(unchanged.doubts)) == (True, 1)
    assert (mended.success, mended.doubts) == (True, [])
