"""The launcher's half of the namespace fence: a network of its own, in which every address leads back inside.

Nothing leaves it. The worker asks over the door for sockets that were made in here, and does the rest (`bridge.py`).
"""
# ruff: noqa: PTH108, PTH123 (pathlib is slow to import)

import _socket as socket
import _thread
import marshal
import os
from _struct import pack

from tendril.core.network.kernel import NLM_F_ACK, RTN_LOCAL, allow, attribute, call, netlink

CLONE_NEWNS, CLONE_NEWUSER, CLONE_NEWNET = 0x20000, 0x10000000, 0x40000000
MS_NOSUID, MS_NODEV, MS_BIND, MNT_DETACH = 2, 4, 4096, 2
RTM_NEWLINK, RTM_NEWADDR, RTM_NEWROUTE, NLM_F_CREATE = 16, 20, 24, 0x400
IFF_UP, IFA_LOCAL, RTA_OIF, RTA_PREFSRC = 1, 2, 4, 7
RT_TABLE_LOCAL, RTPROT_BOOT, RT_SCOPE_HOST = 255, 3, 254
READ_FILE = 1 << 2  # a right of Landlock's
LOOPBACK_INDEX = 1
OWN_ADDRESS = "198.18.0.1"  # with only 127.0.0.1, glibc finds no name at all for a caller that sets AI_ADDRCONFIG
SHM = "/dev/shm"
READY, GO = b"ready", b"go"


def enter(order: dict, ruleset: int | None) -> None:
    uid, gid = os.geteuid(), os.getegid()
    call("unshare", CLONE_NEWUSER | CLONE_NEWNET | CLONE_NEWNS)
    _write("/proc/self/setgroups", "deny")
    _write("/proc/self/uid_map", f"{order['uid']} {uid} 1")
    _write("/proc/self/gid_map", f"{gid} {gid} 1")
    _route_everything_inside()
    _mount(order, ruleset)


def open_door(door: socket.socket) -> None:
    """Return when the worker has set up all that the command may need at once."""
    door.send(READY)
    if not _hand_out_sockets(door):
        raise OSError("the worker could not set up its network")


def keep_door(door: socket.socket) -> None:
    _thread.start_new_thread(_hand_out_sockets, (door,))


def _hand_out_sockets(door: socket.socket) -> bool:
    """Return whether the worker said to go on, and did not just leave."""
    try:
        while (request := door.recv(256)) not in (GO, b""):
            try:
                made = socket.socket(*marshal.loads(request))
            except OSError as error:
                door.send(b"%d" % (error.errno or 0))
                continue
            door.sendmsg([b"0"], [(socket.SOL_SOCKET, socket.SCM_RIGHTS, pack("i", made.fileno()))])
            made.close()
    except OSError:
        return False
    return request == GO


def _route_everything_inside() -> None:
    """So that the worker can answer for a granted address, and see which others are tried."""
    link = socket.socket(socket.AF_NETLINK, socket.SOCK_RAW, socket.NETLINK_ROUTE)
    own, flags = socket.inet_aton(OWN_ADDRESS), NLM_F_ACK | NLM_F_CREATE

    def route(family: int) -> bytes:
        header = pack("BxxxBBBBI", family, RT_TABLE_LOCAL, RTPROT_BOOT, RT_SCOPE_HOST, RTN_LOCAL, 0)
        return header + attribute(RTA_OIF, pack("i", LOOPBACK_INDEX))

    netlink(link, RTM_NEWLINK, NLM_F_ACK, pack("4xiII", LOOPBACK_INDEX, IFF_UP, IFF_UP))
    netlink(link, RTM_NEWADDR, flags, pack("BBxxI", socket.AF_INET, 32, LOOPBACK_INDEX) + attribute(IFA_LOCAL, own))
    netlink(link, RTM_NEWROUTE, flags, route(socket.AF_INET) + attribute(RTA_PREFSRC, own))
    try:  # noqa: SIM105 (contextlib is slow to import)
        netlink(link, RTM_NEWROUTE, flags, route(socket.AF_INET6))
    except OSError:
        pass  # this kernel has no IPv6
    link.close()


def _mount(order: dict, ruleset: int | None) -> None:
    """Lay `files` over the system's, which sends look-ups to the worker, and give the command a /dev/shm of its own."""
    options = f"mode=1777,size={order['shm_bytes']}".encode()
    call("mount", b"tmpfs", SHM.encode(), b"tmpfs", MS_NOSUID | MS_NODEV, options)
    for path, content in order["files"].items():
        draft = f"{SHM}/draft"
        _write(draft, content)
        _allow(ruleset, draft, READ_FILE)
        call("mount", draft.encode(), path.encode(), None, MS_BIND, None)
        os.unlink(draft)
    if order["shm_rights"]:
        _allow(ruleset, SHM, order["shm_rights"])
    else:
        call("umount2", SHM.encode(), MNT_DETACH)


def _allow(ruleset: int | None, path: str, rights: int) -> None:
    """Landlock's rules are for inodes, and these did not exist when the rest were made."""
    if ruleset is not None:
        allow(ruleset, os.path.realpath(path), rights, rights)


def _write(path: str, text: str) -> None:
    with open(path, "wb") as file:
        file.write(os.fsencode(text))
