"""A model on loopback for scripts: given `call TOOL JSON` it makes that call, and then repeats the result.

It prints its address, and also serves the files of the folder that it is started in.
"""

import json
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from typing import Any


def reply_to(message: dict[str, Any]) -> dict[str, Any]:
    text = str(message["content"])
    if message["role"] == "tool":
        return {"content": f"The tool said: {text}"}
    asked = text.partition("\n")[0]
    if not asked.startswith("call "):
        return {"content": f"You said: {asked}"}
    _, name, arguments = asked.split(" ", 2)
    return {
        "tool_calls": [{"index": 0, "type": "function", "function": {"name": name, "arguments": arguments}}]
    }


class Handler(SimpleHTTPRequestHandler):
    def do_POST(self) -> None:
        request = json.loads(self.rfile.read(int(self.headers["content-length"])))
        if "messages" not in request:
            self.send_error(404)
            return
        delta = reply_to(request["messages"][-1])
        choice = {"index": 0, "delta": delta, "finish_reason": "stop" if "content" in delta else "tool_calls"}
        chunk = {"choices": [choice], "usage": {"prompt_tokens": 100, "completion_tokens": 10}}
        self.send_response(200)
        self.send_header("content-type", "text/event-stream")
        self.end_headers()
        self.wfile.write(f"data: {json.dumps(chunk)}\n\ndata: [DONE]\n\n".encode())

    def log_message(self, format: str, *args: object) -> None:
        pass


if __name__ == "__main__":
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        print(f"http://127.0.0.1:{server.server_port}", flush=True)
        server.serve_forever()
