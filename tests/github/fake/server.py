"""Serves a `Hub` on 127.0.0.1: the REST API, git over HTTP, and artifact storage."""

import base64
import contextlib
import json
import os
import re
import subprocess
import threading
import traceback
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, unquote, urlsplit

from tests.github.fake.description import check_exchange, complete_answer, is_available
from tests.github.fake.hub import NAME, Hub, Refused
from tests.github.fake.routes import ROUTES, Call, found

API_PREFIX = "/api/v3"


def _pattern(path):
    def group(match):
        return f"(?P<{match[1]}>{'.+' if match[1] in ('path', 'ref', 'basehead') else '[^/]+'})"

    return re.compile(API_PREFIX + re.sub(r"\{(\w+)\}", group, path))


_PATTERNS = {key: _pattern(key[1]) for key in ROUTES}


def _require(token, scope, is_write):
    allowed = ("write",) if is_write else ("read", "write")
    if scope and token.permissions.get(scope) not in allowed:
        raise Refused(403, "Resource not accessible by integration")


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def answer(self):
        hub, url = self.server.hub, urlsplit(self.path)
        path, sent = unquote(url.path), self._body()
        try:
            for hook in [each for each in hub.hooks if each[0] == self.command and each[1] in path]:
                hub.hooks.remove(hook)
                hook[2]()
            if path.startswith(API_PREFIX):
                hub.requests.append((self.command, path))
            self._inject(path, after=False)
            if path.startswith(API_PREFIX):
                with self.server.lock:
                    reply = self._api(path, dict(parse_qsl(url.query)), sent)
            elif path.startswith("/storage/"):
                reply = self._storage(path.split("/")[2:], sent)
            else:
                reply = self._git(path, url.query, sent)
            self._inject(path, after=True)
        except Refused as refusal:
            content = json.dumps({"message": refusal.message}).encode()
            reply = refusal.status, refusal.headers, content
        except Exception:
            hub.errors.append(traceback.format_exc())
            reply = 400, {}, b"{}"
        status, headers, content = reply
        if not status:
            self.close_connection = True
            return
        self.send_response(status)
        for name, value in (headers | {"Content-Length": len(content)}).items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(content)

    do_GET = do_POST = do_PATCH = do_PUT = answer

    def _body(self):
        if self.headers.get("Transfer-Encoding") != "chunked":
            return self.rfile.read(int(self.headers.get("Content-Length", 0)))
        chunks = []
        while not chunks or chunks[-1]:
            chunks.append(self.rfile.read(int(self.rfile.readline(), 16) + 2)[:-2])
        return b"".join(chunks)

    def _inject(self, path, after):
        for fault in self.server.hub.faults:
            is_due = (fault.verb, fault.after) == (self.command, after) and fault.part in path
            if is_due and fault.times:
                fault.times -= 1
                raise Refused(fault.status, fault.message, **fault.headers)

    def _token(self):
        kind, _, secret = self.headers.get("Authorization", "").partition(" ")
        if kind == "Basic":
            secret = base64.b64decode(secret).decode().partition(":")[2]
        if secret not in self.server.hub.tokens:
            raise Refused(401, "Bad credentials")
        return self.server.hub.tokens[secret]

    def _api(self, path, query, sent):
        hub, verb, token = self.server.hub, self.command, self._token()
        matches = ((key, pattern.fullmatch(path)) for key, pattern in _PATTERNS.items())
        key, match = next((key, match) for key, match in matches if match and key[0] == verb)
        handler, scope, status = ROUTES[key]
        arguments = match.groupdict()
        assert f"{arguments.pop('owner')}/{arguments.pop('repo')}" == NAME
        exchange = [*key, match.groupdict(), query, sent, 400, b""]
        hub.exchanges.append(exchange)
        _require(token, scope(hub, **arguments) if callable(scope) else scope, verb != "GET")
        storage = f"http://localhost:{self.server.server_port}"
        headers = {"Content-Type": "application/json"}
        url = hub.url + urlsplit(self.path).path
        call = Call(hub, token, url, query, json.loads(sent or "{}"), storage, headers)
        value = handler(call, **arguments)
        if value is not None and self.server.is_described:
            value = complete_answer(*key, status, value)
        content = b"" if value is None else json.dumps(value).encode()
        exchange[-2:] = status, content
        return status, headers, content

    def _storage(self, parts, sent):
        hub = self.server.hub
        assert "Authorization" not in self.headers, "The token was sent to the storage host."
        if self.command == "PUT":
            hub.upload(int(parts[0]), parts[1], sent)
            return 201, {}, b""
        return 200, {}, found(hub.artifacts.get(int(parts[0])))[2]

    def _git(self, path, query, sent):
        _require(self._token(), "contents", "git-receive-pack" in path + query)
        is_push = path.endswith("git-receive-pack")
        self.server.hub.pushed_bytes += len(sent) * is_push
        if is_push and len(sent) > self.server.hub.max_push_bytes:
            raise Refused(413, "pack exceeds maximum allowed size")
        environment = {
            "PATH": os.environ["PATH"],
            "GIT_PROJECT_ROOT": str(self.server.hub.folder),
            "GIT_HTTP_EXPORT_ALL": "1",
            "PATH_INFO": path,
            "QUERY_STRING": query,
            "REQUEST_METHOD": self.command,
            "CONTENT_TYPE": self.headers.get("Content-Type", ""),
            "HTTP_CONTENT_ENCODING": self.headers.get("Content-Encoding", ""),
            "HTTP_GIT_PROTOCOL": self.headers.get("Git-Protocol", ""),
        }
        done = subprocess.run(
            ["git", "http-backend"], input=sent, env=environment, capture_output=True
        )
        if is_push:
            self.server.hub.answers = {}
        head, _, content = done.stdout.partition(b"\r\n\r\n")
        headers = dict(line.split(": ", 1) for line in head.decode().splitlines())
        self.server.hub.git_bytes += len(content)
        return int(headers.pop("Status", "200")[:3]), headers, content


@contextlib.contextmanager
def serve(folder):
    """Yields a running `Hub`. On leaving, checks its traffic by GitHub's description, if any."""
    hub, is_described = Hub(folder), is_available()
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.hub, server.lock, server.is_described = hub, threading.Lock(), is_described
        hub.url = f"http://127.0.0.1:{server.server_port}"
        hub.api_url = hub.url + API_PREFIX
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        try:
            yield hub
        finally:
            server.shutdown()
            assert not hub.errors, hub.errors[0]
    for exchange in hub.exchanges if is_described else ():
        check_exchange(*exchange)
