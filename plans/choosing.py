"""Which agents may work a plan, and which may review it."""

from collections.abc import Collection, Sequence

from plans.agents import BUILT_IN, Agent, Options, custom
from plans.models import Plan
from tendril.core.errors import Invalid
from worktrees.config import Config


def agent_names(config: Config) -> list[str]:
    return list({**BUILT_IN, **config.agents})


def agent_named(name: str, config: Config) -> Agent:
    if settings := config.agents.get(name):
        agent = custom(name, settings.command) if settings.command else BUILT_IN[name]
        options = Options(**settings.model_dump(exclude={"command", "env"}), env=config.env + settings.env)
        return agent.configured(options)
    if name in BUILT_IN:
        return BUILT_IN[name].configured(Options(env=config.env))  # these may be its login, such as Bedrock's
    hint = f"Use one of {', '.join(agent_names(config))}, or define it under [agents] in .tendril.toml."
    raise Invalid("UNKNOWN_AGENT", f"There is no agent {name!r}.", hint)


def names_in(choice: str | Sequence[str] | None) -> list[str]:
    """The config gives several agents as a list. A plan or a task gives them with commas between."""
    names = choice.split(",") if isinstance(choice, str) else choice or ()
    return list(dict.fromkeys(name.strip() for name in names if name.strip()))


def asked_of(plan: Plan) -> str:
    """What its author chose, which is blank if they left it to the config."""
    return plan.agent if plan.agent_choice is None else plan.agent_choice


def agents_for(wanted: str, config: Config) -> list[Agent]:
    """In order of preference: those wanted, else the repository's, else the first that this host has."""
    if names := names_in(wanted) or names_in(config.agent):
        named = [agent_named(name, config) for name in names]
        return _installed(named) if len(named) > 1 else named
    for name in agent_names(config):
        if name in config.custom_agents or BUILT_IN[name].installed():
            return [agent_named(name, config)]
    hint = f"Install one of {', '.join(BUILT_IN)}, or define an agent under [agents] in .tendril.toml."
    raise Invalid("AGENT_NOT_INSTALLED", "No coding agent is installed on the worker.", hint)


def preferred_for(plan: Plan, config: Config) -> list[Agent]:
    return agents_for(asked_of(plan) or ("" if config.agent else plan.agent), config)


def agents_of(plan: Plan, config: Config) -> list[Agent]:
    """The one that has worked on it comes first, since it has the conversation."""
    return sorted(preferred_for(plan, config), key=lambda agent: agent.name != plan.agent)


def most_attempts(plan: Plan, config: Config) -> int:
    """Each of its agents has `attempts` of its own."""
    return config.attempts * (len(names_in(asked_of(plan)) or names_in(config.agent)) or 1)


def may_use(plan: Plan, names: Collection[str], config: Config) -> bool:
    """Whether the plan is free to use every one of these agents."""
    allowed = names_in(asked_of(plan)) or names_in(config.agent) or names_in(plan.agent)
    return not allowed or set(names) <= set(allowed)


def reviewers_for(config: Config) -> list[Agent]:
    """Those that `[review]` names, if it names any. Raises Invalid if there is no such agent."""
    reviewers = []
    for name in names_in(config.review.agent if config.review else None):
        try:
            reviewers.append(agent_named(name, config))
        except Invalid as error:
            detail = f"There is no agent {name!r}, which [review] names as the reviewer."
            raise Invalid(error.code, detail, error.hint) from None
    return _installed(reviewers)


def check(config: Config, wanted: str = "") -> None:
    """Refuse a name that is no agent's. Whether one is installed is for the worker's host to say."""
    for name in names_in(wanted) or names_in(config.agent):
        agent_named(name, config)
    reviewers_for(config)


def _installed(agents: list[Agent]) -> list[Agent]:
    """If none is, the first is left, to say how to install it."""
    return [agent for agent in agents if agent.installed()] or agents[:1]
