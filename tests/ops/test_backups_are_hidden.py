"""A backup holds the admin's token, so no agent may read it."""

from pathlib import Path

from tests.support.servers import tendril


def test_agents_cannot_read_a_backup_wherever_it_was_written(start_server, sh, settings, tmp_path):
    server = start_server()
    default = Path(tendril("backup", home=server.home, env=server.env).stdout.strip().removeprefix("Saved "))
    assert default.parent == server.home / "backups"
    named, neighbour = tmp_path / "named.tar.gz", tmp_path / "neighbour"
    assert tendril("backup", named, home=server.home, env=server.env).returncode == 0
    neighbour.touch()
    settings.TENDRIL_HOME = server.home
    assert [sh(["cat", file]).exit_code for file in (default, named, neighbour)] == [1, 1, 0]
