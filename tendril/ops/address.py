"""Where the web server listens."""

import socket
from dataclasses import dataclass

from tendril.core.errors import Unavailable

EVERY_INTERFACE = {"0.0.0.0": "127.0.0.1", "::": "::1"}


@dataclass(frozen=True)
class Address:
    host: str
    port: int

    @property
    def local_host(self) -> str:
        """The name under which this machine reaches the server, as a URL spells it."""
        host = EVERY_INTERFACE.get(self.host, self.host)
        return f"[{host}]" if ":" in host else host

    @property
    def url(self) -> str:
        return f"http://{self.local_host}:{self.port}"

    def names(self) -> list[str]:
        """What a request's Host header may say."""
        names = ["127.0.0.1", "localhost", "[::1]", self.local_host]
        if self.host in EVERY_INTERFACE:
            import psutil

            own = [address for addresses in psutil.net_if_addrs().values() for address in addresses]
            names += [socket.gethostname(), *(address.address for address in own if address.family == socket.AF_INET)]
        return names

    def free_ip(self) -> str:
        """Return the IP address to bind. Granian would share a busy port with another granian, so look first."""
        family = socket.AF_INET6 if ":" in self.host else socket.AF_INET
        try:
            with socket.socket(family) as probe:
                probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
                probe.bind((self.host, self.port))
                return probe.getsockname()[0]
        except OSError as error:
            detail = f"Cannot listen on {self.host} port {self.port}: {error.strerror}."
            raise Unavailable("CANNOT_LISTEN", detail, "Choose another --port or --host.") from error

    def listening(self) -> bool:
        try:
            socket.create_connection((self.local_host.strip("[]"), self.port), timeout=1).close()
        except OSError:
            return False
        return True
