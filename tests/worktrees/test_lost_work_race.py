import threading

from tests.worktrees.test_pool import die_while_borrowing
from worktrees.pool import allocation, checkouts


def test_a_run_waits_for_lost_work_that_the_upkeep_is_about_to_save(repo, clone, borrow, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(allocation, "show", lambda pooled: None)  # a forked child must not use this database connection
        clone.base()
        die_while_borrowing(borrow)
    (pooled,) = allocation.worktrees_of(clone, "agent")
    pooled.busy.acquire()  # as the upkeep does
    threading.Timer(0.3, pooled.busy.release).start()
    left = checkouts.left_behind(clone, "tendril/a")
    assert left and "two" in repo.files(left)
