"""The pages."""

from typing import Annotated

from fastapi import APIRouter, Query, Request
from fastapi.responses import HTMLResponse, RedirectResponse, Response

from ..schemas.styles import STATE_COLOURS
from ..tasks.assess.grading import SEVERITIES
from ..tasks.store import queries, run_queries
from .dependencies import Filtered, Key, Reader, Site, page

router = APIRouter()
_PER_PAGE = 48
Number = Annotated[int, Query(ge=1, lt=10**7)]
OptionalKey = Annotated[int | None, Query(ge=0, lt=2**31)]


def _classes(request: Request) -> list[str]:
    return list(request.app.state.rules.profile.classes)


@router.get("/")
def map_page(request: Request, reader: Reader, settings: Site) -> HTMLResponse:
    overview = queries.overview(reader)
    config = {
        "bounds": overview["bounds"],
        "colours": STATE_COLOURS,
        "baseMap": settings.base_map_url,
    }
    choices = {"classes": _classes(request), "severities": SEVERITIES}
    return page(request, "map.html", overview=overview, config=config, **choices)


@router.get("/worklist")
def worklist(
    request: Request, reader: Reader, filters: Filtered, q: str = "", count: Number = 50
) -> HTMLResponse:
    rows = queries.worklist(reader, filters, q, min(count, 2000) + 1)
    return page(request, "worklist.html", rows=rows[:count], more=len(rows) > count)


@router.get("/assets/{key}")
def asset_page(request: Request, reader: Reader, key: Key, number: Number = 1) -> HTMLResponse:
    defects = queries.defects_of(reader, key, (number - 1) * _PER_PAGE, _PER_PAGE)
    about = {"asset": queries.asset(reader, key), "defects": defects}
    return page(request, "asset.html", number=number, per_page=_PER_PAGE, **about)


@router.get("/assets/{key}/card")
def asset_card(request: Request, reader: Reader, key: Key) -> HTMLResponse:
    return page(request, "asset_card.html", asset=queries.asset(reader, key))


@router.get("/assets/{key}/images")
def images_page(request: Request, reader: Reader, key: Key, number: Number = 1) -> HTMLResponse:
    images = queries.images_of(reader, key, (number - 1) * _PER_PAGE, _PER_PAGE)
    about = {"asset": queries.asset(reader, key), "images": images}
    return page(request, "images.html", number=number, per_page=_PER_PAGE, **about)


@router.get("/images/{key}")
def image_page(request: Request, reader: Reader, key: Key) -> HTMLResponse:
    return page(request, "image.html", image=queries.image(reader, key), classes=_classes(request))


@router.get("/defects/{key}")
def defect_page(
    request: Request, reader: Reader, key: Key, queue: OptionalKey = None, then: OptionalKey = None
) -> HTMLResponse:
    """`queue` is the asset whose queue is being worked, or 0 for all. `then` is its next defect."""
    defect, after = queries.defect(reader, key), None
    if queue is not None:
        following = [{"id": then}] if then else queries.queue(reader, 1, queue, key)
        after = (
            f"/defects/{following[0]['id']}?queue={queue}"
            if following
            else f"/review?asset={queue}"
        )
    choices = {"classes": _classes(request), "severities": SEVERITIES}
    return page(request, "defect.html", defect=defect, after=after, **choices)


@router.get("/defects/{key}/card")
def defect_card(request: Request, reader: Reader, key: Key) -> HTMLResponse:
    return page(request, "defect_card.html", defect=queries.defect(reader, key))


@router.get("/review")
def review_page(
    request: Request, reader: Reader, asset: OptionalKey = 0, start: bool = False
) -> Response:
    waiting = queries.queue(reader, _PER_PAGE, asset)
    if start and waiting:
        return RedirectResponse(f"/defects/{waiting[0]['id']}?queue={asset}", 303)
    return page(request, "review.html", defects=waiting, asset=asset)


@router.get("/runs")
def runs_page(request: Request, reader: Reader) -> HTMLResponse:
    runs, failures = run_queries.recent_runs(reader, 20), run_queries.failures(reader)
    return page(
        request,
        "runs.html",
        runs=runs,
        failures=failures,
        unassigned=run_queries.unassigned(reader),
    )
