"""Running one turn of any agent."""

import time
from collections.abc import Callable
from dataclasses import replace

from plans.agents.agent import Agent, Launch
from plans.agents.failures import Failure
from plans.agents.transcript import Transcript
from plans.agents.turns import Session, Step, Turn, TurnEnding, TurnResult, Usage, Workspace
from tendril.core.masking import Masker
from tendril.core.processes import Ending, Outcome
from tendril.plain import shorten_middle, storable

# A prompt that began with "/" would be taken for one of the CLI's own commands, and never reach the model.
FIRST_LINE = "Your task, from Tendril:"
STEP_LIMIT = 8000
DETAIL_LIMIT = 2000
JOURNAL_SECONDS = 1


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
    if turn.model and not agent.knows_model(turn.model):
        on_step(Step("notice", f"{agent.name} does not know the model {turn.model!r}, and uses its default."))
        turn = replace(turn, model=None)
    turn = replace(turn, model=turn.model or agent.options.model, effort=turn.effort or agent.options.effort)
    launch = agent.launch(turn, workspace)
    launch.transcript.model = turn.model
    transcript, secrets = launch.transcript, agent.secrets()
    # Lines arrive masked, but a message that is streamed in pieces can split a secret over two of them.
    mask = Masker((*secrets, *workspace.secrets))
    relay = Relay(launch, mask, on_step, on_usage, on_session)

    def over_budget() -> bool:
        return turn.usd_left is not None and (transcript.usage.cost_usd or 0) > turn.usd_left

    def time_to_stop() -> bool:
        relay.poll()
        return should_stop() or transcript.hopeless is not None or over_budget()

    outcome = workspace.run(
        launch.argv,
        env={**agent.environment(turn), **launch.env, **turn.env},
        stdin=f"{FIRST_LINE}\n\n{turn.prompt}",
        timeout=turn.timeout,
        idle_timeout=turn.idle_timeout,
        home_links=agent.home_links,
        secrets=secrets,
        read_only=turn.read_only,
        on_line=relay.read_line,
        should_stop=time_to_stop,
    )
    relay.close()
    failure = judge(agent, turn, transcript, outcome, over_budget=over_budget())
    ending = failure.ending if failure else TurnEnding.DONE
    return TurnResult(
        ending=ending,
        detail=explain(agent, ending, shorten_middle(storable(mask(failure.message)), DETAIL_LIMIT)) if failure else "",
        answer=storable(mask(transcript.answer)),
        session=None if ending in (TurnEnding.RESUME_FAILED, TurnEnding.CONTEXT_FULL) else transcript.session,
        usage=transcript.usage,
        seconds=outcome.seconds,
        secrets=outcome.secrets,
        retry_at=failure.retry_at if failure else None,
        out_of_quota=bool(failure and failure.out_of_quota),
    )


class Relay:
    """Feeds the transcript, and tells the caller whatever is new in it."""

    def __init__(
        self,
        launch: Launch,
        mask: Masker,
        on_step: Callable[[Step], object],
        on_usage: Callable[[Usage], object],
        on_session: Callable[[Session], object],
    ) -> None:
        self.transcript, self.journal, self.mask = launch.transcript, launch.journal, mask
        self.on_step, self.on_usage, self.on_session = on_step, on_usage, on_session
        self.usage, self.session_id = self.transcript.usage, self.transcript.session_id
        self.next_poll = 0.0

    def read_line(self, stream: str, line: str) -> None:
        (self.transcript.read_stdout if stream == "stdout" else self.transcript.read_stderr)(line)
        self.report()

    def poll(self) -> None:
        if self.journal and time.monotonic() >= self.next_poll:
            self.transcript.journalled += self.journal.new_usage()
            self.next_poll = time.monotonic() + JOURNAL_SECONDS
            self.report()

    def close(self) -> None:
        self.transcript.close()
        self.next_poll = 0.0
        self.poll()
        self.report()

    def report(self) -> None:
        transcript = self.transcript
        steps, transcript.steps = transcript.steps, []
        for step in steps:
            self.on_step(Step(step.kind, shorten_middle(storable(self.mask(step.text)), STEP_LIMIT)))
        usage = transcript.usage
        if (usage, transcript.session_id) != (self.usage, self.session_id) and (session := transcript.session):
            self.on_session(session)
        if usage != self.usage:
            self.on_usage(usage)
        self.usage, self.session_id = usage, transcript.session_id


def judge(agent: Agent, turn: Turn, transcript: Transcript, outcome: Outcome, *, over_budget: bool) -> Failure | None:
    refusal = transcript.last_refusal
    match outcome.ending:
        case Ending.EXITED:
            return transcript.failure(outcome.exit_code)
        case Ending.NOT_FOUND:
            return Failure(TurnEnding.NOT_INSTALLED, f"{agent.program} was not found, or cannot be run.")
        case Ending.TIMED_OUT:
            return Failure(TurnEnding.TIMED_OUT, f"It was still working after {turn.timeout:.0f} s.")
        case Ending.IDLE if refusal and refusal.ending is TurnEnding.RATE_LIMITED:
            return refusal  # it fell silent because the provider told it to wait
        case Ending.IDLE:
            return Failure(TurnEnding.IDLE, f"It printed nothing for {turn.idle_timeout:g} s.")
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
            return f"{agent.name} met its provider's rate limit or quota: {message}"
        case TurnEnding.RESUME_FAILED:
            return f"{agent.name} could not resume its conversation: {message}"
        case TurnEnding.FAILED:
            return f"{agent.name} failed: {message}"
    return f"{agent.name} was stopped: {message}"
