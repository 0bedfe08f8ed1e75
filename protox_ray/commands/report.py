"""`protox report`, and keeping a folder's page in step with its results."""

from protox_ray.report.results import PAGE_FILE, page_stamp
from protox_ray.runs.workspace import Place
from protox_ray.storage import Location


def draw_report(folder: Place) -> str:
    """Draw `report.html` again from a run's stored data, and give its path."""
    return str(_draw(Location.of(folder)))


def ensure_report(folder: Location) -> None:
    """Draw the page, unless the one there was drawn from these results and is whole."""
    page = folder / PAGE_FILE
    if not (page.exists() and page.read().endswith(page_stamp(folder).encode())):
        _draw(folder)


def _draw(folder: Location) -> Location:
    from protox_ray.report.page import render

    (folder / PAGE_FILE).write(render(folder).encode())
    return folder / PAGE_FILE
