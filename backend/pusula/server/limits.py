"""Bodies are counted, and un-gzipped, as they arrive, so one that is too large is never held."""

import zlib

from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp, Message, Receive, Scope, Send

BODY_MB = 32
_UPLOADS = ("/api/v1/uploads/", "/data/upload")
_PIECE = 1 << 20


class BodyLimits:
    def __init__(self, app: ASGIApp, upload_mb: int) -> None:
        self._app, self._upload_mb = app, upload_mb

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "http":
            limit = self._upload_mb if scope["path"].startswith(_UPLOADS) else BODY_MB
            receive = _Body(receive, Headers(scope=scope), limit)
        await self._app(scope, receive, send)


class _Body:
    """It refuses by HTTPException, the one kind that FastAPI lets through while it reads a body."""

    def __init__(self, receive: Receive, headers: Headers, limit_mb: int) -> None:
        self._receive, self._limit_mb = receive, limit_mb
        self._encoding = headers.get("content-encoding", "identity").strip().lower()
        length = headers.get("content-length", "")
        self._declared = int(length) if length.isdecimal() else 0
        self._inflater = zlib.decompressobj(wbits=31)
        self._pending, self._more = b"", True
        self._received = self._passed = 0

    async def __call__(self) -> Message:
        if self._encoding not in ("identity", "", "gzip", "x-gzip"):
            raise HTTPException(415, "Send the body as it is, or with Content-Encoding: gzip.")
        self._check(self._declared)
        if not self._pending:
            message = await self._receive()
            if message["type"] != "http.request":
                return message
            self._pending, self._more = message.get("body", b""), message.get("more_body", False)
            self._received += len(self._pending)
        if self._encoding.endswith("gzip"):
            piece = self._inflate()
        else:
            piece, self._pending = self._pending, b""
        self._passed += len(piece)
        self._check(max(self._received, self._passed))
        return {"type": "http.request", "body": piece, "more_body": self._more or bool(self._pending)}

    def _inflate(self) -> bytes:
        if self._inflater.eof and self._pending:
            self._inflater = zlib.decompressobj(wbits=31)
        try:
            piece = self._inflater.decompress(self._pending, _PIECE)
        except zlib.error:
            raise HTTPException(400, "The body is not valid gzip.") from None
        self._pending = self._inflater.unused_data if self._inflater.eof else self._inflater.unconsumed_tail
        if not (self._more or self._pending or self._inflater.eof):
            raise HTTPException(400, "The gzip body is cut short.")
        return piece

    def _check(self, size: int) -> None:
        if size > self._limit_mb << 20:
            raise HTTPException(
                413, f"The body is over {self._limit_mb:,} MiB, once decompressed. Send less at a time."
            )
