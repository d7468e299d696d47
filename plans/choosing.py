"""Which agent works a plan, and which reviews it."""

from plans.agents import BUILT_IN, Agent, custom
from tendril.core.errors import Invalid
from worktrees.config import Config


def agent_names(config: Config) -> list[str]:
    return list({**BUILT_IN, **config.agents})


def agent_named(name: str, config: Config) -> Agent:
    if name in config.agents:
        return custom(name, config.agents[name].command)
    if name in BUILT_IN:
        return BUILT_IN[name]
    hint = f"Use one of {', '.join(agent_names(config))}, or define it under [agents] in .tendril.toml."
    raise Invalid("UNKNOWN_AGENT", f"There is no agent {name!r}.", hint)


def agent_for(wanted: str, config: Config) -> Agent:
    """The plan's own choice, else the repository's, else the first that this host has."""
    if name := wanted or config.agent:
        return agent_named(name, config)
    for name in agent_names(config):
        if name in config.agents or BUILT_IN[name].installed():
            return agent_named(name, config)
    hint = f"Install one of {', '.join(BUILT_IN)}, or define an agent under [agents] in .tendril.toml."
    raise Invalid("AGENT_NOT_INSTALLED", "No coding agent is installed on the worker.", hint)


def reviewer_for(config: Config) -> Agent | None:
    """The agent that `[review]` names, if it names one. Raises Invalid if there is no such agent."""
    if not (config.review and config.review.agent):
        return None
    try:
        return agent_named(config.review.agent, config)
    except Invalid as error:
        detail = f"There is no agent {config.review.agent!r}, which [review] names as the reviewer."
        raise Invalid(error.code, detail, error.hint) from None
