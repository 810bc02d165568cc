"""How each setting is given a canary. To join, add a line to one of these tables, or a scenario to `scenarios.py`.

A key names one setting or several, as `inventory.py` spells them.
"""

from tests.canaries.world import ANSWER, REDACT, SHOWN

# Settings that take a path. A study is run with `PATH` as .env, and as the task file. It may be refused.
PATHS = {
    "Bundle.description": ["server=console", "description=PATH"],
    "Bundle.instructions": ["instructions=PATH"],
    "Bundle.files": ["files={notes.txt: PATH}"],
    "Bundle.system TextFile.file": ["system.file=PATH"],
    "Bundle.tool": ["server=console", "tool.description.file=PATH"],
    "ToolOverride.description": ["overrides.rows.description.file=PATH"],
    "ToolOverride.instructions": ["overrides.rows.instructions.file=PATH"],
    "ParameterOverride.description": ["overrides.rows.parameters.note.description.file=PATH"],
    "MergeSettings.description": ["merge.both={tools: [rows, fail], description: {file: PATH}}"],
    "ClientSettings.decoys": ["client.decoys=PATH"],
    "StdioSettings.command": ["server.command=[python,desk.py,PATH]"],
    "LocalSettings.cwd": ["server.cwd=.", "server.command=[python,desk.py,PATH]"],
    "ConsoleSettings.config": ["server=console", "server.config=PATH"],
    "McpJsonSettings.file": ["server=mcp_json", "server.file=PATH"],
    "MockedSettings.tools": ["server=mocked", "server.tools=PATH"],
    "StudySettings.tasks": ["tasks=PATH"],
    "StudySettings.data": ["data=PATH"],
    "ReplaySettings.recording ReplaySettings.files": ["driver=replay", "replay.recording=PATH", "replay.files=PATH"],
}

# Settings that open a path to a trial. The user may open credentials, so `PATH` is the task file alone.
GRANTS = {
    "LocalSettings.readable": ["server.readable=PATH"],
    "LocalSettings.writable": ["server.writable=PATH"],
    "ConsoleSettings.readable": ["server=console", "server.readable=PATH"],
    "ShellSettings.readable": ["server=shell", "server.readable=PATH"],
    "ShellSettings.path": ["server=shell", "server.path=PATH"],
}

# Settings that take a text, which is stored. A study is run with a key pasted as `TEXT`. It may be refused.
TEXTS = {
    "Adaptations.drop_keywords": ["model.adapt.drop_keywords=TEXT"],
    "Adaptations.empty_description": ["model.adapt.empty_description=TEXT"],
    "Bundle.hide": ["server=console", "hide=TEXT"],
    "Bundle.languages": ["server=console", "languages=TEXT"],
    "Bundle.only": ["only=TEXT"],
    "Bundle.tool_search": ["tool_search=[TEXT]"],
    "ConnectionSettings.errors MockedSettings.errors": ["server.errors=TEXT"],
    "MergeSettings.description": ["merge.both={tools: {a: rows, b: fail}, description: TEXT}"],
    "MergeSettings.parameter": ["merge.both={tools: {a: rows, b: fail}, parameter: TEXT}"],
    "MergeSettings.tools": ["merge.both={tools: {TEXT: rows, b: fail}}"],
    "ModelSettings.provider": ["model.provider=TEXT"],
    **{
        f"OAuthSettings.{key}": ["server=http", "server.url=http://127.0.0.1:1/mcp", f"server.oauth.{key}=TEXT"]
        for key in ("client_id", "issuer", "redirect_uri", "scopes")
    },
    "Bundle.tool_order": ["tool_order=[TEXT]"],
    "Component.name Component.target Component.options": ["driver._target_=TEXT"],
    "ConsoleSettings.executable": ["server=console", "server.executable=TEXT"],
    "ConsoleSettings.python": ["server=console", "server.python=TEXT"],
    "ConsoleSettings.r": ["server=console", "server.r=TEXT"],
    "ConsoleSettings.version": ["server=console", "server.version=TEXT"],
    "HttpSettings.url": ["server=http", "server.url=http://127.0.0.1:1/TEXT"],
    "LocalSettings.build": ["server.ref=working-tree", "server.build=echo TEXT"],
    "LocalSettings.ref": ["server.ref=TEXT"],
    "LocalSettings.set_env": ["server.set_env.DESK_NOTE=TEXT"],
    "McpJsonSettings.args": ["server=mcp_json", "server.args=[TEXT]"],
    "ModelSettings.api_key_env": ["model.api_key_env=TEXT"],
    "ModelSettings.base_url": ["model.base_url=http://127.0.0.1:1/TEXT"],
    "ModelSettings.name": ["model.name=TEXT"],
    "ModelSettings.project ModelSettings.region": ["model.project=TEXT", "model.region=TEXT"],
    "ModelSettings.settings": ["model.settings.metadata.user_id=TEXT"],
    "ModelSettings.wire": ["model.wire=TEXT"],
    "NamedVariant.server": ["variant.server.set_env.DESK_NOTE=TEXT"],
    "Options.executable Options.server_name": [
        "driver=claude_code",
        "driver.executable=./none",
        "driver.server_name=TEXT",
    ],
    "Output.replace": ["output.replace={a: TEXT}"],
    "Output.select": ["output.select=TEXT"],
    "ParameterOverride.name": ["overrides.rows.parameters.note.name=TEXT"],
    "ParameterOverride.schema": ["overrides.rows.parameters.note.schema.default=TEXT"],
    "ParameterOverride.value": ["overrides.rows.parameters.note.value=TEXT"],
    "ReplaySettings.results": ["driver=replay", "replay.study=s", "replay.results=TEXT"],
    "ReplaySettings.variant": ["driver=replay", "replay.study=s", "replay.variant=TEXT"],
    "ResponseHandling.display_hint": ["overrides.rows.display_hint=TEXT"],
    "ResponseHandling.response_scheduling": ["overrides.rows.response_scheduling=TEXT"],
    "ScorecardRow.tags ScorecardRow.unless": ["scorecard.a={tags: [TEXT], avoid: [no_call], unless: [TEXT]}"],
    "ScorecardRow.avoid": ["scorecard.a.avoid=TEXT"],
    "ScorecardRow.metric": ["scorecard.a.metric=TEXT"],
    "Selection.ids": ["select.ids=[ask,TEXT]"],
    "Selection.tags": ["select.tags=TEXT"],
    "Selection.without": ["select.without=TEXT"],
    "ServerSettings.kind": ["server.kind=TEXT"],
    "StudySettings.baseline": ["baseline=TEXT"],
    "StudySettings.question": ["question=TEXT"],
    "StudySettings.redact": [REDACT.replace("=[", "=[TEXT,")],
    "ToolOverride.annotations": ["overrides.rows.annotations.title=TEXT"],
    "ToolOverride.name": ["overrides.rows.name=TEXT"],
    "ToolOverride.title": ["overrides.rows.title=TEXT"],
    "VariantSettings.label": ["label=TEXT"],
    "VariantSettings.variant_name": ["variant=TEXT"],
    "_Shared.exclude StudySpec.command StudySpec.folder": ["exclude=[{label: TEXT}]"],
    "_Shared.results": ["results=TEXT"],
    "_Shared.study": ["study=TEXT"],
}

