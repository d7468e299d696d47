"""The embedded broker: kombu's filesystem transport, with a doorbell in place of polling."""

import os
import select
import time
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any
from uuid import uuid4

from kombu.transport import filesystem
from kombu.utils.json import dumps


class Channel(filesystem.Channel):
    def _put(self, queue: str, payload: Any, **_: Any) -> None:  # type: ignore[override]  # kombu's bases disagree
        # kombu writes in place, so that a reader can take half a message.
        draft = Path(self.data_folder_out, f"{time.time_ns()}_{uuid4()}")
        draft.write_text(dumps(payload))
        draft.rename(f"{draft}.{queue}.msg")
        with suppress(BlockingIOError):  # it is ringing already
            os.write(self.connection.doorbell, b"!")


class Transport(filesystem.Transport):
    Channel = Channel

    def __init__(self, client: Any, **options: Any) -> None:
        super().__init__(client, **options)
        self._folder = Path(client.transport_options["data_folder_in"])
        self._folder.mkdir(exist_ok=True)

    @cached_property
    def doorbell(self) -> int:
        path = self._folder / "doorbell"
        with suppress(FileExistsError):
            os.mkfifo(path)
        return os.open(path, os.O_RDWR | os.O_NONBLOCK)

    def drain_events(self, connection: Any, timeout: float | None = None, **_: Any) -> None:
        with suppress(BlockingIOError):
            os.read(self.doorbell, 65536)
        try:
            super().drain_events(connection, timeout=0)  # one look at each queue
        except TimeoutError:
            if not select.select([self.doorbell], [], [], timeout)[0]:
                raise

    def close_connection(self, connection: Any) -> None:
        super().close_connection(connection)
        if doorbell := self.__dict__.pop("doorbell", None):
            os.close(doorbell)
