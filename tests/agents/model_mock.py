"""A mock, not a model: a scripted loopback stand-in for the provider behind any of the five CLIs.

    model_mock.py --port 8099 --shell 'echo hi > hello.txt'   # one shell call, then done
    model_mock.py --port 8099                                 # done at once, no change
    model_mock.py --port 8099 --fail 401                      # or 429, 500, 503

It speaks Anthropic Messages, OpenAI Responses, OpenAI Chat Completions and Gemini
generateContent, streamed or not, and accepts any key. It keeps no state: a request that
offers a shell tool gets a call to that tool, unless it carries the answer to the last
call. Every other request (titles, summaries) gets the final text. Each reply counts
100 input and 20 output tokens. The first line on stdout is the base URL, so --port 0
works. Keep the command under 10 seconds: codex stops waiting for it then, and the mock
does not poll. real_clis.py has the settings that point each CLI here.
"""

from __future__ import annotations

import argparse
import contextlib
import json
import sys
import time
import uuid
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

Json = dict[str, Any]

HOST = "127.0.0.1"
INPUT_TOKENS = 100
OUTPUT_TOKENS = 20
TOTAL_TOKENS = INPUT_TOKENS + OUTPUT_TOKENS
SCRIPT_TOOL = "exec"  # codex's default model reaches the shell only from JavaScript
SHELL_TOOLS = ("Bash", "bash", "run_shell_command", "exec_command", SCRIPT_TOOL)


@dataclass(frozen=True)
class Call:
    """One call to a tool of the CLI's. A tool that takes free text is given a string."""

    name: str
    arguments: Json | str


@dataclass(frozen=True)
class Refusal:
    """An error in place of a reply. What is left out is filled in as the protocol's vendor would."""

    status: int
    message: str = ""
    kind: str = ""
    headers: dict[str, str] = field(default_factory=dict)
    more: Json = field(default_factory=dict)  # further fields of the error


@dataclass(frozen=True)
class Script:
    """What the pretend model does. Each function is given the request's body."""

    shell: str | Callable[[Json], str | None] | None = None
    text: str | Callable[[Json], str] = "Done."
    fail: int | None = None
    log: Path | None = None
    refuse: Callable[[Json], Refusal | None] = lambda request: None
    # In place of `shell`: it is given the tools on offer, by name, and returns the next call, or None to finish.
    act: Callable[[Json], Call | None] | None = None

    def settled(self, request: Json) -> Script:
        shell, text = (part(request) if callable(part) else part for part in (self.shell, self.text))
        return replace(self, shell=shell, text=text)


@dataclass(frozen=True)
class Reply:
    """One answer in both of its forms: a single document, and a stream of events."""

    document: Json
    events: list[Json]
    end_marker: bool = False


def new_id(prefix: str) -> str:
    return prefix + uuid.uuid4().hex[:16]


def next_call(script: Script, tools: Iterable[Json], *, answered: bool) -> Call | None:
    """Return the call to make now; None means finish."""
    offered = {tool.get("name"): tool for tool in tools}
    if script.act:
        return script.act(offered) if offered else None
    return None if script.shell is None or answered else shell_call(offered, script.shell)


def shell_call(offered: Json, command: str, **more: object) -> Call | None:
    """Shaped by the tool's own schema."""
    name = next((name for name in SHELL_TOOLS if name in offered), None)
    if name is None:
        return None
    if name == SCRIPT_TOOL:
        return Call(name, f"text(await tools.exec_command({json.dumps({'cmd': command, **more})}));")
    keys = ("input_schema", "parameters", "parametersJsonSchema")
    schema: Json = next((offered[name][key] for key in keys if key in offered[name]), {})
    properties = schema.get("properties", {})
    arguments: Json = {"cmd" if "cmd" in properties else "command": command, **more}
    if "description" in properties:
        arguments["description"] = "Run the scripted command"
    return Call(name, arguments)


