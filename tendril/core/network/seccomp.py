"""The launcher's half of the seccomp fence, for where namespaces are forbidden.

The kernel holds each call that names a destination. The command's own servers pass here, and the worker is asked over
the door about the rest (`checkpoint.py`). The launcher is under the filter too, so it must make none of those calls.
"""
# ruff: noqa: PTH115, PTH123, PTH208 (pathlib is slow to import)

import _socket as socket
import _thread
import ctypes
import errno
import marshal
import os
from _collections_abc import Callable
from _struct import pack, unpack_from

from tendril.core.network import kernel
from tendril.core.network.kernel import IF_AT_LEAST, IF_EQUAL, LOAD_WORD, RETURN, call

# By machine: its audit architecture, and the numbers of the calls that matter.
MACHINES = {
    "x86_64": (0xC000003E, {"seccomp": 317, "connect": 42, "sendto": 44, "sendmsg": 46, "sendmmsg": 307, "prctl": 157}),
    "aarch64": (
        0xC00000B7,
        {"seccomp": 277, "connect": 203, "sendto": 206, "sendmsg": 211, "sendmmsg": 269, "prctl": 167},
    ),
}
SOCKET_CALLS_32_BIT = {"x86_64": (102, 359), "aarch64": (281,)}
IO_URING_SETUP, FIRST_X32_CALL = 425, 0x40000000
PR_SET_DUMPABLE, PR_SET_NO_NEW_PRIVS = 4, 38
SET_MODE_FILTER, SPEC_ALLOW, NEW_LISTENER, WAIT_KILLABLE = 1, 1 << 2, 1 << 3, 1 << 5
ALLOW, ASK, FAIL_WITH = 0x7FFF0000, 0x7FC00000, 0x00050000
NUMBER, ARCHITECTURE, ARGUMENTS = 0, 4, 16  # offsets in struct seccomp_data
RECEIVE, SEND, CONTINUE = 0xC0502100, 0xC0182101, 1
MESSAGE_BYTES, MOST_MESSAGES = 64, 1024  # of sendmmsg
ADD_DESCRIPTOR, IN_PLACE = 0x40182103, 1
# What the worker is asked about: a connection, a UDP socket that is being connected, or a datagram with an address.
STREAM, CONNECTED, DATAGRAM = range(3)
IS_OWN = 3  # what the worker asks in turn, of a server that the command wants through the proxy
LONGEST_QUERY = 512
LOOK_UP_SERVICES = (kernel.NAME_CACHE.encode(), b"/run/systemd/resolve/io.systemd.Resolve")  # glibc does without

Destination = tuple[str, int]


def install() -> int:
    """Filter this process and all that it starts. Return the descriptor on which their calls arrive."""
    machine = os.uname().machine
    if machine not in MACHINES or ctypes.sizeof(ctypes.c_void_p) != 8:
        raise OSError(f"Tendril has no filter for {machine}")
    program, seccomp = ctypes.byref(kernel.BpfProgram(_filter(machine))), MACHINES[machine][1]["seccomp"]
    call("prctl", PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)
    try:
        return call("syscall", seccomp, SET_MODE_FILTER, SPEC_ALLOW | NEW_LISTENER | WAIT_KILLABLE, program)
    except OSError:  # before Linux 5.19, any signal interrupts a call that is held
        return call("syscall", seccomp, SET_MODE_FILTER, SPEC_ALLOW | NEW_LISTENER, program)


def try_out() -> None:
    """Raise OSError unless calls can be held, and a child's memory can be read."""
    install()
    marker = ctypes.create_string_buffer(8)
    wait, release = os.pipe()
    if not (child := os.fork()):
        os.close(release)
        os.read(wait, 1)
        os._exit(0)
    try:
        _read(child, ctypes.addressof(marker), len(marker))
    finally:
        os.close(release)
        os.waitpid(child, 0)


