"""What a supervisor or a monitor asks."""

from fastapi import APIRouter

router = APIRouter(tags=["service"])


@router.get("/healthz")
def healthz() -> dict[str, str]:
    return {"status": "ok"}
