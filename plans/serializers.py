"""What the plans API reads and writes."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from rest_framework import serializers

from plans import budgets, editing, logs, shown, stack_review
from plans.lifecycle import allowed_steps
from plans.merge_queue import consent
from plans.models import Annotation, ParentLink, PauseKind, Phase, Plan, Preview
from plans.standing import LANDING, Standing, State, Waiting
from tendril.core.db.sql import AnyOf, Query


class Text(serializers.CharField):
    """Only a JSON string, kept as it was sent."""

    def __init__(self, max_length: int, *, optional: bool = False, **options: Any) -> None:
        options = {"required": not optional, "allow_blank": optional, "trim_whitespace": not optional, **options}
        super().__init__(max_length=max_length, **options)

    def to_internal_value(self, data: Any) -> str:
        if not isinstance(data, str):
            self.fail("invalid")
        return super().to_internal_value(data)


def reviewed_commit() -> Text:
    return Text(64, optional=True, help_text="The commit that you reviewed. The call fails if the plan has another.")


class SeenSerializer(serializers.Serializer):
    version = Text(200, optional=True, help_text="The plan's, as you saw it. The call fails if it has another.")


def with_version(shape: type[serializers.Serializer]) -> type[serializers.Serializer]:
    """A step's body, for the schema. `version` is checked when the plan is found, so the step does not get it."""
    return type(shape.__name__, (shape, SeenSerializer), {})


class EditPlanRequestSerializer(serializers.Serializer):
    title = Text(editing.MAX_TITLE)
    description = Text(editing.MAX_DESCRIPTION, optional=True, help_text="The agent's prompt, in Markdown.")
    agent = Text(100, optional=True, help_text="A built-in agent or one from .tendril.toml. Default: the config's.")
    model = Text(200, optional=True, help_text="Passed on only to an agent that knows it.")
    base = Text(255, optional=True, help_text="The branch that it lands on. Default: the repository's base.")


class UpdatePlanRequestSerializer(EditPlanRequestSerializer, SeenSerializer):
    pass


class CreatePlanRequestSerializer(EditPlanRequestSerializer):
    repo = Text(200, optional=True, help_text="Needed only when several repositories are registered.")
    from_branch = Text(255, optional=True, help_text="Verify this branch's work at once. `title` is then optional.")

    def get_fields(self) -> dict[str, serializers.Field]:
        fields = super().get_fields()
        sent = getattr(self, "initial_data", None)
        fields["title"].required = not (isinstance(sent, dict) and sent.get("from_branch"))
        return fields


class RevertPlanRequestSerializer(serializers.Serializer):
    reason = Text(editing.MAX_COMMENT, optional=True, help_text="It goes into the commit's message.")


class EditAnnotationRequestSerializer(serializers.Serializer):
    text = Text(editing.MAX_COMMENT)
    was = Text(editing.MAX_COMMENT, optional=True, help_text="The text that you saw. The call fails if it has another.")


class PreviewSerializer(serializers.Serializer):
    state = serializers.ChoiceField(Preview.State.values)
    url = serializers.CharField(allow_null=True, help_text="On the loopback of `host`, once it is serving.")
    host = serializers.CharField(allow_blank=True)
    port = serializers.IntegerField(allow_null=True)
    commit = serializers.CharField()
    error = serializers.CharField(allow_blank=True)
    ends_at = serializers.DateTimeField()


class RunPlanRequestSerializer(serializers.Serializer):
    verification_profile = Text(100, optional=True, help_text="standard, strict, none, or one from .tendril.toml.")


class MergePlanRequestSerializer(serializers.Serializer):
    commit = reviewed_commit()
    despite_comments = serializers.BooleanField(
        default=True, help_text="With false, the call fails with OPEN_COMMENTS if a comment is open."
    )
    stack = serializers.BooleanField(default=False, help_text="Also merge every plan that it rests on.")
    commits = serializers.ListField(
        child=Text(64),
        default=list,
        max_length=2000,
        help_text="With `stack`: the commits that you reviewed. A plan that needs a look counts only if it is here.",
    )


class RejectPlanRequestSerializer(serializers.Serializer):
    reason = Text(editing.MAX_COMMENT, help_text="Its task is blocked with this, and a later run is told it.")
    commit = reviewed_commit()


class RunVerificationRequestSerializer(serializers.Serializer):
    plan_id = Text(1000)
    suite = serializers.ChoiceField(["all", "build", "lint", "unit", "visual"], default="all")


class AnswerRequestSerializer(serializers.Serializer):
    text = Text(editing.MAX_COMMENT)


class PauseRequestSerializer(serializers.Serializer):
    reason = Text(500, optional=True)


class ResumeRequestSerializer(serializers.Serializer):
    kind = serializers.ChoiceField(PauseKind.values, default=PauseKind.FACTORY)
    name = Text(200, optional=True)


class PauseSerializer(ResumeRequestSerializer):
    since = serializers.DateTimeField()
    detail = serializers.CharField()


class ProposedTasks(serializers.ListField):
    def run_child_validation(self, data: Any) -> Any:
        """`Graph` checks the items and stops at its limit. DRF would build an error for each of a million."""
        return data


