"""Calls to Linux that Python lacks, for the launcher and the worker alike."""

import _socket as socket  # `socket` imports enum, which would double the launcher's start-up time
import ctypes
import os
import stat
from _struct import pack, unpack_from

NLM_F_REQUEST, NLM_F_ACK, NLM_F_DUMP = 0x1, 0x4, 0x300
NLMSG_ERROR, NLMSG_DONE = 2, 3
NETLINK_SOCK_DIAG, SOCK_DIAG_BY_FAMILY = 4, 20
RTM_GETROUTE, RTA_DST, RTN_LOCAL = 26, 1, 2
LISTENING, ANY_STATE, NO_COOKIE = 1 << 10, 0xFFFFFFFF, b"\xff" * 8
LOAD_WORD, LOAD_BYTE, IF_EQUAL, IF_AT_LEAST, RETURN = 0x20, 0x30, 0x15, 0x35, 0x06  # classic BPF
IPV4_IN_IPV6 = bytes(10) + b"\xff\xff"
LOOPBACK = {"0.0.0.0": "127.0.0.1", "::": "::1"}  # where a connection to "any address" goes
LANDLOCK_ADD_RULE, PATH_BENEATH = 445, 1
DNS_PORT, NAME_CACHE = 53, "/var/run/nscd/socket"  # that would answer in the worker's place

libc = ctypes.CDLL(None, use_errno=True)


def call(function: str, *arguments: object) -> int:
    result = getattr(libc, function)(*(ctypes.c_long(a) if isinstance(a, int) else a for a in arguments))
    if result < 0:
        raise OSError(ctypes.get_errno(), f"{function} failed: {os.strerror(ctypes.get_errno())}")
    return result


def allow(ruleset: int, path: str | bytes, folder_rights: int, file_rights: int) -> None:
    """Add a rule to a Landlock ruleset. A link gets none: it is judged by where it leads."""
    target = os.open(path, os.O_PATH | os.O_NOFOLLOW)
    try:
        mode = os.fstat(target).st_mode
        if not stat.S_ISLNK(mode):
            rights = folder_rights if stat.S_ISDIR(mode) else file_rights
            call("syscall", LANDLOCK_ADD_RULE, ruleset, PATH_BENEATH, pack("=Qi", rights, target), 0)
    finally:
        os.close(target)


class BpfProgram(ctypes.Structure):
    _fields_ = (("length", ctypes.c_ushort), ("code", ctypes.c_char_p))

    def __init__(self, instructions: list[tuple[int, int, int, int]]) -> None:
        super().__init__(len(instructions), b"".join(pack("HBBI", *instruction) for instruction in instructions))


def netlink(link: socket.socket, kind: int, flags: int, body: bytes) -> list[bytes]:
    """Send one request, which must ask for a dump or an acknowledgement, and return the replies."""
    link.send(pack("IHHII", 16 + len(body), kind, NLM_F_REQUEST | flags, 0, 0) + body)
    replies: list[bytes] = []
    while True:
        data, start = link.recv(65536), 0
        while start < len(data):
            length, reply_kind, _, _, _, code = unpack_from("IHHIIi", data, start)
            if reply_kind in (NLMSG_ERROR, NLMSG_DONE):
                if code:
                    raise OSError(-code, f"netlink failed: {os.strerror(-code)}")
                return replies
            replies.append(data[start + 16 : start + length])
            start += (length + 3) & ~3


def attribute(kind: int, value: bytes) -> bytes:
    return pack("HH", 4 + len(value), kind) + value


def address_text(packed: bytes) -> str:
    if len(packed) == 16 and not packed.startswith(IPV4_IN_IPV6):
        return socket.inet_ntop(socket.AF_INET6, packed)
    return socket.inet_ntop(socket.AF_INET, packed[-4:])


def family_of(address: str) -> int:
    return socket.AF_INET6 if ":" in address else socket.AF_INET


def is_loopback(address: str) -> bool:
    return address == "::1" or address.startswith("127.")


def is_local(address: str) -> bool:
    """Whether the address is one of this machine's."""
    if is_loopback(address):
        return True
    family = family_of(address)
    packed = socket.inet_pton(family, address)
    request = pack("BB10x", family, 8 * len(packed)) + attribute(RTA_DST, packed)
    link = socket.socket(socket.AF_NETLINK, socket.SOCK_RAW, socket.NETLINK_ROUTE)
    try:
        return netlink(link, RTM_GETROUTE, NLM_F_ACK, request)[0][7] == RTN_LOCAL
    except OSError:  # there is no route to it
        return False
    finally:
        link.close()


class Listeners:
    """Says which sockets wait on a port, in this network namespace or in the one that `link` was made in."""

    def __init__(self, link: socket.socket | None = None) -> None:
        self._link = link or socket.socket(socket.AF_NETLINK, socket.SOCK_RAW, NETLINK_SOCK_DIAG)

    def close(self) -> None:
        self._link.close()

    def on(self, port: int, *, tcp: bool = True) -> dict[str, set[int]]:
        """Their inodes, by the address that they are bound to."""
        protocol, states = (socket.IPPROTO_TCP, LISTENING) if tcp else (socket.IPPROTO_UDP, ANY_STATE)
        found: dict[str, set[int]] = {}
        for family, size in ((socket.AF_INET, 4), (socket.AF_INET6, 16)):
            request = pack("BBxxI", family, protocol, states) + pack("!H46x", port)
            for reply in netlink(self._link, SOCK_DIAG_BY_FAMILY, NLM_F_DUMP, request):
                if unpack_from("!H", reply, 4)[0] == port:
                    found.setdefault(address_text(reply[8 : 8 + size]), set()).add(unpack_from("I", reply, 68)[0])
        return found

    def user_of(self, client: tuple[str, int], server: tuple[str, int]) -> int:
        """The uid of whoever made this IPv4 connection. Raises OSError if it has gone."""
        ends = pack("!HH16s16s4x", client[1], server[1], socket.inet_aton(client[0]), socket.inet_aton(server[0]))
        request = pack("BBxxI", socket.AF_INET, socket.IPPROTO_TCP, ANY_STATE) + ends + NO_COOKIE
        uid, inode = unpack_from("II", netlink(self._link, SOCK_DIAG_BY_FAMILY, NLM_F_ACK, request)[0], 64)
        if not inode:  # what is left of a closed socket seems to be root's
            raise ConnectionError
        return uid

    def reached_by(self, address: str, port: int, *, tcp: bool = True) -> set[int]:
        """The inodes of those that a connection to this local address would reach."""
        found = self.on(port, tcp=tcp)
        best_first = (address, "::") if ":" in address else (address, "0.0.0.0", "::")
        return next((found[bound] for bound in best_first if bound in found), set())
