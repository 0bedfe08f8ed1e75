"""Reading and working a page in a browser."""

import json
import re

# The pairs of texts that are drawn over each other, in the SVG elements that `selector` finds.
_COLLISIONS = """(selector) => [...document.querySelectorAll(selector)].flatMap((svg) => {
    const upright = (text) => Math.abs(text.getCTM().a * text.getCTM().b) < 1e-6;
    const shown = (text) => getComputedStyle(text).visibility == "visible";
    const texts = [...svg.querySelectorAll("text")].filter(shown).filter(upright);
    const boxes = texts.map((text) => text.getBoundingClientRect());
    const shared = (a, b, from, to) => Math.min(a[to], b[to]) - Math.max(a[from], b[from]);
    // A box has room above and below its letters.
    const overlap = (a, b) => shared(a, b, "left", "right") > 1
        && shared(a, b, "top", "bottom") > 0.3 * Math.min(a.height, b.height);
    return texts.flatMap((one, i) => texts.slice(0, i).filter((_, j) => overlap(boxes[i], boxes[j]))
        .map((other) => [one.textContent, other.textContent]));
})"""

# The tables that reach past what holds them.
_CUT_OFF = """() => [...document.querySelectorAll("table")].filter((table) => {
    const holder = table.parentElement.getBoundingClientRect();
    return table.checkVisibility() && table.getBoundingClientRect().right > holder.right + 1;
}).map((table) => table.textContent.slice(0, 80))"""

# The words of prose and tables that lie on two lines.
_BROKEN_WORDS = """() => {
    const texts = document.createTreeWalker(document.body, NodeFilter.SHOW_TEXT);
    const [range, broken] = [document.createRange(), []];
    for (let text; (text = texts.nextNode()); ) {
        if (text.parentElement.closest("script, svg, pre, .unseen, #settings")) continue;
        for (const { 0: word, index } of text.data.matchAll(/[a-z]{2,}/gi)) {
            range.setStart(text, index);
            range.setEnd(text, index + word.length);
            if (new Set([...range.getClientRects()].map((r) => r.top)).size > 1) broken.push(word);
        }
    }
    return broken;
}"""


def visit(tab, folder, anchor=""):
    tab.goto((folder / "report.html").as_uri() + anchor)


def resize(tab, width, height=700):
    """Returns once the page has had its say."""
    tab.set_viewport_size({"width": width, "height": height})
    tab.evaluate("new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(done)))")


def scrolls_sideways(tab):
    return tab.locator("html").evaluate("page => page.scrollWidth > page.clientWidth")


def cut_off_tables(tab):
    return tab.evaluate(_CUT_OFF)


def broken_words(tab):
    return tab.evaluate(_BROKEN_WORDS)


def scrub(replay, reading):
    """The value of the JavaScript `reading` at every step.

    It has `all(selector)` and `text(selector)` at hand, and `boxes(selector)` for a diagram's.
    """
    return replay.evaluate(f"""replay => {{
        const slider = replay.querySelector("input[type=range]");
        const all = (selector, root = replay) => [...root.querySelectorAll(selector)];
        const text = (selector, root) => all(selector, root).map((element) => element.textContent);
        const boxes = (selector) => all(selector).map((box) => text(".line", box).join(" "));
        return Array.from({{ length: Number(slider.max) + 1 }}, (_, step) => {{
            slider.value = step;
            slider.dispatchEvent(new Event("input"));
            return {reading};
        }});
    }}""")


def is_in_view(locator):
    """Whether all of it is in the window, with nothing over its top or its bottom."""
    return locator.evaluate("""(element) => {
        const { left, right, top, bottom } = element.getBoundingClientRect();
        const at = (y) => document.elementFromPoint((left + right) / 2, y);
        return left >= 0 && right <= innerWidth
            && [top + 3, bottom - 3].every((y) => element.contains(at(y)));
    }""")


def collisions(tab, selector):
    return tab.evaluate(_COLLISIONS, selector)


def save(tab, name, kind, frame=None):
    with tab.expect_download() as started:
        (frame or tab).get_by_label(f"Save {name} as {kind}", exact=True).click()
    assert re.fullmatch(rf"[\w-]+\.{kind.lower()}", started.value.suggested_filename)
    return started.value.path()


def stored(folder):
    return json.loads((folder / "report/tree.json").read_text())


def stored_replay(folder):
    return stored(folder)["replay"]


def numbers(texts):
    return [float(text.replace("−", "-").replace(",", "")) for text in texts]