class ProposalSerializer(serializers.Serializer):
    tasks = ProposedTasks(
        child=serializers.DictField(), help_text="Each has key, title, description, acceptance_criteria and depends_on."
    )
    approved_at = serializers.DateTimeField(read_only=True, allow_null=True)
    notice = serializers.CharField(read_only=True, help_text="How many of the tasks will wait for a person.")


class AnnotationSerializer(serializers.ModelSerializer):
    text = Text(editing.MAX_COMMENT)
    path = Text(4096, optional=True)
    line = serializers.IntegerField(min_value=1, max_value=2**31 - 1, required=False, allow_null=True)

    class Meta:
        model = Annotation
        fields = ("id", "text", "path", "line", "commit", "author", "is_open", "created_at", "edited_at")


class RevisionSerializer(serializers.Serializer):
    title = serializers.CharField()
    description = serializers.CharField()
    replaced_by = serializers.CharField()
    replaced_at = serializers.DateTimeField()


class LogLineSerializer(serializers.Serializer):
    id = serializers.IntegerField()
    at = serializers.DateTimeField()
    kind = serializers.CharField(help_text="tendril, text, tool, output, notice, refusal or error")
    text = serializers.CharField()


class LogPageSerializer(serializers.Serializer):
    lines = LogLineSerializer(many=True)
    after = serializers.IntegerField(help_text="Send it back to get what follows.")
    more = serializers.BooleanField(help_text="Whether further lines are stored already.")
    running = serializers.BooleanField(help_text="Whether further lines may still come.")


class GateSerializer(serializers.Serializer):
    name = serializers.CharField()
    suite = serializers.CharField()
    success = serializers.BooleanField()
    exit_code = serializers.IntegerField(allow_null=True)
    cached = serializers.BooleanField()
    flaky = serializers.BooleanField()


class VerificationResultSerializer(serializers.Serializer):
    success = serializers.BooleanField()
    plan_id = serializers.CharField()
    exit_code = serializers.IntegerField()
    summary = serializers.CharField()
    commit = serializers.CharField()
    tree = serializers.CharField()
    gates = GateSerializer(many=True)
    old_tests = serializers.CharField(
        required=False, allow_blank=True, help_text="What the base's tests showed, if the plan touches test files."
    )


class OldTestSerializer(serializers.Serializer):
    id = serializers.CharField()
    message = serializers.CharField(allow_blank=True)


class TestEditSerializer(serializers.Serializer):
    test = serializers.CharField(allow_blank=True)
    before = serializers.CharField(allow_blank=True)
    after = serializers.CharField(allow_blank=True)


class PlanFindingSerializer(serializers.Serializer):
    path = serializers.CharField()
    kind = serializers.CharField(help_text="assertion, behaviour, lost, config, listed, secret, junk or conflict.")
    reason = serializers.CharField()
    old_tests = OldTestSerializer(many=True, help_text="The base's tests that fail against the plan's code.")
    edits = TestEditSerializer(many=True)
    cleared_by = serializers.CharField(required=False, help_text="The reviewer whose approval has lifted it.")


class FailureSerializer(serializers.Serializer):
    code = serializers.CharField()
    detail = serializers.CharField()


class WaitingSerializer(serializers.Serializer):
    code = serializers.ChoiceField(Waiting.values)
    detail = serializers.CharField()


class SizeSerializer(serializers.Serializer):
    files = serializers.IntegerField()
    added = serializers.IntegerField()
    removed = serializers.IntegerField()
    is_cut = serializers.BooleanField(help_text="The diff was too large to keep, so the change is larger than this.")


class ReviewCommentSerializer(serializers.Serializer):
    path = serializers.CharField(allow_null=True, allow_blank=True)
    line = serializers.IntegerField(allow_null=True)
    text = serializers.CharField()


class ReviewSerializer(serializers.Serializer):
    verdict = serializers.CharField(help_text="approve, changes or unsure")
    summary = serializers.CharField(allow_blank=True)
    comments = ReviewCommentSerializer(many=True)
    agent = serializers.CharField()
    commit = serializers.CharField()


