// Links within the page. They also work in a notebook, where the page is a sandboxed frame.

/** Goes to the element `id`. A diagram that hears of the `seek` first unfolds the leaf of that id. */
function arriveAt(id) {
  dispatchEvent(new CustomEvent("seek", { detail: id }));
  const target = document.getElementById(id);
  if (!target) return;
  if (!target.hasAttribute("tabindex")) target.tabIndex = -1;
  target.focus({ preventScroll: true });
  target.scrollIntoView({ block: target.closest(".diagram") ? "center" : "start" });
}

for (const link of document.querySelectorAll("a[href^='#']")) {
  link.addEventListener("click", (event) => {
    const hash = link.getAttribute("href");
    event.preventDefault(); // in a frame, it would load the notebook's own address
    if (location.protocol !== "about:" && location.hash !== hash) history.pushState(null, "", hash);
    arriveAt(hash.slice(1));
  });
}

addEventListener("hashchange", () => location.hash && arriveAt(location.hash.slice(1)));
addEventListener("load", () => location.hash && arriveAt(location.hash.slice(1)));
