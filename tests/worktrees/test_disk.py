from worktrees import disk
from worktrees.repositories import user_checkouts


def test_a_lock_that_nobody_wants_takes_no_memory(home, tmp_path):
    with disk.locked(tmp_path, "delete"):
        assert disk.lock_file(tmp_path, "delete") in disk._thread_locks
    assert disk.lock_file(tmp_path, "delete") not in disk._thread_locks


def test_a_pointer_that_a_power_cut_filled_with_zeros_names_no_folder(home, tmp_path):
    (checkout := tmp_path.resolve() / "side").mkdir()
    (checkout / ".git").write_bytes(bytes(40))
    assert user_checkouts.find([checkout]) == ([checkout], [checkout / ".git"])
