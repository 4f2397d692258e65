"""Traces MCP clients' tool calls. MCP's own spans and context propagation are left alone."""

from __future__ import annotations

from typing import Any

from mcp.client.session import ClientSession

from runspan._core.events import Tool
from runspan._core.wire import parse_json, read
from runspan._record.integrations import Host, Scope


def install(host: Host) -> None:
    async def call_tool(wrapped: Any, session: Any, args: Any, kwargs: Any) -> Any:
        given = dict(zip(("name", "arguments"), args, strict=False)) | kwargs
        around = host.current()
        if around is not None and around.kind == "tool":
            return await within(around, session, given, wrapped(*args, **kwargs))
        with host.start(Tool(name=given.get("name"), type="function")) as tool:
            result = await within(tool, session, given, wrapped(*args, **kwargs))
            if type(result).__name__ == "InputRequiredResult":
                tool.record(outcome="paused")
            return result

    async def within(tool: Scope, session: Any, given: dict[str, Any], call: Any) -> Any:
        version = read(session, "protocol_version")
        tool.record(attributes={"mcp.method.name": "tools/call", "mcp.protocol.version": version})
        if not tool.has("input"):
            tool.record(input=given.get("arguments"))
        try:
            result = await call
        except Exception as error:
            if isinstance(code := read(error, "error", "code"), int):
                tool.record(attributes={"rpc.status_code": str(code)})
            raise
        with host.guard("reading an MCP tool's result"):
            _record(tool, result)
        return result

    host.patch(ClientSession, "call_tool", call_tool)


def _record(tool: Scope, result: Any) -> None:
    """Records a result, which may report a failure. Of several in one scope, the last decides."""
    if (blocks := read(result, "content")) is None:
        return
    is_one_text = len(blocks) == 1 and blocks[0].type == "text"
    output = blocks[0].text if is_one_text else blocks
    structured = read(result, "structured_content") or read(result, "structuredContent")
    if structured and not _repeats(structured, output):
        output = {"content": output, "structuredContent": structured} if blocks else structured
    tool.record(output=output)
    if read(result, "is_error") or read(result, "isError"):
        tool.record(error=True, error_type="tool_error")
    elif tool.has("error_type"):
        tool.record(error=False)


def _repeats(structured: Any, output: Any) -> bool:
    """Whether the structured result only repeats the text, as most servers' results do."""
    if not output:
        return False
    is_wrapped = isinstance(structured, dict) and structured.keys() == {"result"}
    return is_wrapped or (isinstance(output, str) and parse_json(output) == structured)
