"""A loopback proxy between an engine and a server, to watch commits and to time their rivals."""

import json
import re
import threading
from collections.abc import Callable
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, Self

from harness.server import Reply, Server

COMMIT_PATH = re.compile(r"/v1/.*(namespaces/[^/]+/tables/[^/]+|transactions/commit)")
HOP_HEADERS = {"connection", "content-length", "host", "keep-alive", "transfer-encoding"}


@dataclass(frozen=True)
class Exchange:
    method: str
    path: str
    headers: dict[str, str]
    body: bytes
    reply: Reply

    @property
    def is_commit(self) -> bool:
        return self.method == "POST" and COMMIT_PATH.fullmatch(self.path) is not None

    def json(self) -> Any:
        return json.loads(self.body)


class Proxy:
    """`with Proxy(server) as proxy:`, then give proxy.url to a client."""

    def __init__(self, server: Server) -> None:
        self.exchanges: list[Exchange] = []
        # Runs while a commit that adds a snapshot is held, which makes that commit stale.
        self.rival: Callable[[], object] | None = None
        # While true, such a commit reaches the server but its reply never reaches the client.
        self.drop_replies = False
        self._server = server
        self._listener = _Listener(self)

    def __enter__(self) -> Self:
        threading.Thread(target=self._listener.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._listener.shutdown()
        self._listener.server_close()

    @property
    def url(self) -> str:
        return f"http://127.0.0.1:{self._listener.server_port}"

    def commits(self) -> list[Exchange]:
        return [exchange for exchange in self.exchanges if exchange.is_commit]

    def refusals(self) -> list[str]:
        """The message of each commit that was not accepted."""
        return [commit.reply.message for commit in self.commits() if commit.reply.status >= 300]

    def race_once(self, rival: Callable[[], object]) -> None:
        def run() -> None:
            self.rival = None
            rival()

        self.rival = run

    def forward(self, method: str, path: str, headers: dict[str, str], body: bytes) -> Reply | None:
        adds_snapshot = b'"add-snapshot"' in body
        if adds_snapshot and (rival := self.rival):
            rival()
        reply = self._server.request(method, path, body or None, headers)
        self.exchanges.append(Exchange(method, path, headers, body, reply))
        return None if adds_snapshot and self.drop_replies else reply


class _Listener(ThreadingHTTPServer):
    request_queue_size = 128

    def __init__(self, proxy: Proxy) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.proxy = proxy


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: _Listener

    def relay(self) -> None:
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        headers = {k: v for k, v in self.headers.items() if k.lower() not in HOP_HEADERS}
        reply = self.server.proxy.forward(self.command, self.path, headers, body)
        if reply is None:
            self.close_connection = True
            return
        self.send_response_only(reply.status)
        for name, value in reply.headers.items():
            if name.lower() not in HOP_HEADERS:
                self.send_header(name, value)
        self.send_header("Content-Length", str(len(reply.body)))
        self.end_headers()
        self.wfile.write(reply.body)

    do_GET = do_HEAD = do_POST = do_DELETE = relay
