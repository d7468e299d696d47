"""The places that notifications go to. Their URLs hold secrets, so nothing here logs or stores one."""

import logging
import re
from dataclasses import dataclass, field
from functools import lru_cache
from typing import TYPE_CHECKING

from django.conf import settings
from django.utils.crypto import salted_hmac

if TYPE_CHECKING:
    from apprise import NotifyBase

SEND_SECONDS = 30


@dataclass(frozen=True)
class Service:
    number: int
    digest: str
    plugin: "NotifyBase | None" = field(repr=False)  # None if apprise cannot use the URL

    def __str__(self) -> str:
        return f"URL {self.number} of TENDRIL_NOTIFY" + (f" ({self.plugin.service_name})" if self.plugin else "")

    def send(self, title: str, body: str) -> str:
        """Return what went wrong, or nothing."""
        from apprise import Apprise, NotifyFormat

        # Declared as text, it is escaped for the services that read HTML or Markdown.
        result = Apprise(self.plugin).notify(body, title, body_format=NotifyFormat.TEXT, timeout=SEND_SECONDS)
        if result:
            return ""
        # Apprise's own messages may quote the URL, so only a status is taken from them.
        status = re.search(r"error=(\d{3})\b", " ".join(entry.message for entry in result.logs()))
        return f"it answered {status[1]}" if status else "it could not be reached, or refused the message"


def configured() -> tuple[Service, ...]:
    return _load(settings.TENDRIL_NOTIFY) if settings.TENDRIL_NOTIFY else ()


@lru_cache(maxsize=1)
def _load(urls: str) -> tuple[Service, ...]:
    from apprise import Apprise
    from apprise.utils.parse import parse_urls

    for name in ("apprise", "urllib3"):
        logging.getLogger(name).addHandler(logging.NullHandler())
        logging.getLogger(name).propagate = False
    return tuple(
        Service(number, salted_hmac(__name__, url, algorithm="sha256").hexdigest(), Apprise.instantiate(url))
        for number, url in enumerate(dict.fromkeys(parse_urls(urls)), start=1)
    )
