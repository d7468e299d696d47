"""Running one turn of any agent."""

from collections.abc import Callable
from dataclasses import replace

from plans.agents.agent import Agent
from plans.agents.base_settings import BaseSettings
from plans.agents.failures import Failure
from plans.agents.relay import Relay
from plans.agents.steering import Steering
from plans.agents.transcript import Transcript
from plans.agents.turns import Session, Step, Turn, TurnEnding, TurnResult, Usage, Workspace
from tendril.core.processes import Ending, Outcome
from tendril.plain import shorten_middle, storable

# A prompt that began with "/" would be taken for one of the CLI's own commands, and never reach the model.
FIRST_LINE = "Your task, from Tendril:"
DETAIL_LIMIT = 2000


def take_turn(
    agent: Agent,
    turn: Turn,
    workspace: Workspace,
    *,
    on_step: Callable[[Step], object] = lambda step: None,
    on_usage: Callable[[Usage], object] = lambda usage: None,
    on_session: Callable[[Session], object] = lambda session: None,
    should_stop: Callable[[], bool] = lambda: False,
    steering: Callable[[], str] = lambda: "",
) -> TurnResult:
    """`steering` is asked several times a second for a new message. A turn that ends as done has heard them all."""
    turn = with_choices(agent, turn, on_step)
    if problem := agent.mcp_problem(turn):
        return TurnResult(TurnEnding.FAILED, problem, "", turn.session, Usage(), 0)
    relay, messages = Relay(on_step, on_usage, on_session), Steering(steering)
    seconds, secrets = 0.0, set[str]()
    while True:
        result = call(agent, turn, workspace, relay, messages, should_stop)
        seconds += result.seconds
        secrets.update(result.secrets)
        if not messages.waiting or result.ending not in (TurnEnding.DONE, TurnEnding.STOPPED):
            break
        if should_stop():
            result = replace(result, ending=TurnEnding.STOPPED)
            break
        turn = replace(messages.sequel(turn, relay.transcript), timeout=max(turn.timeout - result.seconds, 1))
    return replace(result, seconds=seconds, secrets=tuple(secrets))


def with_choices(agent: Agent, turn: Turn, on_step: Callable[[Step], object]) -> Turn:
    """A task may have been written for another agent, so its wishes are checked. The agent's settings are not."""
    model, effort = turn.model, turn.effort or agent.options.effort
    if model and model != agent.options.model and not agent.knows_model(model):
        on_step(Step("notice", f"{agent.name} does not know the model {model!r}, and uses its default."))
        model = None
    if effort and not agent.knows_effort(effort):
        on_step(Step("notice", f"{agent.name} does not take the effort {effort!r}, and uses its default."))
        effort = agent.options.effort
    return replace(turn, model=model or agent.options.model, effort=effort)


def call(
    agent: Agent, turn: Turn, workspace: Workspace, relay: Relay, messages: Steering, should_stop: Callable[[], bool]
) -> TurnResult:
    """Run the CLI once."""
    launch, secrets = agent.launch(turn, workspace), agent.secrets(turn)
    transcript = launch.transcript
    transcript.model = turn.model
    relay.follow(launch, (*secrets, *workspace.secrets))
    settings = BaseSettings(workspace.path, agent.project_settings, turn.read_base)
    if settings.swaps:
        transcript.add("notice", f"{agent.name} starts with {', '.join(settings.swaps)} as on the base branch.")

    def over_budget() -> bool:
        return turn.usd_left is not None and (transcript.usage.cost_usd or 0) > turn.usd_left

    def read_line(stream: str, line: str) -> None:
        relay.read_line(stream, line)
        if transcript.started:
            settings.put_back()

    def time_to_stop() -> bool:
        relay.poll()
        messages.poll()
        is_over = transcript.hopeless is not None or transcript.lingers() or over_budget()
        return should_stop() or is_over or messages.must_interrupt(transcript)

    with settings:
        outcome = workspace.run(
            launch.argv,
            env={**agent.environment(turn), **launch.env, **turn.env},
            stdin=transcript.as_input(f"{FIRST_LINE}\n\n{turn.prompt}"),
            more_stdin=lambda: messages.input_for(transcript),
            timeout=turn.timeout,
            idle_timeout=turn.idle_timeout,
            is_waiting=lambda: bool(transcript.awaited_commands) or launch.runs_a_command(),
            home_links=agent.home_links,
            mcp_servers=agent.options.mcp,
            hosts=agent.hosts_for(turn),
            secrets=secrets,
            read_only=turn.read_only,
            on_line=read_line,
            should_stop=time_to_stop,
        )
    relay.close()
    failure = judge(agent, turn, transcript, outcome, over_budget=over_budget())
    ending = failure.ending if failure else TurnEnding.DONE
    message = shorten_middle(storable(relay.mask(failure.message)), DETAIL_LIMIT) if failure else ""
    return TurnResult(
        ending=ending,
        detail=explain(agent, ending, message) if failure else "",
        answer=storable(relay.mask(transcript.answer)),
        session=None if ending in (TurnEnding.RESUME_FAILED, TurnEnding.CONTEXT_FULL) else transcript.session,
        usage=relay.usage,
        seconds=outcome.seconds,
        secrets=outcome.secrets,
        retry_at=failure.retry_at if failure else None,
        out_of_quota=bool(failure and failure.out_of_quota),
    )


def judge(agent: Agent, turn: Turn, transcript: Transcript, outcome: Outcome, *, over_budget: bool) -> Failure | None:
    refusal = transcript.last_refusal
    if outcome.excess:
        return Failure(TurnEnding.OVER_LIMIT, f"It {outcome.excess.what}. {outcome.excess.hint}")
    match outcome.ending:
        case Ending.EXITED:
            return transcript.failure(outcome.exit_code)
        case Ending.NOT_FOUND:
            return Failure(TurnEnding.NOT_INSTALLED, f"{agent.program} was not found, or cannot be run.")
        case _ if transcript.lingered:
            return transcript.hopeless
        case Ending.TIMED_OUT:
            return Failure(TurnEnding.TIMED_OUT, f"It was still working after {turn.timeout:.0f} s.")
        case Ending.IDLE if refusal and refusal.ending is TurnEnding.RATE_LIMITED:
            return refusal  # it fell silent because the provider told it to wait
        case Ending.IDLE:
            return Failure(TurnEnding.IDLE, f"It printed nothing and did no work for {turn.idle_timeout:g} s.")
    if over_budget:
        return Failure(TurnEnding.OVER_BUDGET, f"It spent more than the ${turn.usd_left:.2f} that was left.")
    return transcript.hopeless or Failure(TurnEnding.STOPPED, "It was asked to stop.")


def explain(agent: Agent, ending: TurnEnding, message: str) -> str:
    match ending:
        case TurnEnding.NOT_INSTALLED:
            return f"{agent.name} is not installed: {message} {agent.install_hint}"
        case TurnEnding.LOGIN_FAILED:
            return f"{agent.name} could not log in: {message}\n{agent.login_hint}"
        case TurnEnding.RATE_LIMITED:
            return f"{agent.name} has to wait for its provider: {message}"
        case TurnEnding.CONTEXT_FULL:
            return f"{agent.name}'s conversation does not fit its model: {message}"
        case TurnEnding.RESUME_FAILED:
            return f"{agent.name} could not resume its conversation: {message}"
        case TurnEnding.FAILED:
            return f"{agent.name} failed: {message}"
    return f"{agent.name} was stopped: {message}"
