"""A task as it is written, and as it is run."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path, PurePosixPath
from typing import Annotated, Any, Self

from pydantic import AfterValidator, BeforeValidator, Field, ValidationError, model_validator

from evalkit.errors import EvalkitError, explain
from evalkit.limits import Limits
from evalkit.redaction import setting_with_secret
from evalkit.support.json_data import Json, digest
from evalkit.support.placeholders import Values, names_in, without_placeholders
from evalkit.support.strict import Strict
from evalkit.support.yaml_files import typed
from evalkit.tasks.checks.arguments import paths
from evalkit.tasks.checks.check import Check, Criterion
from evalkit.tasks.checks.evidence import Evidence, Grade, all_of
from evalkit.tasks.checks.function import Function
from evalkit.tasks.checks.text import MODIFIERS
from evalkit.tasks.commands import TaskFolder
from evalkit.tasks.definitions import ToolDefinitions
from evalkit.tasks.elicitation import Replies, UserReply, answering
from evalkit.tasks.fields import Filled, Phrases, Text, decoded, listed
from evalkit.tasks.filling import FILLED_KEYS, SAID_KEYS, filled_task, with_stand_ins
from evalkit.tasks.history import Turn
from evalkit.tasks.inputs import Input, find_inputs
from evalkit.tasks.mocks import Mock, Rules, gathered_mocks
from evalkit.tasks.steps import Script, Step

_HOW_TO_ANSWER = 'End your final message with "ANSWER:" followed by the answer alone.'
INSTRUCTION = f"Complete the user's task on your own; nobody can reply to questions. {_HOW_TO_ANSWER}"
WITH_FOLLOWUPS = f"Complete the user's task. {_HOW_TO_ANSWER}"


def _one_line(name: str) -> str:
    if not name.strip().isprintable() or len(name) > 200:
        raise ValueError("must be one line of at most 200 printable characters")
    return name.strip()


def _checks(value: Any) -> Any:
    if not listed(value) or not all(isinstance(check, dict) for check in listed(value)):
        raise ValueError("must say how to compare, such as {number: 60.5} or {equals: Paris}")
    return listed(value)


Name = Annotated[Filled, AfterValidator(_one_line)]
_File = str | dict[str, str]
_Mocks = str | dict[str, Rules]


class TaskServer(Strict):
    """What one task adds to the settings of a server that a command starts."""

    set_env: dict[str, Text] = Field({}, description="Variables that add to or replace server.set_env.")
    args: Annotated[list[Text], BeforeValidator(listed)] = Field([], description="Arguments to add to the command.")

    @model_validator(mode="after")
    def _holds_no_secret(self) -> Self:
        if key := setting_with_secret(without_placeholders(self.model_dump())):
            raise ValueError(f"{key} must not hold a secret. Name its variable in server.env, or have setup give it")
        return self


class WrittenTask(Strict, title="Task"):
    """A prompt with its files, check and scripts."""

    id: Name = Field(description="Unique within a study.")
    prompt: Filled | None = Field(None, description="The user's message. Required, unless history ends in a call.")
    files: Annotated[list[_File], BeforeValidator(listed, json_schema_input_type=_File | list[_File])] = Field(
        [], description="Files or folders to copy into the workspace, relative to this file; {NAME: PATH} renames."
    )
    tags: Phrases = Field([])
    cluster: Name | None = Field(None, description="A common name for tasks that share data or a template.")
    check: Annotated[list[Check], BeforeValidator(_checks, json_schema_input_type=Check | list[Check])]
    system: Filled | None = Field(None, description="The task's own system prompt.")
    instruction: Text | None = Field(None, description="Replaces the instruction to work alone and end with ANSWER:.")
    history: Annotated[list[Turn], BeforeValidator(decoded)] = Field([], description="What came before the prompt.")
    tools: ToolDefinitions = Field([], description="Tools in place of the server's, for first_call.")
    elicitation: Replies = Field(
        [], description="The user's answers to the server's questions, in turn: a form's values, decline or cancel."
    )
    followups: Phrases = Field([], description="Further user messages, each sent after a reply.")
    setup: Phrases = Field([], description="Shell commands, run in the workspace before the server starts.")
    teardown: Phrases = Field([], description="Shell commands, run in the workspace after the check.")
    state: Filled | None = Field(None, description="A shell command that prints the backend's state after the trial.")
    server: Annotated[TaskServer | None, BeforeValidator(decoded)] = None
    only: Phrases = Field([], description="The tools that this task shows, by the server's own names. Default: all.")
    mocks: Annotated[dict[str, Rules], BeforeValidator(decoded, json_schema_input_type=_Mocks | list[_Mocks])] = Field(
        {}, description="For each tool, rules that answer in place of the server; or a file of them."
    )
    scripts: list[Script] = Field([], description="Ways to solve the task, best first. No model sees them.")


@dataclass(frozen=True)
class NamedCall:
    tool: str
    arguments: list[str]  # dotted, at any depth
    rejected: bool  # the check expects a rejection, so the tool and arguments need not exist


@dataclass(frozen=True)
class NamedCalls:
    """The alternatives of one call in a check."""

    key: str  # such as `called`
    calls: list[NamedCall]


@dataclass(frozen=True)
class Task:
    id: str
    prompt: str  # the user's last message before the model's first reply
    tags: list[str] = field(default_factory=list)
    cluster: str | None = None
    scripts: list[list[Step]] = field(default_factory=list)
    checks: list[Check] = field(default_factory=list)
    functions: dict[str, Function] = field(default_factory=dict)
    inputs: list[Input] = field(default_factory=list)
    system: str | None = None
    instruction: str = INSTRUCTION
    history: list[Turn] = field(default_factory=list)  # before the prompt
    begun: list[Turn] = field(default_factory=list)  # after the prompt: work so far, ending in a call
    tools: list[Json] = field(default_factory=list)  # in place of the server's
    elicitation: list[UserReply] = field(default_factory=list)
    fits_answers: bool = True  # adapt `elicitation` answers to each form's types and defaults
    followups: list[str] = field(default_factory=list)
    setup: list[str] = field(default_factory=list)
    teardown: list[str] = field(default_factory=list)
    state: str | None = None
    server: TaskServer | None = None
    only: list[str] = field(default_factory=list)
    mocks: dict[str, list[Mock]] = field(default_factory=dict)
    folder: TaskFolder = field(default_factory=TaskFolder)
    written: Json = field(default_factory=dict)  # as in its file, if it has placeholders to fill
    unfilled: "Task | None" = None  # the task that this one was made from, by `filled`
    values: Values = field(default_factory=dict)  # what its placeholders were filled with
    ends_at_first_call: bool = False  # that call is not executed
    origin: str = ""  # where it is written, for messages
    sources: tuple[Path, ...] = ()  # the files and folders it was loaded from

    @classmethod
    def build(cls, data: Any, origin: str, sources: tuple[Path, ...], folder: Path, data_folder: Path) -> "Task":
        """Validate one task. Its functions are looked for in `folder`, and its files in `data_folder`."""
        if not isinstance(data, dict):
            raise EvalkitError(f"{origin}: a task must be a mapping with id, prompt and check.")
        try:
            if data.get("mocks") is not None:
                mocks, files = gathered_mocks(data["mocks"], folder)
                data, sources = data | {"mocks": mocks}, (*sources, *files)
            written = WrittenTask.model_validate(with_stand_ins(data) if data.get("setup") else data)
            inputs = find_inputs(written.files, data_folder)
            functions = {
                c.function: Function.load(c.function, folder, c.arguments) for c in written.check if c.function
            }
            _refuse_checks_that_cannot_fail(written.check, inputs)
            _refuse_what_follows_a_first_call(written)
            _refuse_what_has_no_source(written)
            fillable = _fillable_fields(written)
            task_folder = TaskFolder(folder.absolute(), [file.name for file in inputs])
            graders = [check.command for check in written.check if check.command]
            task_folder.refuse_unreadable_scripts([*written.setup, *written.teardown, *listed(written.state), *graders])
        except ValidationError as error:
            problems = explain(error)
            if not isinstance(data.get("check"), list):
                problems = problems.replace("check.0", "check")
            raise EvalkitError(f"{origin}: {problems.rstrip('.')}{'' if problems.endswith('?') else '.'}") from None
        except (EvalkitError, OSError) as error:
            raise EvalkitError(f"{origin}: {error}") from None
        usual = WITH_FOLLOWUPS if written.followups else INSTRUCTION
        return cls(
            id=written.id,
            tags=list(dict.fromkeys(written.tags)),
            cluster=written.cluster,
            functions=functions,
            inputs=inputs,
            instruction=usual if written.instruction is None else written.instruction.strip(),
            tools=written.tools,
            setup=written.setup,
            teardown=written.teardown,
            state=written.state,
            server=written.server if written.server and written.server.model_dump(exclude_defaults=True) else None,
            only=written.only,
            folder=task_folder,
            written=data if names_in([data.get(key) for key in FILLED_KEYS]) else {},
            ends_at_first_call=any(check.first_call for check in written.check),
            origin=origin,
            sources=sources,
            **fillable,
        )

    def filled(self, values: Values, schemas: Mapping[str, Json]) -> "Task":
        """The task with a trial's values filled in. Raises ValueError for an unfit one, such as a word in `number`."""
        if not self.written or not (self.setup or self.placeholders & values.keys()):
            return replace(self, values=values)
        try:
            written = WrittenTask.model_validate(filled_task(self.written, values, schemas))
        except ValidationError as error:
            raise ValueError(explain(error)) from None
        fields = _fillable_fields(written)
        if not self.checks:  # a replay has dropped them
            del fields["checks"]
        return replace(self, unfilled=self, values=values, **fields)

    @cached_property
    def placeholders(self) -> set[str]:
        return names_in([self.written.get(key) for key in FILLED_KEYS])

    @property
    def pointing_placeholders(self) -> set[str]:
        """The placeholders in what the agent is told, and in the task's `server` settings."""
        return names_in([*(self.written.get(key) for key in SAID_KEYS), self.server and self.server.model_dump()])

    @property
    def check_commands(self) -> list[str]:
        return [check.command for check in self.checks if check.command]

    @property
    def has_commands(self) -> bool:
        return bool(self.setup or self.teardown or self.state or self.check_commands)

    @cached_property
    def opening(self) -> list[Turn]:
        """The conversation before the model's first reply."""
        return [*self.history, Turn.model_construct(user=self.prompt), *self.begun]

    @property
    def live_turns(self) -> list[Turn]:
        """The calls in the task's history that are really made."""
        return [turn for turn in (*self.history, *self.begun) if turn.is_live]

    @property
    def executes(self) -> bool:
        """Whether any call of its trials can reach a server."""
        return not self.ends_at_first_call or bool(self.live_turns)

    def system_prompt(self, from_client: str = "") -> str:
        return "\n\n".join(filter(None, [self.system, from_client, self.instruction]))

    def user(self) -> Callable[[Json], Json]:
        return answering(self.elicitation, fit=self.fits_answers)

    def populate(self, workspace: Path) -> None:
        for file in self.inputs:
            file.copy_into(workspace)

    @property
    def needs_judge(self) -> bool:
        return any(check.rubric for check in self.checks)

    def named_calls(self) -> list[NamedCalls]:
        """Every tool and argument that the checks name."""
        named = []
        for key, pattern in (each for check in self.checks for each in check.patterns()):
            calls = [
                NamedCall(
                    each.tool, [*paths(each.arguments), *each.matching], bool(each.outcome and each.outcome.rejected)
                )
                for each in pattern.alternatives
                if each.tool
            ]
            if calls:
                named.append(NamedCalls(key, calls))
        return named

    def criteria(self, seconds: float | None = None) -> list[Criterion]:
        """Every criterion that a trial must pass. `seconds` is the time limit of a check function."""
        expected = {call.tool for group in self.named_calls() if group.key != "not_called" for call in group.calls}
        seconds = seconds or Limits().call_seconds
        return [each for check in self.checks for each in check.criteria(self.functions, expected, seconds)]

    def judge(self, evidence: Evidence) -> Grade:
        """Run the checks outside a study, and return the first failure or a pass."""

        def graded(criterion: Criterion) -> Grade:
            if not isinstance(grade := criterion.test(evidence), Grade):
                raise EvalkitError(f"{self.origin}: a {criterion.key} check can be graded only in a study.")
            return grade

        return all_of(map(graded, self.criteria()))

    def parts(self) -> dict[str, str]:
        """The task's identity, part by part. Moving its files does not change it."""
        if self.unfilled:
            return self.unfilled.parts()
        scripts = [[step.model_dump(mode="json", exclude_defaults=True) for step in steps] for steps in self.scripts]
        turns = [turn.model_dump(mode="json", exclude_defaults=True) for turn in self.opening]
        if self.setup:
            # `scripts` has 1 wherever a placeholder stands for a number, so the written form is added.
            stood_in = with_stand_ins(self.written)
            scripts += self.written["scripts"] if stood_in.get("scripts") != self.written.get("scripts") else []
        own = {
            key: getattr(self, key) for key in ("system", "tools", "followups", "setup", "teardown", "state", "only")
        }
        own["elicitation"], own["server"] = typed(self.elicitation), self.server and self.server.model_dump()
        own["mocks"] = {tool: [rule.model_dump() for rule in rules] for tool, rules in self.mocks.items()}
        run = self.folder.scripts([*self.setup, *self.teardown, *listed(self.state)])
        return {
            "prompt": self.prompt,
            **({"history": digest(turns)} if turns[1:] else {}),
            **({} if self.instruction in (INSTRUCTION, WITH_FOLLOWUPS) else {"instruction": digest(self.instruction)}),
            "check": self.check_digest(),
            "scripts": digest(scripts),
            "cluster": self.cluster or "",
            **{key: digest(value) for key, value in own.items() if value},
            **{f"script {name}": value for name, value in self.folder.digests(run).items()},
            **{f"file {file.name}": file.digest for file in self.inputs},
        }

    def check_digest(self) -> str:
        """A hash of the checks, with the functions and scripts that they run."""
        if self.unfilled:
            return self.unfilled.check_digest()
        checks = [check.model_dump(mode="json", exclude_defaults=True, exclude={"function"}) for check in self.checks]
        check: list[object] = [checks, [(function.name, function.source) for function in self.functions.values()]]
        if graders := self.folder.digests(self.folder.files(self.check_commands)):
            check.append(graders)
        if self.setup and with_stand_ins(self.written).get("check") != self.written.get("check"):
            check.append(self.written["check"])  # `checks` has 1 wherever a placeholder stands for a number
        return digest(check)

    def private_paths(self) -> list[Path]:
        """Every host file or folder that holds this task's answers."""
        graders = [(self.folder.path / name).resolve() for name in self.folder.files(self.check_commands)]
        return list(dict.fromkeys([*self.sources, *(function.path for function in self.functions.values()), *graders]))


