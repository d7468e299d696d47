"""The least that is an MCP server. It leaves the file that its argument names once it is asked for its tools."""

import json
import sys
from pathlib import Path

for line in sys.stdin:
    request = json.loads(line)
    reply = {"error": {"code": -32601, "message": "No such method."}}
    if request.get("method") == "initialize":
        about = {"capabilities": {"tools": {}}, "serverInfo": {"name": "test", "version": "1"}}
        reply = {"result": {"protocolVersion": request["params"]["protocolVersion"], **about}}
    elif request.get("method") == "tools/list":
        Path(sys.argv[1]).touch()
        reply = {"result": {"tools": [{"name": "ping", "inputSchema": {"type": "object", "properties": {}}}]}}
    if "id" in request:
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **reply}), flush=True)