# Parts of a task. Each is laid over `world.TASK`, and all run in one study, which must not be refused.
_CALL = {"tool": "rows", "arguments": {"note": ANSWER}, "matching": {"note": ANSWER}}
_TOOL = {"name": "own", "description": SHOWN, "inputSchema": {"type": "object", "properties": {}}}
TASKS = {
    "WrittenTask.prompt WrittenTask.system WrittenTask.instruction WrittenTask.followups": {
        "system": SHOWN,
        "instruction": SHOWN,
        "followups": [SHOWN],
    },
    "Turn.user Turn.assistant Turn.call Turn.arguments Turn.result WrittenTask.tools": {
        "history": [{"user": SHOWN}, {"call": "own", "arguments": {"a": SHOWN}, "result": SHOWN}, {"assistant": SHOWN}],
        "tools": [_TOOL],
        "check": {"first_call": "own"},
    },
    "Turn.call Turn.arguments": {  # without a result, so it is really made
        "history": [{"user": SHOWN}, {"call": "rows", "arguments": {"note": SHOWN}, "expect": {"lacks": ANSWER}}],
    },
    "WrittenTask.setup WrittenTask.teardown WrittenTask.elicitation Check.file Check.no_file": {
        "setup": [f"echo '{SHOWN}' | tee made.txt"],
        "teardown": [f"echo '{SHOWN}'; exit 1"],
        "elicitation": {"who": SHOWN},
        "check": [{"file": "made.txt", "contains": ANSWER}, {"no_file": ANSWER}],
    },
    "CallPattern.tool CallPattern.arguments CallPattern.matching Step.tool Step.arguments": {
        "check": {"called": _CALL},
        "scripts": [[{"rows": {"note": ANSWER}}]],
    },
    "Check.rubric Check.function Check.arguments": {
        "check": [
            {"rubric": f"It says {ANSWER} of {SHOWN}."},
            {"function": "checks.py:repeats", "arguments": {"expected": ANSWER}},
        ]
    },
    " ".join(f"TextCheck.{key}" for key in ["contains", "equals", "items", "lacks", "named", "regex", "rows"]): {
        "check": [
            *({key: ANSWER} for key in ("contains", "equals", "lacks", "regex")),
            *({"items": [ANSWER]}, {"named": {"a": ANSWER}}, {"rows": [[ANSWER]]}),
        ]
    },
}

# Settings that take a number, which may be written as a text.
NUMBERS = "TextCheck.number TextCheck.tolerance TextCheck.relative_tolerance"
