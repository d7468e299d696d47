"""The cache behind django-ratelimit: atomic counters that all web processes share, with no database write."""

import ctypes
import fcntl
import logging
import mmap
import os
import struct
import threading
import time
from functools import cache, lru_cache, partial
from hashlib import blake2b
from pathlib import Path
from typing import Any

from django.conf import settings
from django.core.cache.backends.base import BaseCache

logger = logging.getLogger(__name__)

# Unlike fcntl.flock this keeps the GIL. A thread that had to win it back would hold up every other process meanwhile.
_flock = ctypes.PyDLL(None).flock


class FileCounters:
    """A hash table of fixed size in a file that each process on this host maps."""

    SLOT = struct.Struct("8sqq")  # digest of the key, expiry, count
    SLOTS, PROBES = 32_768, 16
    PATIENCE_SECONDS = 0.5

    def __init__(self, path: Path) -> None:
        self._threads = threading.Lock()
        self._file = path.open("a+b", buffering=0)
        size = (self.SLOTS + self.PROBES) * self.SLOT.size
        if path.stat().st_size < size:
            self._file.write(bytes(size))  # real blocks: writing to a hole in a mapped file on a full disk is fatal
        self._table = mmap.mmap(self._file.fileno(), size)

    def __del__(self) -> None:
        self._file.close()

    def count(self, key: str, delta: int, lifetime: int) -> int:
        digest, now = blake2b(key.encode(), digest_size=8).digest(), int(time.time())
        with self._threads:
            self._lock()
            try:
                offset, count = self._find(digest, now)
                if delta:
                    self.SLOT.pack_into(self._table, offset, digest, now + lifetime, count + delta)
            finally:
                _flock(self._file.fileno(), fcntl.LOCK_UN)
        return count + delta

    def _lock(self) -> None:
        """Take the lock, or go on without it when its holder seems frozen."""
        deadline = time.monotonic() + self.PATIENCE_SECONDS
        while _flock(self._file.fileno(), fcntl.LOCK_EX | fcntl.LOCK_NB) and time.monotonic() < deadline:
            time.sleep(0.00005)

    def _find(self, digest: bytes, now: int) -> tuple[int, int]:
        """Return the key's offset and count; a new key takes the nearby slot that expires first."""
        start = int.from_bytes(digest) % self.SLOTS * self.SLOT.size
        others = []
        for offset in range(start, start + self.PROBES * self.SLOT.size, self.SLOT.size):
            owner, expiry, count = self.SLOT.unpack_from(self._table, offset)
            if owner == digest:
                return offset, count if expiry > now else 0
            others.append((expiry, offset))
            if not expiry:  # never used, so the key is not further on
                break
        return min(others)[1], 0


class RedisCounters:
    """Counters for all hosts. While Redis is away, each host counts by itself."""

    TIMEOUT_SECONDS, RETRY_SECONDS = 0.5, 5
    # One round trip, and no counter is ever left without an expiry.
    SCRIPT = "local n = redis.call('INCRBY', KEYS[1], ARGV[1]); redis.call('EXPIRE', KEYS[1], ARGV[2]); return n"

    def __init__(self, url: str) -> None:
        import redis  # the embedded deployment never loads it

        timeout = self.TIMEOUT_SECONDS
        pool = redis.ConnectionPool.from_url(url, socket_timeout=timeout, socket_connect_timeout=timeout)
        self._connect = partial(pool.connection_class, **pool.connection_kwargs)
        self._idle: list[Any] = []  # redis-py's client and pool would take three times as long as the command
        self._failure, self._hung_up, self._retry_at = redis.RedisError, redis.ConnectionError, 0.0

    def count(self, key: str, delta: int, lifetime: int) -> int:
        if time.monotonic() >= self._retry_at:
            try:
                return self._increment(key, delta, lifetime)
            except self._failure as error:
                logger.warning("Counting requests on this host alone, because Redis failed: %s", error)
                self._retry_at = time.monotonic() + self.RETRY_SECONDS
        return _in_file(settings.TENDRIL_HOME).count(key, delta, lifetime)

    def _increment(self, key: str, delta: int, lifetime: int) -> int:
        try:
            connection, was_idle = self._idle.pop(), True
        except IndexError:
            connection, was_idle = self._connect(), False
        try:
            connection.send_command("EVAL", self.SCRIPT, 1, key, delta, lifetime)
            count = int(connection.read_response())
        except self._failure as error:
            connection.disconnect()
            if was_idle and isinstance(error, self._hung_up):  # Redis has restarted, or ends idle connections
                return self._increment(key, delta, lifetime)
            raise
        self._idle.append(connection)
        return count


@lru_cache(maxsize=1)
def _in_file(home: Path) -> FileCounters:
    return FileCounters(home / "rate-limits")


_in_redis = cache(RedisCounters)
os.register_at_fork(after_in_child=_in_file.cache_clear)  # an inherited descriptor would share its parent's lock
os.register_at_fork(after_in_child=_in_redis.cache_clear)


class CounterCache(BaseCache):
    """Every key exists, at zero, so that django-ratelimit's `add` and then `incr` are a single atomic step."""

    def __init__(self, location: str, params: dict[str, Any]) -> None:
        super().__init__(params)
        self._lifetime = 0

    def add(self, key: str, value: Any, timeout: Any = None, version: int | None = None) -> bool:
        self._lifetime = timeout  # Django gives each thread its own instance
        return False

    def incr(self, key: str, delta: int = 1, version: int | None = None) -> int:
        url = settings.TENDRIL_REDIS_URL
        counters = _in_redis(url) if url else _in_file(settings.TENDRIL_HOME)
        return counters.count(key, delta, self._lifetime)

    def get(self, key: str, default: Any = None, version: int | None = None) -> int:
        return self.incr(key, 0)
