"""Running an untrusted command in a pooled checkout."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from tendril.core import processes
from tendril.core.network.hosts import Grant, current_observer
from tendril.core.processes import Access, Command, Outcome
from tendril.core.processes.limits import Limits
from worktrees.config import Config
from worktrees.git import private_git
from worktrees.models import Purpose
from worktrees.pool.needed_paths import Needs
from worktrees.pool.pooled_worktree import PooledWorktree
from worktrees.repositories import checkout_files, copies, user_checkouts


def port_variable(service: str) -> str:
    return f"{service.upper().replace('-', '_')}_PORT"


class Runner:
    def __init__(self, pooled: PooledWorktree, config: Config, env: Mapping[str, str] | None = None) -> None:
        self._pooled, self.config = pooled, config
        self.path, self.scratch = pooled.path, pooled.homes.scratch
        self.is_collected = False  # nothing has run since its work was committed
        self._env = {**config.variables(), **(env or {})}
        self.service_ports: dict[str, int] = {}  # of those that are running
        self.limits = Limits.of(config.sandbox.memory, config.sandbox.processes, config.sandbox.disk)
        self.secrets = copies.secrets(pooled.clone, config)
        self._repositories = user_checkouts.registered()  # now, since commands may run in other threads
        self._observer = current_observer()  # likewise
        checkouts, _ = user_checkouts.find(self._repositories)
        self._linked = [target for top in checkouts for target in checkout_files.linked_from(str(top))]

    def run(
        self,
        command: str | Sequence[str],
        *,
        dir: str = "",
        env: Mapping[str, str] | None = None,
        timeout: float = 3600,
        idle_timeout: float | None = None,
        is_waiting: Callable[[], bool] = lambda: False,
        stdin: str = "",
        more_stdin: Callable[[], str | None] | None = None,
        home_links: Sequence[str | Path] = (),
        mcp_servers: Sequence[str] = (),
        secrets: Sequence[str] = (),
        read_only: bool = False,
        hosts: Sequence[str] = (),
        serves: int | None = None,
        avoids_root: bool = False,
        on_line: Callable[[str, str], None] | None = None,
        should_stop: Callable[[], bool] = lambda: False,
    ) -> Outcome:
        """Run shell text or an argument list in the sandbox. Several may run at once.

        `hosts` are an agent's own. `serves` is a port of the command's that is to answer on the host's loopback.
        """
        if hosts:
            self._observer(Grant(tuple(hosts), "the agent's own hosts"))
        self.is_collected = False
        argv = ["/bin/sh", "-c", command] if isinstance(command, str) else list(map(str, command))
        env = env or {}
        texts = [stdin, *map(str, {**self._env, **env}.values())]
        ports = {port_variable(name): str(port) for name, port in self.service_ports.items()}
        with processes.reserve_slot() as slot:
            described = Command(
                argv=argv,
                cwd=self.path,
                subfolder=dir,
                scratch=self.scratch,
                env={**self._env, **slot.env, **ports, **env},
                timeout=timeout,
                idle_timeout=idle_timeout,
                is_waiting=is_waiting,
                limits=self.limits,
                stdin=stdin,
                more_stdin=more_stdin,
                access=self._access(read_only) | self._hiding_checkouts(argv, texts),
                secrets=(*self.secrets, *secrets),
                home_links=home_links,
                mcp_servers=mcp_servers,
                read_only=read_only,
                cache=self._pooled.purpose,  # what an agent does to a package cache never reaches the gates
                cache_editions=self._pooled.cache_editions,
                hosts=(*self.config.sandbox.hosts, *hosts, *(f"localhost:{port}" for port in ports.values())),
                serves=serves,
                avoids_root=avoids_root,
                observer=self._observer,
            )
            return processes.run(described, on_line=on_line, should_stop=should_stop)

    def _access(self, read_only: bool) -> Access:
        pooled, grants = self._pooled, self.config.sandbox
        common = pooled.clone.common_dir
        stores = (common / "objects", *map(Path, pooled.state.setup.stores))
        objects = (folder for store in stores for folder in private_git.borrowed_folders(store))
        own = (pooled.private_git_dir, pooled.modules)
        return Access(
            writable=(*(() if read_only else own), *(Path(path).expanduser() for path in grants.write)),
            readable=(*own, *objects, common / "lfs", *(Path(path).expanduser() for path in grants.read)),
            hidden=(common, pooled.clone.path / ".env"),  # the repository's config may hold a remote's login
        )

    def look_ahead(self) -> None:
        """Search this commit for the checkouts that it names, so that the next command finds the answer cached."""
        self._hiding_checkouts([], [])

    def _hiding_checkouts(self, argv: Sequence[str], texts: Sequence[str]) -> Access:
        """People's checkouts are hidden whole, which also covers the files that they get later."""
        checkouts, git_dirs = user_checkouts.find(self._repositories)
        toolchains = Needs(checkouts)
        toolchains.add_toolchains()
        pooled, grants = self._pooled, self.config.sandbox
        own, _ = user_checkouts.find([pooled.clone.path])
        # An editable install of the user's checkout could make a broken change pass its gates.
        needs = Needs(top for top in checkouts if top not in own or pooled.purpose != Purpose.GATES)
        needs.add_command(argv, texts)
        needs.add_grants(Path(path).expanduser() for path in (*grants.read, *grants.write))
        return Access(
            hidden=tuple(git_dirs),
            checkouts=(*checkouts, *self._linked),
            tools=(*toolchains.tools, *needs.tools),
            tracked=tuple(needs.tracked_paths(pooled.clone.path, pooled.state.commit, own=own)),
        )
