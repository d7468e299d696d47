"""Text from plans, agents and gates must not mention, close, skip or command anything on a forge."""

import re
from collections.abc import Iterable

from tendril.core.masking import mask
from tendril.plain import fenced, shorten

JOINER = "\N{WORD JOINER}"  # invisible, and it breaks up what a forge would act on
ACTIVE = re.compile(
    r"(?<![a-z0-9])@(?=\w)"  # a mention
    r"|(?:clos(?=(?:e[sd]?|ing)\b)|fi(?=x(?:e[sd]|ing)?\b)|resolv(?=(?:e[sd]?|ing)\b)"
    r"|implemen(?=t(?:s|ed|ing)?\b)|reope(?=n(?:s|ed)?\b))"
    r"(?=\w+[:\s]{1,80}(?:issues? {1,80})?\S{0,200}?(?:[#!]|gh-|gl-|/issues/|/pulls?/|/work_items/)\d)"
    r"|\[(?=(?:skip ci|ci skip|no ci|skip actions|actions skip)\])|skip(?=-checks:)"
    r"|^/(?=[a-z_]+(?:\s|$))"  # GitLab's quick actions, such as /merge
    r"|<(?=!--)",  # it could pass for one of Tendril's marks
    re.IGNORECASE | re.ASCII | re.MULTILINE,
)


def inert(text: str, secrets: Iterable[str] = ()) -> str:
    """A code block is not enough: a squash merge may copy the text into a commit message."""
    return ACTIVE.sub(rf"\g<0>{JOINER}", mask(text, secrets))


def block(text: str, limit: int, secrets: Iterable[str] = ()) -> str:
    return fenced(shorten(inert(text, secrets), limit), "text", 3)