def since_model_spoke(items: list[Json]) -> list[Json]:
    """Return what follows the model's last message, so a resumed session acts again."""
    earlier = items[:-1]  # a closing message in the model's role is the CLI's own prefill
    spoke = [i for i, item in enumerate(earlier) if item.get("role") in ("assistant", "model")]
    return items[spoke[-1] + 1 :] if spoke else items


def anthropic_messages(script: Script, request: Json) -> Reply:
    answered = any(
        block.get("type") == "tool_result"
        for message in since_model_spoke(request.get("messages", []))
        if isinstance(message.get("content"), list)
        for block in message["content"]
    )
    call = next_call(script, request.get("tools", []), answered=answered)
    block: Json
    if call:
        opening: Json = {"type": "tool_use", "id": new_id("toolu_"), "name": call.name, "input": {}}
        block = {**opening, "input": call.arguments}
        delta = {"type": "input_json_delta", "partial_json": json.dumps(call.arguments)}
    else:
        opening = {"type": "text", "text": ""}
        block = {"type": "text", "text": script.text}
        delta = {"type": "text_delta", "text": script.text}
    stop = {"stop_reason": "tool_use" if call else "end_turn", "stop_sequence": None}
    usage = {"input_tokens": INPUT_TOKENS, "output_tokens": OUTPUT_TOKENS}
    head = {"id": new_id("msg_"), "type": "message", "role": "assistant", "model": request["model"]}
    start: Json = {**head, "content": [], "stop_reason": None}
    start["usage"] = {**usage, "output_tokens": 1}
    return Reply(
        {**head, **stop, "content": [block], "usage": usage},
        [
            {"type": "message_start", "message": start},
            {"type": "content_block_start", "index": 0, "content_block": opening},
            {"type": "content_block_delta", "index": 0, "delta": delta},
            {"type": "content_block_stop", "index": 0},
            {"type": "message_delta", "delta": stop, "usage": usage},
            {"type": "message_stop"},
        ],
    )


def responses_tools(request: Json, items: list[Json]) -> list[Json]:
    """Gather the tools; codex may list them among the input items, grouped in namespaces."""
    groups = [request, *(item for item in items if item.get("type") == "additional_tools")]
    listed = [tool for group in groups for tool in group.get("tools", [])]
    return [inner for tool in listed for inner in tool.get("tools", [tool])]


def openai_responses(script: Script, request: Json) -> Reply:
    items = request["input"] if isinstance(request.get("input"), list) else []
    answered = any(i.get("type", "").endswith("_call_output") for i in since_model_spoke(items))
    call = next_call(script, responses_tools(request, items), answered=answered)
    item: Json
    if call and isinstance(source := call.arguments, str):
        item = {"type": "custom_tool_call", "id": new_id("ctc_"), "call_id": new_id("call_")}
        item |= {"name": call.name, "input": source}
        opening = {**item, "input": ""}
        delta: Json = {"type": "response.custom_tool_call_input.delta", "delta": source}
    elif call:
        arguments = json.dumps(call.arguments)
        item = {"type": "function_call", "id": new_id("fc_"), "call_id": new_id("call_")}
        item |= {"name": call.name, "arguments": arguments}
        opening = {**item, "arguments": ""}
        delta = {"type": "response.function_call_arguments.delta", "delta": arguments}
    else:
        content = [{"type": "output_text", "text": script.text, "annotations": []}]
        item = {"type": "message", "id": new_id("msg_"), "role": "assistant", "content": content}
        opening = {**item, "content": []}
        delta = {"type": "response.output_text.delta", "content_index": 0, "delta": script.text}
    item["status"] = "completed"
    usage = {
        "input_tokens": INPUT_TOKENS,
        "input_tokens_details": {"cached_tokens": 0},
        "output_tokens": OUTPUT_TOKENS,
        "output_tokens_details": {"reasoning_tokens": 0},
        "total_tokens": TOTAL_TOKENS,
    }
    head = {"id": new_id("resp_"), "created_at": int(time.time()), "model": request["model"]}
    done = {**head, "object": "response", "status": "completed", "output": [item], "usage": usage}
    start: Json = {**done, "status": "in_progress", "output": [], "usage": None}
    return Reply(
        done,
        [
            {"type": "response.created", "response": start},
            {"type": "response.output_item.added", "output_index": 0, "item": opening},
            {**delta, "output_index": 0, "item_id": item["id"]},
            {"type": "response.output_item.done", "output_index": 0, "item": item},
            {"type": "response.completed", "response": done},
        ],
    )


