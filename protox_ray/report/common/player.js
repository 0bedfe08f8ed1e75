// The controls and timeline that every replay shares.

const STEPS_PER_SECOND = 12;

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

/** Wires up `replay`. `show(step, data)` draws a step, and returns words for a screen reader. */
function startPlayer(replay, show) {
  const data = JSON.parse(replay.querySelector(":scope > script").textContent);
  const slider = replay.querySelector("input[type=range]");
  const timeline = replay.querySelector(".timeline");
  const play = replay.querySelector(".play");
  const agreement = replay.querySelector(".agreement");
  const last = data.steps - 1;
  let timer = null;

  function go(wanted) {
    slider.value = wanted; // which keeps it in range
    const step = slider.valueAsNumber;
    const differs = data.disagreements.includes(step);
    agreement.textContent = differs ? "✕ They disagree" : "✓ They agree";
    agreement.classList.toggle("differs", differs);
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

  function drag(event) {
    if (event.buttons !== 1) return;
    const { left, width } = timeline.getBoundingClientRect();
    seek(Math.floor((data.steps * (event.clientX - left)) / width));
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
  timeline.addEventListener("pointerdown", drag);
  timeline.addEventListener("pointermove", drag);
  for (const button of replay.querySelectorAll("[data-by]")) {
    button.addEventListener("click", () => seek(slider.valueAsNumber + Number(button.dataset.by)));
  }
  for (const button of replay.querySelectorAll("[data-next]")) {
    const marks = data[button.dataset.next];
    button.addEventListener("click", () =>
      seek(marks.find((step) => step > slider.valueAsNumber) ?? marks[0]),
    );
  }
  go(0);
}