def _fillable_fields(written: WrittenTask) -> Json:
    """The fields of a `Task` in which a placeholder can stand."""
    history, prompt, begun = _around_the_prompt(written)
    fields = {key: getattr(written, key) for key in ("scripts", "system", "elicitation", "followups", "mocks")}
    return fields | {"prompt": prompt, "history": history, "begun": begun, "checks": written.check}


def _around_the_prompt(task: WrittenTask) -> tuple[list[Turn], str, list[Turn]]:
    """The turns before the user's last message, that message, and the turns after it."""
    turns = task.history
    if turns and not turns[0].user:
        raise EvalkitError("history: its first turn must be the user's.")
    if task.prompt:
        return turns, task.prompt, []
    if not (turns and turns[-1].call):
        raise EvalkitError("prompt: is required, unless history ends with a call.")
    last = max(at for at, turn in enumerate(turns) if turn.user)
    return turns[:last], turns[last].user or "", turns[last + 1 :]


def _refuse_checks_that_cannot_fail(checks: list[Check], inputs: list[Input]) -> None:
    for check in checks:
        given = check.file and str(PurePosixPath(check.file)) in (file.name for file in inputs)
        if given and check.model_fields_set - MODIFIERS == {"file"}:
            raise EvalkitError(f"check: {check.file} is one of the task's own files. Also check what it holds.")


