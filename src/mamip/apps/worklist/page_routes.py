"""The addresses of the worklist's scans and of its comparisons."""

import re
from collections.abc import Callable
from urllib.parse import quote

from starlette.requests import Request
from starlette.responses import HTMLResponse, Response
from starlette.routing import BaseRoute, Route

from mamip.apps.worklist.identity import identity_of
from mamip.apps.worklist.live import LivePages
from mamip.apps.worklist.worklist import Worklist


def page_routes(worklist: Worklist) -> list[BaseRoute]:
    pages = LivePages()
    routes: list[BaseRoute] = [
        Route("/{name}/report.html", _html(worklist.scan_page)),
        Route("/{name}/report.pdf", _pdf(worklist, worklist.scan_pdf)),
        pages.route("/{name}/live", worklist.connect_to_scan),
    ]
    for path in ("", "/{later}/follow-up/{earlier}"):
        routes += [
            Route(f"{path}/report.html", _html(worklist.comparison_page)),
            Route(f"{path}/report.pdf", _pdf(worklist, worklist.comparison_pdf)),
            pages.route(f"{path}/live", worklist.connect_to_comparison),
        ]
    return routes


def _html(make: Callable[..., str]) -> Callable[[Request], Response]:
    return lambda request: HTMLResponse(make(**request.path_params).encode(errors="backslashreplace"))


def _pdf(worklist: Worklist, make: Callable[..., bytes]) -> Callable[[Request], Response]:
    """A PDF that is saved from the browser is named by its patient and date, so that two are not mixed up."""

    def respond(request: Request) -> Response:
        content, names = make(**request.path_params), request.path_params
        row = worklist.listing.rows_at_hand(identity_of(request)).rows.get(names.get("name") or names.get("later", ""))
        parts = (row.patient_name, row.patient_id, row.date) if row else ()
        words = " ".join((*parts, "report" if "name" in names else "comparison"))
        file_name = quote(" ".join(re.findall(r"[\w-]+", words)))
        headers = {"Content-Disposition": f"inline; filename*=UTF-8''{file_name}.pdf"}
        return Response(content, media_type="application/pdf", headers=headers)

    return respond
