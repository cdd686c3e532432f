"""The headers that tell a browser what a reply may do, and who may read it."""

from starlette.datastructures import MutableHeaders
from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from pusula.server.dependencies import is_for_programs

# An archived report carries its styles and charts within itself, and runs nothing.
REPORT_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'; frame-ancestors 'self'; base-uri 'none'"
PAGE_POLICY = "default-src 'self'; frame-ancestors 'none'; base-uri 'none'; form-action 'self'"
_ALWAYS = {
    "Content-Security-Policy": PAGE_POLICY,
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-store",
}
# With `*` a browser sends no cookie.
_ANY_ORIGIN = {"Access-Control-Allow-Origin": "*", "Access-Control-Expose-Headers": "ETag, Retry-After, x-sse-support"}
_PREFLIGHT = {
    **_ANY_ORIGIN,
    "Access-Control-Allow-Methods": "GET, POST",
    "Access-Control-Allow-Headers": "Authorization, *",
    "Access-Control-Max-Age": "7200",
}
# Refusals that come before a key is known, and that tell nothing.
_TELL_NOTHING = (400, 401, 403, 413, 415)


class BrowserHeaders:
    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                is_open = scope.get("state", {}).get("any_origin") or message["status"] in _TELL_NOTHING
                for name, value in (_ALWAYS | (_ANY_ORIGIN if is_open and is_for_programs(scope) else {})).items():
                    headers.setdefault(name, value)
            await send(message)

        is_preflight = scope["type"] == "http" and b"access-control-request-method" in dict(scope["headers"])
        if is_preflight and scope["method"] == "OPTIONS" and is_for_programs(scope):
            await Response(status_code=204, headers=_PREFLIGHT)(scope, receive, send)
        else:
            await self._app(scope, receive, send_with_headers)