def openai_chat(script: Script, request: Json) -> Reply:
    answered = any(m.get("role") == "tool" for m in since_model_spoke(request.get("messages", [])))
    tools = [tool.get("function", {}) for tool in request.get("tools", [])]
    call = next_call(script, tools, answered=answered)
    message: Json = {"role": "assistant", "content": None if call else script.text}
    if call:
        function = {"name": call.name, "arguments": json.dumps(call.arguments)}
        message["tool_calls"] = [{"index": 0, "id": new_id("call_"), "type": "function", "function": function}]
    stop = {"index": 0, "finish_reason": "tool_calls" if call else "stop"}
    usage = {
        "prompt_tokens": INPUT_TOKENS,
        "completion_tokens": OUTPUT_TOKENS,
        "total_tokens": TOTAL_TOKENS,
    }
    head = {"id": new_id("chatcmpl-"), "created": int(time.time()), "model": request["model"]}
    whole = {**head, "object": "chat.completion"}
    chunk = {**head, "object": "chat.completion.chunk"}
    return Reply(
        {**whole, "choices": [{**stop, "message": message}], "usage": usage},
        [
            {**chunk, "choices": [{"index": 0, "delta": message, "finish_reason": None}]},
            {**chunk, "choices": [{**stop, "delta": {}}], "usage": usage},
        ],
        end_marker=True,
    )


def example(schema: Json) -> object:
    """Return some value that fits the schema; gemini's model router retries until it gets one."""
    if "enum" in schema:
        return schema["enum"][0]
    if "properties" in schema:
        return {name: example(inner) for name, inner in schema["properties"].items()}
    by_type = {"integer": 1, "number": 1, "boolean": False, "array": []}
    return by_type.get(str(schema.get("type")).lower(), "mock")


def gemini_generate(script: Script, request: Json) -> Reply:
    answered = any(
        "functionResponse" in part
        for content in since_model_spoke(request.get("contents", []))
        for part in content.get("parts", [])
    )
    tools = [f for tool in request.get("tools", []) for f in tool.get("functionDeclarations", [])]
    call = next_call(script, tools, answered=answered)
    schema = request.get("generationConfig", {}).get("responseJsonSchema")
    part: Json = {"text": json.dumps(example(schema)) if schema else script.text}
    if call:
        part = {"functionCall": {"name": call.name, "args": call.arguments}}
    content = {"role": "model", "parts": [part]}
    document = {
        "candidates": [{"index": 0, "content": content, "finishReason": "STOP"}],
        "usageMetadata": {
            "promptTokenCount": INPUT_TOKENS,
            "candidatesTokenCount": OUTPUT_TOKENS,
            "totalTokenCount": TOTAL_TOKENS,
        },
    }
    return Reply(document, [document])


def count_tokens(_script: Script, _request: Json) -> Reply:
    return Reply({"input_tokens": INPUT_TOKENS, "totalTokens": INPUT_TOKENS}, [])


Protocol = Callable[[Script, Json], Reply]

ROUTES: dict[str, Protocol] = {
    "/messages": anthropic_messages,
    "/messages/count_tokens": count_tokens,
    "/responses": openai_responses,
    "/chat/completions": openai_chat,
    ":generateContent": gemini_generate,
    ":streamGenerateContent": gemini_generate,
    ":countTokens": count_tokens,
}


# For each status: a message, and the kind of error as Anthropic, Google and OpenAI name it.
ERRORS = {
    400: ("bad request", "invalid_request_error", "INVALID_ARGUMENT", "invalid_request_error"),
    401: ("invalid API key", "authentication_error", "UNAUTHENTICATED", "invalid_api_key"),
    429: ("rate limit exceeded", "rate_limit_error", "RESOURCE_EXHAUSTED", "rate_limit_exceeded"),
    500: ("something broke", "api_error", "INTERNAL", "server_error"),
    503: ("not now", "api_error", "UNAVAILABLE", "server_error"),
}


