// The controls and timeline that every replay shares.

const STEPS_PER_SECOND = 12;

// A finger that has gone this many pixels sideways is dragging, and not scrolling.
const DRAG_PIXELS = 10;

const KEY_STEPS = { ArrowLeft: -1, ArrowRight: 1 };

/** Fills in a replay's table of actions, and returns it in words. */
function showActions(replay, step, table) {
  const shown = replay.querySelector(".actions-taken");
  write(shown, ".agent-action", ...table.agent[step]);
  write(shown, ".model-action", ...table.model[step]);
  write(shown, ".gap", ...(table.gaps?.[step] ?? []));
  [...shown.tBodies[0].rows].forEach((row, part) => {
    row.classList.toggle("apart", table.apart[step].includes(part));
  });
  return `Model: ${table.model[step].join(", ")}. Agent: ${table.agent[step].join(", ")}.`;
}

/** Calls `onPoint(event)` for a press or a drag along `timeline`, but not for a scroll across it. */
function followPointer(timeline, onPoint) {
  let start, dragging;
  timeline.addEventListener("pointerdown", (event) => {
    [start, dragging] = [event, event.pointerType === "mouse" && event.button === 0];
    if (dragging) onPoint(event);
  });
  timeline.addEventListener("pointermove", (event) => {
    if (!start || event.buttons !== 1) return;
    const [across, down] = ["clientX", "clientY"].map((axis) => Math.abs(event[axis] - start[axis]));
    dragging ||= across > Math.max(down, DRAG_PIXELS);
    if (dragging) onPoint(event);
  });
  // A scroll ends in `pointercancel` instead.
  timeline.addEventListener("pointerup", (event) => start && event.button === 0 && onPoint(event));
  for (const end of ["pointerup", "pointercancel"]) addEventListener(end, () => (start = null));
}

/**
 * Wires up `replay`. `show(step, data)` draws a step, and returns words for a screen reader.
 * Returns the replay's `data`, and the means to read its `step` and to `seek` another.
 */
function startPlayer(replay, show) {
  const data = JSON.parse(replay.querySelector(":scope > script").textContent);
  const slider = replay.querySelector("input[type=range]");
  const timeline = replay.querySelector(".timeline");
  const play = replay.querySelector(".play");
  const last = data.steps - 1;
  let timer = null;

  function go(wanted) {
    slider.value = wanted; // which keeps it in range
    const step = slider.valueAsNumber;
    const differs = data.disagreements.includes(step);
    write(replay, ".agreement", differs ? "✕ They disagree" : "✓ They agree");
    replay.querySelector(".agreement")?.classList.toggle("differs", differs);
    timeline.querySelector(".cursor").style.left = `${(100 * (step + 0.5)) / data.steps}%`;
    write(replay, ".position", `Step ${step} of ${last}`);
    slider.setAttribute("aria-valuetext", `Step ${step}. ${show(step, data)}`);
  }

  function pause() {
    clearInterval(timer);
    timer = null;
    play.textContent = "Play";
  }

  function toggle() {
    if (timer !== null) return pause();
    if (slider.valueAsNumber === last) go(0);
    play.textContent = "Pause";
    timer = setInterval(() => {
      go(slider.valueAsNumber + 1);
      if (slider.valueAsNumber === last) pause();
    }, 1000 / STEPS_PER_SECOND);
  }

  function seek(step) {
    pause();
    go(step);
  }

  /** Seeks a step that the reader asked to see, and brings what it shows out from under the controls. */
  function jump(step) {
    const now = replay.querySelector(".now");
    seek(step);
    now.style.scrollMarginBottom = `${slider.parentElement.offsetHeight}px`;
    now.scrollIntoView({ block: "nearest" });
  }

  play.addEventListener("click", toggle);
  slider.addEventListener("input", () => seek(slider.valueAsNumber));
  slider.addEventListener("keydown", (event) => {
    if (event.key !== " ") return;
    event.preventDefault();
    toggle();
  });
  replay.querySelector(".controls").addEventListener("keydown", (event) => {
    if (!(event.key in KEY_STEPS) || event.altKey || event.metaKey) return;
    event.preventDefault();
    seek(slider.valueAsNumber + KEY_STEPS[event.key]);
  });
  // A press on the timeline gives the keys to the slider, and not to the page.
  timeline.addEventListener("mousedown", (event) => {
    event.preventDefault();
    slider.focus({ preventScroll: true });
  });
  followPointer(timeline, ({ clientX }) => {
    const { left, width } = timeline.getBoundingClientRect();
    seek(Math.floor((data.steps * (clientX - left)) / width));
  });
  for (const button of replay.querySelectorAll("[data-by]")) {
    button.addEventListener("click", () => seek(slider.valueAsNumber + Number(button.dataset.by)));
  }
  for (const button of replay.querySelectorAll("[data-next]")) {
    const marks = data[button.dataset.next];
    button.addEventListener("click", () =>
      jump(marks.find((step) => step > slider.valueAsNumber) ?? marks[0]),
    );
  }
  go(0);
  return { data, seek, step: () => slider.valueAsNumber };
}