def _filter(machine: str) -> list[tuple[int, int, int, int]]:
    architecture, calls = MACHINES[machine]

    def load(offset: int) -> list:
        return [(LOAD_WORD, 0, 0, offset)]

    def answer(action: int) -> list:
        return [(RETURN, 0, 0, action)]

    def when(value: int, then: list, test: int = IF_EQUAL) -> list:
        return [(test, 0, len(then), value), *then]

    address = ARGUMENTS + 4 * 8
    native = [
        *load(NUMBER),
        *when(FIRST_X32_CALL, answer(FAIL_WITH | errno.ENOSYS), IF_AT_LEAST),
        *(step for name in ("connect", "sendmsg", "sendmmsg") for step in when(calls[name], answer(ASK))),
        *when(calls["sendto"], load(address) + when(0, load(address + 4) + when(0, answer(ALLOW))) + answer(ASK)),
        # A process that hid its memory, as Codex and ssh-agent do, could not be asked where it connects to.
        *when(calls["prctl"], load(ARGUMENTS) + when(PR_SET_DUMPABLE, answer(FAIL_WITH | 0)) + answer(ALLOW)),
        *answer(ALLOW),
    ]
    return [
        *load(NUMBER),
        *when(IO_URING_SETUP, answer(FAIL_WITH | errno.ENOSYS)),  # it connects without a call
        *load(ARCHITECTURE),
        *when(architecture, native),
        *load(NUMBER),
        *(step for number in SOCKET_CALLS_32_BIT[machine] for step in when(number, answer(FAIL_WITH | errno.EACCES))),
        *answer(ALLOW),
    ]


class Guard:
    def __init__(self, calls: int, door: socket.socket, descendants: Callable[[], list[int]]) -> None:
        self._calls, self._door, self._descendants = calls, door, descendants
        self._names = {number: name for name, number in MACHINES[os.uname().machine][1].items()}
        self._listeners, self._looking = kernel.Listeners(), _thread.allocate_lock()
        self._own_sockets: set[int] = set()
        self._granted: set[Destination] = set()

    def start(self) -> None:
        _thread.start_new_thread(self._take_calls, ())
        _thread.start_new_thread(self._take_answers, ())

    def _take_calls(self) -> None:
        while True:
            notice = ctypes.create_string_buffer(80)
            try:
                call("ioctl", self._calls, RECEIVE, notice)
            except OSError:
                continue  # a signal took the caller away
            key, pid, _, number, _, _, *arguments = unpack_from("QIIiIQ6Q", notice)
            try:
                self._judge(key, pid, self._names[number], arguments)
            except OSError as error:
                self._answer(key, error.errno or errno.EACCES)

    def _judge(self, key: int, pid: int, name: str, arguments: list[int]) -> None:
        if not (destinations := _destinations(pid, name, arguments)):
            return self._answer(key, 0)
        number = arguments[0] & 0xFFFFFFFF
        protocol = os.getxattr(f"/proc/{pid}/fd/{number}", "system.sockprotoname")
        tcp, udp = b"TCP" in protocol, protocol.startswith(b"UDP")
        if udp:  # glibc sorts addresses by connecting to their port 0, where nothing can be sent
            destinations = {destination for destination in destinations if destination[1]}
        unknown = [one for one in destinations if not (tcp and one in self._granted) and not self._is_own(*one, tcp)]
        if not unknown:
            return self._answer(key, 0)
        question: tuple
        if tcp and len(destinations) == 1:
            question = ((key, number, 0), STREAM, unknown[0], None)
        elif udp and name == "connect":
            flags = _flags_of(pid, number)
            question = ((key, number, flags), CONNECTED, unknown[0], (b"v6" in protocol, flags))
        elif udp and name == "sendto":
            message = _read(pid, arguments[1], min(arguments[2], LONGEST_QUERY))
            question = ((key, number, 0), DATAGRAM, unknown[0], message)
        else:
            return self._answer(key, errno.ENETUNREACH)
        self._door.send(marshal.dumps(question))
        return None

    def _take_answers(self) -> None:
        try:
            while (received := self._door.recvmsg(65536, socket.CMSG_LEN(4)))[0]:
                (key, number, flags), kind, destination, allowed = marshal.loads(received[0])
                if kind == IS_OWN:
                    self._door.send(
                        marshal.dumps((None, kind, destination, self._is_own(destination[0], destination[1], True)))
                    )
                elif not allowed:
                    self._answer(key, errno.ECONNREFUSED if kind == STREAM else errno.ENETUNREACH)
                elif kind == CONNECTED:
                    self._replace(key, number, flags, unpack_from("i", received[1][0][2])[0])
                else:
                    if kind == STREAM:
                        self._granted.add(destination)
                    self._answer(key, 0)
        except OSError:
            pass  # the worker has gone, and the launcher is ending the command

    def _replace(self, key: int, number: int, flags: int, replacement: int) -> None:
        """Put the worker's socket in the place of the caller's, and have its `connect` seem to succeed."""
        request = ctypes.create_string_buffer(pack("QIIII", key, IN_PLACE, replacement, number, flags & os.O_CLOEXEC))
        failed = kernel.libc.ioctl(self._calls, ctypes.c_ulong(ADD_DESCRIPTOR), request) < 0
        os.close(replacement)
        self._answer(key, errno.ENETUNREACH if failed else 0, is_done=True)

    def _answer(self, key: int, error: int, *, is_done: bool = False) -> None:
        reply = ctypes.create_string_buffer(pack("QqiI", key, 0, -error, 0 if error or is_done else CONTINUE))
        kernel.libc.ioctl(self._calls, ctypes.c_ulong(SEND), reply)  # it fails only if the caller has gone

    def _is_own(self, address: str, port: int, tcp: bool) -> bool:
        if not kernel.is_local(address):
            return False
        with self._looking:
            reached = self._listeners.reached_by(address, port, tcp=tcp)
        if not reached:
            return not tcp and port != kernel.DNS_PORT  # a datagram for nobody; Docker diverts those for DNS
        if not reached <= self._own_sockets:
            self._own_sockets = {inode for pid in self._descendants() for inode in _sockets_of(pid)}
        return reached <= self._own_sockets


