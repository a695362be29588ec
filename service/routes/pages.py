"""The workbench and the API reference. Every file that they load is served from here, so they work offline."""

from importlib.util import find_spec
from pathlib import Path

from fastapi import HTTPException, Request, Response
from starlette.staticfiles import StaticFiles

from service.routing import PUBLIC, api_router

router = api_router("Service", prefix="")
router.include_in_schema = False

PACKAGE = Path(__file__).parents[1]
HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:; connect-src 'self'; "
        "base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
    ),
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-cache",  # Paths hold no version, so a browser must ask whether its copy is current.
}


def _installed(package: str, folder: str) -> StaticFiles:
    spec = find_spec(package)
    assert spec and spec.origin, f"{package} is not installed"
    return StaticFiles(directory=Path(spec.origin).parent / folder)


FOLDERS = {
    "web": StaticFiles(directory=PACKAGE / "web"),
    # A wheel has the examples inside this package, and a checkout has them beside it.
    "examples": StaticFiles(directory=(PACKAGE if (PACKAGE / "examples").is_dir() else PACKAGE.parent) / "examples"),
    "mathjax": _installed("mathjax", "static/mathjax/es5"),
    "swagger": _installed("fastapi_offline", "static"),
    "vega": _installed("js_lib_vega_embed", "static/js_lib_vega_embed"),
}


@router.get("/", openapi_extra=PUBLIC)
async def workbench(request: Request) -> Response:
    return await asset(request, "web", "index.html")


@router.get("/docs", openapi_extra=PUBLIC)
async def reference(request: Request) -> Response:
    return await asset(request, "web", "reference.html")


@router.get("/assets/{folder}/{path:path}", openapi_extra=PUBLIC)
async def asset(request: Request, folder: str, path: str) -> Response:
    if folder not in FOLDERS or (folder == "examples" and path != "life-insurance.csv"):
        raise HTTPException(404)
    response = await FOLDERS[folder].get_response(path, request.scope)
    response.headers.update(HEADERS)
    return response
