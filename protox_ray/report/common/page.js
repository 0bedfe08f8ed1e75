// The page's small controls. They also work in a notebook, where the page is a sandboxed frame.

const COPIED_MS = 2000;

// A frame isn't allowed `navigator.clipboard`.
for (const button of document.querySelectorAll(".copy")) {
  let timer;
  button.addEventListener("click", () => {
    getSelection().selectAllChildren(button.closest(".code").querySelector("pre"));
    button.textContent = document.execCommand("copy") ? "Copied" : "Selected";
    clearTimeout(timer);
    timer = setTimeout(() => (button.textContent = "Copy"), COPIED_MS);
  });
}

// A clip has four frames, and rests on the newest for the ticks that are left.
const TICKS_IN_A_CLIP = 6;
const TICK_MS = 240;

const gallery = document.querySelector("#gallery");
if (gallery) {
  const playing = gallery.querySelector("#playing");
  playing.checked = !matchMedia("(prefers-reduced-motion)").matches;
  let tick = 0;
  setInterval(() => {
    gallery.dataset.frame = playing.checked ? tick++ % TICKS_IN_A_CLIP : "newest";
  }, TICK_MS);
  const before = gallery.querySelector("#before-isometry");
  const showOverlays = () => gallery.querySelectorAll(".overlay").forEach((o) => reveal(o, !before.checked));
  before.addEventListener("change", showOverlays);
  addEventListener("pageshow", showOverlays); // a browser may tick the box again on going back
}
