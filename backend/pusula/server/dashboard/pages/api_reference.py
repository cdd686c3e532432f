"""The API reference, written from the OpenAPI document with no script."""

from typing import Any

from fastapi import APIRouter, Response

from pusula.server.dashboard.rendering import View

router = APIRouter()

_Schema = dict[str, Any]


@router.get("/docs")
def api_reference(view: View) -> Response:
    document = view.request.app.openapi()
    groups: dict[str, list[_Schema]] = {}
    for path, operations in document["paths"].items():
        for method, operation in operations.items():
            groups.setdefault(operation.get("tags", ["service"])[0], []).append(
                operation | {"path": path, "method": method}
            )
    return view.show("api_reference.html", groups=groups, shapes=document["components"]["schemas"])
