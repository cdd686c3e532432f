"""A mail server and a webhook on loopback, which can be told to refuse."""

import email
import email.policy
import json
import socket
import ssl
import subprocess
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer

from aiosmtpd.controller import Controller
from aiosmtpd.smtp import AuthResult

LOGIN, PASSWORD = "ada@example.com", "p#ss w@rd/%41+&?:"


class Mailbox:
    def __init__(self):
        self.messages, self.refused, self.url = [], set(), None

    async def handle_RCPT(self, server, session, envelope, address, options):  # noqa: N802
        if address in self.refused:
            return "451 Try again later"
        envelope.rcpt_tos.append(address)
        return "250 OK"

    async def handle_DATA(self, server, session, envelope):  # noqa: N802
        self.messages.append(
            (envelope.rcpt_tos, email.message_from_bytes(envelope.content, policy=email.policy.default))
        )
        return "250 OK"


def certificate(folder):
    """One for 127.0.0.1 that signs itself."""
    path, key = folder / "certificate.pem", folder / "key.pem"
    command = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -subj /CN=test"
    names = ["-addext", "subjectAltName=IP:127.0.0.1", "-out", path, "-keyout", key]
    subprocess.run([*command.split(), *names], check=True, capture_output=True)
    return path, key


def _sign_in(server, session, envelope, mechanism, given):
    return AuthResult(success=(given.login.decode(), given.password.decode()) == (LOGIN, PASSWORD), handled=False)


@contextmanager
def mail_server(security=None, files=None):
    """With `security`, it takes only LOGIN and PASSWORD, over TLS with the certificate's `files`."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    options = {}
    if security:
        (context := ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)).load_cert_chain(*files)
        options = {"authenticator": _sign_in, "auth_required": True}
        options |= (
            {"ssl_context": context, "auth_require_tls": False} if security == "ssl" else {"tls_context": context}
        )
    controller = Controller(mailbox := Mailbox(), hostname="127.0.0.1", port=port, **options)
    controller.start()
    mailbox.port = port
    mailbox.url = f"mailto://127.0.0.1:{port}?smtp=127.0.0.1&from=pusula@example.com"
    try:
        yield mailbox
    finally:
        controller.stop()


class _Hook(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["content-length"])))
        status = 200 if self.path == "/moved" else self.server.status
        if status == 200:
            self.server.received.append(body)
            self.server.paths.append(self.path)
        self.send_response(status)
        self.send_header("Location", "/moved")
        self.end_headers()
        self.wfile.write(b"channel_is_archived" if status >= 400 else b"")

    def do_GET(self):
        """As a sign-in page answers one who was sent to it."""
        self.send_response(200)
        self.end_headers()

    def log_message(self, *_):
        pass


@contextmanager
def webhook():
    with HTTPServer(("127.0.0.1", 0), _Hook) as server:
        server.status, server.received, server.paths = 200, [], []
        server.url = f"json://127.0.0.1:{server.server_port}/hooks/secret-token"
        server.address = f"http://127.0.0.1:{server.server_port}/hooks/secret-token?sig=secret-signature"
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
