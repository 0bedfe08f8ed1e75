"""`protox report`, and keeping a folder's page in step with its results."""

from protox_ray.report.results import PAGE_FILE, page_stamp
from protox_ray.runs.workspace import Place
from protox_ray.storage import Location


def draw_report(folder: Place) -> str:
    """Draw `report.html` again from a run's stored data, and give its path."""
    from protox_ray.report.page import render

    place = Location.of(folder)
    (place / PAGE_FILE).write(render(place).encode())
    return str(place / PAGE_FILE)


def ensure_report(folder: Location) -> None:
    """Draw the page, unless the one there was drawn from these results and is whole."""
    page = folder / PAGE_FILE
    if not (page.exists() and page.read().endswith(page_stamp(folder).encode())):
        draw_report(str(folder))
