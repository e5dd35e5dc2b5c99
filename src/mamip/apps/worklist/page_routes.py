"""The addresses of the worklist's scans and of its comparisons."""

from collections.abc import Callable

from starlette.requests import Request
from starlette.responses import HTMLResponse, Response
from starlette.routing import BaseRoute, Route

from mamip.apps.worklist.live import LivePages
from mamip.apps.worklist.worklist import Worklist


def page_routes(worklist: Worklist) -> list[BaseRoute]:
    pages = LivePages()
    routes: list[BaseRoute] = [
        Route("/{name}/report.html", _html(worklist.scan_page)),
        Route("/{name}/report.pdf", _pdf(worklist.scan_pdf)),
        pages.route("/{name}/live", worklist.connect_to_scan),
    ]
    for path in ("", "/{later}/follow-up/{earlier}"):
        routes += [
            Route(f"{path}/report.html", _html(worklist.comparison_page)),
            Route(f"{path}/report.pdf", _pdf(worklist.comparison_pdf)),
            pages.route(f"{path}/live", worklist.connect_to_comparison),
        ]
    return routes


def _html(make: Callable[..., str]) -> Callable[[Request], Response]:
    return lambda request: HTMLResponse(make(**request.path_params).encode(errors="backslashreplace"))


def _pdf(make: Callable[..., bytes]) -> Callable[[Request], Response]:
    return lambda request: Response(make(**request.path_params), media_type="application/pdf")