def failure(protocol: Protocol, refusal: Refusal) -> Json:
    """Return an error's body in the shape that the protocol's vendor uses."""
    usual, anthropic, google, openai = ERRORS.get(refusal.status, ERRORS[500])
    error = {"message": refusal.message or f"mock: {usual}", **refusal.more}
    if protocol is anthropic_messages:
        return {"type": "error", "error": {"type": refusal.kind or anthropic, **error}}
    if protocol is gemini_generate:
        return {"error": {"code": refusal.status, "status": refusal.kind or google, **error}}
    return {"error": {"type": refusal.kind or openai, "param": None, "code": refusal.kind or openai, **error}}


def event_stream(reply: Reply) -> str:
    frames = [
        (f"event: {event['type']}\n" if "type" in event else "") + f"data: {json.dumps(event)}\n\n"
        for event in reply.events
    ]
    return "".join(frames) + ("data: [DONE]\n\n" if reply.end_marker else "")


class Server(ThreadingHTTPServer):
    def __init__(self, port: int, script: Script) -> None:
        super().__init__((HOST, port), Handler)
        self.script = script


class Handler(BaseHTTPRequestHandler):
    server: Server

    def do_GET(self) -> None:
        self.send_error_json(HTTPStatus.NOT_FOUND, "no such route")

    def do_POST(self) -> None:
        script = self.server.script
        path = urlsplit(self.path).path
        protocol = next((p for suffix, p in ROUTES.items() if path.endswith(suffix)), None)
        try:
            request = json.loads(self.rfile.read(max(0, int(self.headers["Content-Length"]))))
            streamed = request.get("stream") or path.endswith(":streamGenerateContent")
            refusal = Refusal(script.fail) if script.fail else script.refuse(request)
            reply = protocol(script.settled(request), request) if protocol and not refusal else None
        except (ValueError, TypeError, KeyError, AttributeError) as error:
            self.send_error_json(HTTPStatus.BAD_REQUEST, f"malformed request: {error!r}")
            return
        if script.log:
            with script.log.open("a", encoding="utf-8") as log:
                log.write(json.dumps({"path": path, "body": request, "refused": bool(refusal)}) + "\n")
        if protocol and refusal:
            self.send_text(refusal.status, json.dumps(failure(protocol, refusal)), headers=refusal.headers)
        elif reply is None:
            self.send_error_json(HTTPStatus.NOT_FOUND, "no such route")
        elif streamed:
            self.send_text(HTTPStatus.OK, event_stream(reply), "text/event-stream")
        else:
            self.send_text(HTTPStatus.OK, json.dumps(reply.document))

    def send_error_json(self, status: int, message: str) -> None:
        self.send_text(status, json.dumps({"error": {"message": f"mock: {message}"}}))

    def send_text(
        self, status: int, text: str, content_type: str = "application/json", headers: Json | None = None
    ) -> None:
        body = text.encode()
        self.send_response(status)
        for name, value in (headers or {}).items():
            self.send_header(name, value)
        self.send_header("Content-Type", content_type)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--port", type=int, required=True, help="0 picks a free one")
    parser.add_argument("--shell", metavar="COMMAND", help="what the CLI's shell tool must run")
    parser.add_argument("--text", default="Done.", help="the final message (default: %(default)s)")
    parser.add_argument("--fail", type=int, choices=ERRORS, help="answer with this error")
    parser.add_argument("--log", type=Path, help="append each request's body here, as JSON lines")
    args = parser.parse_args()
    try:
        server = Server(args.port, Script(args.shell, args.text, args.fail, args.log))
    except (OSError, OverflowError) as error:
        sys.exit(f"cannot listen on {HOST}:{args.port}: {error}")
    with server, contextlib.suppress(KeyboardInterrupt):
        print(f"http://{HOST}:{server.server_port}", flush=True)
        server.serve_forever()


if __name__ == "__main__":
    main()
