"""Vega and Vega-Lite for the browser. vl-convert holds them, so no script is kept here or fetched from outside."""

import gzip
import subprocess
import sys
from importlib.metadata import version

from fastapi import APIRouter, Request, Response
from filelock import FileLock

from pusula.server.dependencies import Home

router = APIRouter()

_NAME = f"vega-{version('vl-convert-python')}.js"
ADDRESS = f"/scripts/{_NAME}"
_BUNDLE = "import sys, vl_convert; sys.stdout.buffer.write(vl_convert.javascript_bundle().encode())"


@router.get(ADDRESS)
def bundle(request: Request, home: Home) -> Response:
    path = home.home / f"{_NAME}.gz"
    with FileLock(f"{path}.lock"):
        if not path.exists():
            # Bundling takes seconds and would hold up every other thread, so it has a process of its own.
            script = subprocess.run([sys.executable, "-P", "-c", _BUNDLE], capture_output=True, check=True).stdout
            draft = path.with_suffix(".part")
            draft.write_bytes(gzip.compress(script))
            draft.replace(path)
    headers = {"Cache-Control": "max-age=31536000, immutable", "Vary": "Accept-Encoding"}
    if "gzip" in request.headers.get("accept-encoding", ""):
        return Response(path.read_bytes(), media_type="text/javascript", headers=headers | {"Content-Encoding": "gzip"})
    return Response(gzip.decompress(path.read_bytes()), media_type="text/javascript", headers=headers)
