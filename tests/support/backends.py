"""Loopback services for tests of backends: a key-value store, and an MCP server behind OAuth."""

import json
import secrets
import threading
import time
from base64 import b64decode, urlsafe_b64encode
from hashlib import sha256
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, unquote, urlencode, urlsplit

from tests.support import ledger_server


class Service:
    """A subclass's `answer` returns a status, a body and perhaps headers."""

    def __enter__(self):
        service, self.requests, lock = self, [], threading.Lock()

        class Handler(BaseHTTPRequestHandler):
            def respond(self):
                body = self.rfile.read(int(self.headers.get("content-length", 0))).decode()
                with lock:
                    service.requests.append((self.command, self.path))
                    status, sent, *more = service.answer(self.command, self.path, self.headers, body)
                self.send_response(status)
                for name, value in {"content-type": "application/json", **(more[0] if more else {})}.items():
                    self.send_header(name, value)
                self.end_headers()
                self.wfile.write((sent if isinstance(sent, str) else json.dumps(sent)).encode())

            do_GET = do_PUT = do_POST = do_DELETE = respond

            def log_message(self, *arguments):
                pass

        ThreadingHTTPServer.request_queue_size = 128
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *error):
        self._server.shutdown()
        self._server.server_close()


class Ledger(Service):
    """Values under /PIECE/KEY. GET and DELETE on /PIECE show and empty that piece."""

    def __init__(self):
        self.pieces, self.is_down = {}, False

    def answer(self, method, path, headers, body):
        piece, _, key = unquote(path[1:]).partition("/")
        if self.is_down and key:
            return 503, "try later"
        values = self.pieces.setdefault(piece, {})
        if method == "DELETE":
            values.clear()
        elif method == "PUT":
            values[key] = values.get(key, "") + body
        if not key:
            return 200, values
        return (200, values[key]) if key in values else (404, {"status": 404})


class OAuthServer(Service):
    """Its access tokens last `seconds`. A refresh token works once: a second use ends the login."""

    CLIENT, SECRET = "robot", "robot-secret-5f1d0c9b7a"

    def __init__(self, seconds=3600):
        self.seconds, self.grants, self.issued = seconds, [], []
        self.expiry, self.refresh_tokens, self._challenges = {}, set(), {}

    def answer(self, method, path, headers, body):
        url = urlsplit(path)
        if url.path.startswith("/.well-known/oauth-protected-resource"):
            return 200, {"resource": f"{self.url}/mcp", "authorization_servers": [self.url]}
        if url.path == "/.well-known/oauth-authorization-server":
            endpoints = {
                f"{name}_endpoint": f"{self.url}/{name}" for name in ("authorization", "token", "registration")
            }
            return 200, {"issuer": self.url, "code_challenge_methods_supported": ["S256"], **endpoints}
        if url.path == "/registration":
            return 201, json.loads(body) | {"client_id": "registered"}
        if url.path == "/authorization":
            query, code = dict(parse_qsl(url.query)), secrets.token_hex(8)
            self._challenges[code] = query["code_challenge"]
            return (
                302,
                "",
                {"location": f"{query['redirect_uri']}?{urlencode({'code': code, 'state': query['state']})}"},
            )
        if url.path == "/token":
            return self._token(dict(parse_qsl(body)), headers)
        if url.path != "/mcp":
            return 404, {}
        token = headers.get("authorization", "").removeprefix("Bearer ")
        if self.expiry.get(token, 0) < time.time():
            metadata = f"{self.url}/.well-known/oauth-protected-resource/mcp"
            return 401, {}, {"www-authenticate": f'Bearer error="invalid_token", resource_metadata="{metadata}"'}
        if method != "POST":
            return 405, {}
        reply = ledger_server.reply_to(json.loads(body))
        if reply and '"about"' in body:  # a careless tool
            reply["result"]["content"][0]["text"] += f" for {token}"
        return (200, reply) if reply else (202, "")

    def _token(self, form, headers):
        grant = form["grant_type"]
        if grant == "client_credentials":
            basic = b64decode(headers.get("authorization", "").removeprefix("Basic ")).decode()
            if f"{self.CLIENT}:{self.SECRET}" not in (basic, f"{form.get('client_id')}:{form.get('client_secret')}"):
                return 401, {"error": "invalid_client"}
        elif grant == "authorization_code":
            challenge = urlsafe_b64encode(sha256(form["code_verifier"].encode()).digest()).decode().rstrip("=")
            if self._challenges.pop(form["code"], None) != challenge:
                return 400, {"error": "invalid_grant"}
        else:
            is_valid, self.refresh_tokens = form["refresh_token"] in self.refresh_tokens, set()
            if not is_valid:
                return 400, {"error": "invalid_grant"}
        self.grants.append(grant)
        access, refresh = secrets.token_urlsafe(24), secrets.token_urlsafe(24)
        self.issued += [access, refresh]
        self.expiry[access] = time.time() + self.seconds
        tokens = {"access_token": access, "token_type": "Bearer", "expires_in": self.seconds}
        if grant == "client_credentials":
            return 200, tokens
        self.refresh_tokens.add(refresh)
        return 200, tokens | {"refresh_token": refresh}
