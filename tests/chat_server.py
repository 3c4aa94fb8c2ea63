"""An OpenAI-style chat endpoint on loopback, whose answers and faults a test chooses."""

import json
import threading
import time
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace


@dataclass
class Reply:
    body: object  # text goes as it is, anything else as JSON
    status: int = 200
    headers: dict = field(default_factory=dict)
    reason: str | None = None


HANG_UP = Reply(None)


def completion(content, finish_reason="stop", refusal=None):
    message = {"role": "assistant", "content": content, "refusal": refusal}
    return Reply({"choices": [{"index": 0, "message": message, "finish_reason": finish_reason}]})


def fault(status, message="No.", code=None, headers=None):
    return Reply({"error": {"message": message, "code": code}}, status, headers or {})


def in_turn(*replies):
    """Give these replies in order, and the last for ever."""
    return lambda request: replies[min(request.number, len(replies) - 1)]


def by_length(request):
    """A mark that depends on the prompt alone."""
    return str(len(request.prompt) % 101)


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        server = self.server
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        request = SimpleNamespace(
            body=body,
            prompt=body["messages"][-1]["content"],
            authorization=self.headers["Authorization"],
            time=time.time(),
        )
        with server.lock:
            request.number = len(server.requests)
            server.requests.append(request)
            server.busy += 1
            server.most_busy = max(server.most_busy, server.busy)
        reply = server.answer(request) if self.path == "/v1/chat/completions" else fault(404)
        with server.lock:
            server.busy -= 1
        if reply is HANG_UP:
            return
        reply = completion(reply) if isinstance(reply, str) else reply
        data = (reply.body if isinstance(reply.body, str) else json.dumps(reply.body)).encode()
        headers = {"Content-Type": "application/json", "Content-Length": len(data)}
        with suppress(ConnectionError):  # the client may have given up
            self.send_response(reply.status, reply.reason)
            for name, value in (headers | reply.headers).items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(data)

    def log_message(self, *args):
        pass


@contextmanager
def chat_server(answer=by_length):
    """Yield a server with `url`, `requests` and `most_busy`. Its `answer`, which may be replaced,
    turns a request into the model's text or a Reply."""
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.url = f"http://127.0.0.1:{server.server_port}/v1"
        server.answer, server.requests, server.lock = answer, [], threading.Lock()
        server.busy = server.most_busy = 0
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