def _destinations(pid: int, name: str, arguments: list[int]) -> set[Destination]:
    """The internet addresses that a call names."""
    if name == "connect":
        places = [(arguments[1], arguments[2])]
    elif name == "sendto":
        places = [(arguments[4], arguments[5])]
    else:
        count = min(arguments[2] & 0xFFFFFFFF, MOST_MESSAGES) if name == "sendmmsg" else 1
        headers = _read(pid, arguments[1], MESSAGE_BYTES * (count - 1) + 12) if count else b""
        places = [unpack_from("QI", headers, MESSAGE_BYTES * index) for index in range(count)]
    found = set()
    for pointer, size in places:
        if pointer and (size := size & 0xFFFFFFFF) >= 8:
            raw = _read(pid, pointer, min(size, 64)).ljust(24, b"\0")
            family, port = unpack_from("H", raw)[0], unpack_from("!H", raw, 2)[0]
            if family in (socket.AF_INET, socket.AF_INET6):
                address = kernel.address_text(raw[4:8] if family == socket.AF_INET else raw[8:24])
                found.add((kernel.LOOPBACK.get(address, address), port))
            elif family == socket.AF_UNIX and raw[2:].partition(b"\0")[0] in LOOK_UP_SERVICES:
                raise FileNotFoundError(errno.ENOENT, "it would look names up outside")
    return found


def _flags_of(pid: int, number: int) -> int:
    with open(f"/proc/{pid}/fdinfo/{number}", "rb") as facts:
        return int(facts.read().partition(b"flags:")[2].split()[0], 8)


def _read(pid: int, pointer: int, size: int) -> bytes:
    buffer = ctypes.create_string_buffer(size)
    here, there = pack("PN", ctypes.addressof(buffer), size), pack("PN", pointer, size)
    if call("process_vm_readv", pid, here, 1, there, 1, 0) < size:
        raise OSError(errno.EFAULT, "part of the address cannot be read")
    return buffer.raw


def _sockets_of(pid: int) -> list[int]:
    inodes = []
    try:
        names = os.listdir(f"/proc/{pid}/fd")
    except OSError:
        return []  # it ended meanwhile
    for name in names:
        try:
            target = os.readlink(f"/proc/{pid}/fd/{name}")
        except OSError:
            continue
        if target.startswith("socket:["):
            inodes.append(int(target[8:-1]))
    return inodes
