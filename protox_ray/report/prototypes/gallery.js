// The gallery's controls.

// A clip has up to four frames, and rests on the newest for the ticks that are left.
const TICKS_IN_A_CLIP = 6;
const TICK_MS = 240;

const gallery = document.querySelector("#gallery");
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
