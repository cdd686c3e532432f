"""Serve the dashboard and the API, with a worker in a process of its own."""

import ipaddress
import os
import signal
import socket
from collections.abc import Callable
from contextlib import nullcontext, suppress

import uvicorn

from pusula.actions.access import sessions
from pusula.data.workspace import Workspace
from pusula.errors import InputError
from pusula.server.app import create_app
from pusula.server.monitoring import RequestMonitor
from pusula_jobs import logs
from pusula_jobs.supervisor import supervised_worker


def listen(host: str, port: int) -> socket.socket:
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno and error.errno > 0 else "no such address"
        raise InputError(f"Cannot listen on {host}, port {port}: {cause}. Choose another with --port.") from None
    # asyncio sets this only on sockets of its own making. Without it, each reply on a kept connection waits 40 ms.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def serve(workspace: Workspace, listener: socket.socket, *, with_worker: bool, say: Callable[[str], None]) -> None:
    host, port = listener.getsockname()[:2]
    on_loopback = ipaddress.ip_address(host).is_loopback
    with workspace.database.read() as connection:
        if not on_loopback and not sessions.is_required(connection, workspace.settings):
            raise InputError(
                f"With no accounts, anyone who could reach {host} could read and change your data. "
                "Make one first: pusula account add NAME"
            )
    app = create_app(workspace, loopback_only=on_loopback)
    app.add_middleware(RequestMonitor)
    server = uvicorn.Server(uvicorn.Config(app, log_config=None, access_log=False))
    app.state.is_stopping = lambda: server.should_exit
    # Uvicorn raises the signal again once it has shut down; this lets the worker be stopped after that.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with (
        logs.written(workspace.settings),
        suppress(KeyboardInterrupt),
        supervised_worker(workspace) if with_worker else nullcontext(),
    ):
        say(f"Pusula is at http://{f'[{host}]' if ':' in host else host}:{port}  (Ctrl+C stops it)")
        server.run(sockets=[listener])
