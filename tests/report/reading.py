"""Reading a page without a browser."""

import base64
import html
import re
from xml.etree import ElementTree

from protox_ray.report.page import render
from protox_ray.storage import Location


def drawn(folder):
    return render(Location.of(folder))


def words(page):
    """What a reader sees, with every kind of space as one."""
    shown = re.sub(r"<(script|style)\b.*?</\1>", "", page, flags=re.DOTALL)
    shown = re.sub(r"</a>(?=:)|<wbr>", "", shown)
    return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", shown)).split())


def plots(page):
    """The texts in each plot, by its title."""
    found = re.findall(r'src="data:image/svg\+xml;base64,([^"]*)" alt="([^."]*)', page)
    return {
        title: [
            element.text
            for element in ElementTree.fromstring(base64.b64decode(picture)).iter()
            if element.tag.endswith("}text")
        ]
        for picture, title in found
    }
