// Links within the page. They also work in a notebook, where the page is a sandboxed frame.

const links = [...document.querySelectorAll("a[href^='#']")];

/** Goes to the element `id`. A diagram that hears of the `seek` first unfolds the leaf of that id. */
function arriveAt(id) {
  dispatchEvent(new CustomEvent("seek", { detail: id }));
  const target = document.getElementById(id);
  if (!target) return;
  if (!target.hasAttribute("tabindex")) target.tabIndex = -1;
  target.focus({ preventScroll: true });
  target.scrollIntoView({ block: target.closest(".diagram") ? "center" : "start" });
}

/** Puts a link back where it was in the window. What it led to may have moved it in the page. */
function returnTo({ index, top }) {
  links[index].focus({ preventScroll: true });
  scrollBy(0, links[index].getBoundingClientRect().top - top);
}

/** To the link by which this entry of the history was left, or else to what its address names. */
function resume() {
  if (links[history.state?.index]) returnTo(history.state);
  else if (location.hash) arriveAt(location.hash.slice(1));
}

links.forEach((link, index) => {
  link.addEventListener("click", (event) => {
    const hash = link.getAttribute("href");
    event.preventDefault(); // in a frame, it would load the notebook's own address
    if (location.protocol !== "about:") {
      history.replaceState({ index, top: link.getBoundingClientRect().top }, "");
      history.pushState(null, "", hash);
    }
    arriveAt(hash.slice(1));
  });
});

addEventListener("popstate", () => requestAnimationFrame(resume)); // after the browser's own scroll
addEventListener("load", resume);
