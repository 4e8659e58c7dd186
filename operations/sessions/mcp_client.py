"""Lists or calls the tools of one MCP server, from inside a session's sandbox.

Standard input holds {endpoint, action, tool, arguments, headers} as JSON. Standard output gets the
server's result, or {error}. A server that is started here writes its own log to standard error.
"""

import asyncio
import json
import logging
import os
import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any
from urllib.parse import urlsplit

import httpx
from mcp import ClientSession, StdioServerParameters, stdio_client, types
from mcp.client.sse import sse_client
from mcp.client.streamable_http import streamable_http_client

type Json = dict[str, Any]

MAX_PAGES = 100


@asynccontextmanager
async def connect(endpoint: str, headers: dict[str, str]) -> AsyncIterator[tuple[Any, ...]]:
    """Gives the transport's streams. The command's own timeout bounds every wait."""
    if not endpoint.lower().startswith(("http://", "https://")):
        server = StdioServerParameters(
            command="/bin/bash",
            args=["-c", "--", endpoint],
            env=dict(os.environ),
            encoding_error_handler="replace",
        )
        async with stdio_client(server) as streams:
            yield streams
    elif urlsplit(endpoint).path.endswith("/sse"):
        async with sse_client(endpoint, headers) as streams:
            yield streams
    else:
        async with (
            httpx.AsyncClient(headers=headers, timeout=None, follow_redirects=True) as client,
            streamable_http_client(endpoint, http_client=client) as with_session_id,
        ):
            yield with_session_id[:2]


async def list_tools(session: ClientSession) -> Json:
    tools: list[Json] = []
    cursor = None
    for _ in range(MAX_PAGES):
        page = await session.list_tools(params=types.PaginatedRequestParams(cursor=cursor))
        tools += page.model_dump(mode="json", by_alias=True, exclude_none=True)["tools"]
        cursor = page.nextCursor
        if not cursor:
            return {"tools": tools}
    raise RuntimeError(f"its list of tools has over {MAX_PAGES} pages")


async def ask(request: Json) -> Json:
    async with (
        connect(request["endpoint"], request["headers"] or {}) as streams,
        ClientSession(*streams) as session,
    ):
        await session.initialize()
        if request["action"] == "list":
            return await list_tools(session)
        result = await session.call_tool(request["tool"], request["arguments"] or {})
        return result.model_dump(mode="json", by_alias=True, exclude_none=True)


def explain(error: BaseException) -> str:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    if isinstance(error, httpx.ConnectError | httpx.ProxyError):
        return (
            f"It cannot be reached ({error}). The operator must allow its host, and it must be up."
        )
    if isinstance(error, httpx.HTTPStatusError):
        return f"It answered HTTP {error.response.status_code}."
    return f"{str(error) or type(error).__name__}. See stderr for what the server wrote."


def main() -> int:
    logging.disable(logging.CRITICAL)
    try:
        answer = asyncio.run(ask(json.load(sys.stdin)))
    except Exception as error:
        answer = {"error": f"The MCP server did not answer: {explain(error)}"}
    print(json.dumps(answer, separators=(",", ":")))
    return 1 if "error" in answer or answer.get("isError") else 0


if __name__ == "__main__":
    sys.exit(main())