class PlanSerializer(serializers.ModelSerializer):
    """A plan."""

    repo = serializers.CharField()
    agent = serializers.CharField(allow_null=True)
    task = serializers.CharField(allow_null=True)
    state = serializers.ChoiceField(State.values)
    standing = serializers.ChoiceField(Standing.values, help_text="`state` and `landing` are coarser views of this.")
    waiting = WaitingSerializer(allow_null=True, help_text="Why it is not moving.")
    phase = serializers.ChoiceField(Phase.values, allow_null=True)
    phase_detail = serializers.CharField(allow_blank=True)
    landing_detail = serializers.CharField(allow_blank=True)
    base = serializers.CharField(help_text="The branch that it lands on.")
    from_branch = serializers.CharField(allow_null=True, help_text="The branch that was submitted.")
    reverts = serializers.CharField(allow_null=True, help_text="The id of the plan that it undoes.")
    reverted_commit = serializers.CharField(allow_null=True, help_text="Where the base lost its change again.")
    co_authors = serializers.ListField(child=serializers.CharField(), help_text="Who committed to it by hand.")
    parents = serializers.ListField(child=serializers.CharField(), help_text="The unlanded plans that it is built on.")
    size = SizeSerializer(allow_null=True)
    review = ReviewSerializer(allow_null=True, help_text="A model's opinion of `commit`. It is no gate.")
    question = serializers.CharField(allow_blank=True)
    commit = serializers.CharField(allow_null=True)
    landing = serializers.ChoiceField([standing.value for standing in LANDING], allow_null=True)
    verification = VerificationResultSerializer(allow_null=True)
    failure = FailureSerializer(allow_null=True)
    protected_changes = serializers.ListField(child=serializers.CharField())
    findings = PlanFindingSerializer(many=True, help_text="Why each of the protected changes needs a person.")
    doubts = serializers.ListField(child=serializers.CharField())
    annotations = serializers.ListField(child=serializers.CharField())
    open_comments = serializers.IntegerField(help_text="How many of them no agent has worked on.")
    actions = serializers.ListField(child=serializers.CharField(), help_text="The steps that its state allows.")
    version = serializers.CharField(help_text="Send it with a decision, which then fails if the plan has changed.")
    logs = serializers.CharField(required=False, help_text="The last 64 KB. Lists leave it out.")

    class Meta:
        model = Plan
        fields = (
            *("id", "slug", "title", "description", "state", "phase", "phase_detail", "repo", "task", "agent", "model"),
            *("branch", "base_commit", "commit", "profile", "attempts", *budgets.SPENT_FIELDS, "cost_is_estimate"),
            *("base", "parents", "size", "summary", "review"),
            *("from_branch", "reverts", "reverted_commit", "co_authors"),
            *("standing", "waiting", "verification", "failure", "question", "protected_changes", "findings", "doubts"),
            *("landing", "landing_detail", "landed_commit", "created_by", "created_at", "moved_at"),
            *("annotations", "open_comments", "actions", "version", "logs"),
        )


class StackMemberSerializer(PlanSerializer):
    """A plan, as one of its stack."""

    concerns = serializers.ListField(child=serializers.CharField(), help_text="Why to look at this one first.")
    left_out = serializers.CharField(allow_null=True, help_text="Why it cannot be merged with its stack now.")
    must_be_named = serializers.BooleanField(help_text="A stack's merge counts for it only if `commits` has its own.")
    has_stopped_others = serializers.BooleanField(help_text="It was given up: redo or cancel its descendants.")

    class Meta(PlanSerializer.Meta):
        fields: Any = (*PlanSerializer.Meta.fields, "concerns", "left_out", "must_be_named", "has_stopped_others")


# Replies take their keys from the serializer, and skip its fields: building those would cost more than the queries.
COMPUTED = {"repo", "base", "parents", "review", "waiting", "version", "actions", "logs"}
COMPUTED |= {"annotations", "open_comments"}
STORED = [name for name in PlanSerializer.Meta.fields if name not in COMPUTED]
NULL_IF_BLANK = ("agent", "task", "phase", "commit", "landing", "from_branch", "reverts", "reverted_commit")
_COMMENTS = Query(Annotation.objects.filter(AnyOf("plan", "plans")))
_UNLANDED = ParentLink.objects.exclude(parent__standing=Standing.MERGED)
_PARENTS = Query(_UNLANDED.filter(AnyOf("child", "plans")).order_by("parent").values_list("child", "parent"))


def summaries(plans: Sequence[Plan]) -> list[dict[str, Any]]:
    comments: defaultdict[str, list[Annotation]] = defaultdict(list)
    for comment in _COMMENTS.all(plans=[plan.pk for plan in plans]):
        comments[comment.plan_id].append(comment)
    parents: defaultdict[str, list[str]] = defaultdict(list)
    for child, parent in _PARENTS.all(plans=[plan.pk for plan in plans]):
        parents[child].append(parent)
    return [
        {name: getattr(plan, name) for name in STORED}
        | {name: getattr(plan, name) or None for name in NULL_IF_BLANK}
        | {"waiting": {"code": plan.waiting, "detail": plan.reason} if plan.waiting else None}
        | {"base": plan.lands_on, "parents": parents[plan.pk], "review": plan.present_review}
        | {"version": shown.version(plan)}
        | {"repo": plan.repository.name, "annotations": list(map(str, comments[plan.pk]))}
        | {"open_comments": sum(comment.is_open for comment in comments[plan.pk]), "actions": allowed_steps(plan)}
        for plan in plans
    ]


def stack_of(plan: Plan) -> list[dict[str, Any]]:
    members = stack_review.members(plan)
    return [
        summary
        | {"concerns": member.concerns, "left_out": member.left_out or None}
        | {"must_be_named": consent.needs_a_look(member.plan), "has_stopped_others": member.has_stopped_others}
        for member, summary in zip(members, summaries([member.plan for member in members]), strict=True)
    ]


def in_full(plan: Plan) -> dict[str, Any]:
    return summaries([plan])[0] | {"logs": logs.tail(plan)}