def _refuse_what_has_no_source(task: WrittenTask) -> None:
    if not task.state and any(check.state for check in task.check):
        raise EvalkitError("check: state: true reads what the task's state command prints. Add state: COMMAND.")
    if task.tools and (task.server or task.only):
        raise EvalkitError("tools: these replace the server's tools, so `server` and `only` cannot be used with them.")
    for name in (turn.call for turn in task.history if turn.is_live):
        if task.tools:
            raise EvalkitError(f"history: the task's own tools cannot be run, so the call to {name} needs its result.")
        if task.only and name not in task.only:
            raise EvalkitError(f"history: {name} is to be called, but `only` leaves it out.")


def _refuse_what_follows_a_first_call(task: WrittenTask) -> None:
    count = sum(check.first_call is not None for check in task.check)
    if task.tools and not count:
        raise EvalkitError("tools: a task's own tools cannot be run, so the check must be first_call.")
    if count > 1:
        raise EvalkitError("check: there is only one first call. Write alternatives as first_call: {any_of: [a, b]}.")
    keys = {key.rstrip("_") for check in task.check for key in check.model_fields_set}
    others = sorted(keys - MODIFIERS - {"first_call", "not_called"})
    others += [key for key in ("followups", "mocks", "state") if getattr(task, key)]
    if count and others:
        raise EvalkitError(
            f"first_call ends the trial before any call is executed, so {others[0]} cannot work beside it. "
            "Remove one of them, or write called in place of first_call."
        )
