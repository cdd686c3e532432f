"""Routes that outside SDKs use. They carry their whole paths, since the SDKs fix those."""

from fastapi import APIRouter

router = APIRouter()
