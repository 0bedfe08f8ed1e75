// A tree as boxes. It is drawn from the top down if all of it fits its frame, and otherwise as an
// indented list, whose branches fold. All its looks are attributes, so that a saved copy keeps them.

const MONO = "Menlo, Consolas, 'DejaVu Sans Mono', monospace";
const TYPE = 12;
const LINE = 16;
const PADDING = 7;
const MARGIN = 6;
// From the top down: rules are wrapped at the first of these widths at which the tree fits.
const WRAPS = [270, 190, 135];
const MOST_LEAVES_ACROSS = 16;
const [GAP, DROP] = [12, 40];
const [SMALLEST, LARGEST] = [0.92, 1.25];
// As a list:
const [INDENT, ANSWER, ROW_GAP] = [20, 28, 6];

const ruler = document.createElement("canvas").getContext("2d");
const colour = (name) => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`);

function widthOf(text, font = `bold ${TYPE}px ${MONO}`) {
  if (ruler.font !== font) ruler.font = font;
  return ruler.measureText(text).width;
}

const noteWidth = (note) => widthOf(note, "11px Helvetica, Arial, sans-serif");

/** Terms on lines of at most `width`. Only one that is longer than a line is broken. */
function wrap(terms, width) {
  const lines = [];
  for (const term of terms) {
    if (lines.length && widthOf(`${lines.at(-1)} ${term}`) <= width) {
      lines.push(`${lines.pop()} ${term}`);
    } else if (widthOf(term) <= width) {
      lines.push(term);
    } else {
      const words = term.split(/(?<=\S\S) (?![-\d.e]+,?$)/); // not after a sign, nor before a value
      lines.push(...(words.length > 1 ? wrap(words, width) : broken(term, width)));
    }
  }
  return lines;
}

function broken(word, width) {
  const lines = [""];
  for (const letter of word) {
    lines.push(lines.at(-1) && widthOf(lines.at(-1) + letter) > width ? letter : lines.pop() + letter);
  }
  return lines;
}

const leavesUnder = (node) => node.children?.flatMap(leavesUnder) ?? [node];
const wayTo = (node) => (node ? [...wayTo(node.parent), node] : []);
const flattened = (box) => [box, ...box.children.flatMap(flattened)];

/** The boxes of a branch, not yet placed. Each is a rule, a leaf or a fold. */
function boxOf(node, isOpen) {
  const box = { node, kind: "rule", terms: node.terms, note: node.percent, children: [] };
  if (!node.children) return { ...box, kind: "leaf", note: `leaf ${node.number} · ${node.percent}` };
  if (isOpen(node)) return { ...box, children: node.children.map((child) => boxOf(child, isOpen)) };
  const inside = leavesUnder(node);
  return { ...box, kind: "folded", terms: [`+ leaves ${inside[0].number} to ${inside.at(-1).number}`] };
}

/** Wraps a box's text within `room`, with its note after the last line or else under it. */
function fill(box, room, noteBeside) {
  const lines = wrap(box.terms, room);
  const withNote = widthOf(lines.at(-1)) + PADDING * 2 + noteWidth(box.note);
  const beside = noteBeside && withNote <= room;
  const widths = [...lines.map((line) => widthOf(line)), beside ? withNote : noteWidth(box.note)];
  box.lines = lines;
  box.noteLine = lines.length - Number(beside);
  box.width = Math.ceil(Math.max(...widths)) + 2 * PADDING;
  box.height = LINE * (box.noteLine + 1) + (noteBeside ? PADDING + 1 : 2 * PADDING);
}

/** How far left and right a branch reaches at each level, with its two halves pushed close. */
function reach(box) {
  const levels = [[-box.width / 2, box.width / 2]];
  if (!box.children.length) return levels;
  const [left, right] = box.children.map(reach);
  const overlaps = left.slice(0, right.length).map(([, end], level) => end - right[level][0]);
  box.spread = (Math.max(...overlaps) + GAP) / 2;
  for (let level = 0; level < Math.max(left.length, right.length); level++) {
    const ends = [
      ...(left[level] ?? []).map((end) => end - box.spread),
      ...(right[level] ?? []).map((end) => end + box.spread),
    ];
    levels.push([Math.min(...ends), Math.max(...ends)]);
  }
  return levels;
}

/** A layout places each box, and gives all but the root an `edge` and a place for its `answer`. */
function topDown(root, wrapAt) {
  const boxes = flattened(root);
  for (const box of boxes) {
    fill(box, Math.max(wrapAt, ...box.terms.map((term) => Math.min(widthOf(term), WRAPS[0]))), false);
  }
  const ends = reach(root).flat();
  root.x = MARGIN - Math.min(...ends) - root.width / 2;
  let top = MARGIN;
  for (let level = [root]; level.length; level = level.flatMap((box) => box.children)) {
    const floor = top + Math.max(...level.map((box) => box.height));
    for (const box of level) {
      box.y = top;
      box.children.forEach((child, no) => {
        const side = no ? 1 : -1;
        const from = box.x + box.width / 2 + (side * box.width) / 8;
        const [to, y] = [box.x + box.width / 2 + side * box.spread, floor + DROP];
        child.x = to - child.width / 2;
        child.edge = `M${from} ${top + box.height}V${floor}C${from} ${y - 14} ${to} ${y - 30} ${to} ${y}`;
        child.thickness = 1.2 + 9 * child.node.share;
        child.answer = { x: to + 10 * side, y: y - 6, "text-anchor": no ? "start" : "end" };
      });
    }
    top = floor + DROP;
  }
  const width = Math.ceil(Math.max(...ends) - Math.min(...ends)) + 2 * MARGIN;
  return { boxes, width, height: top - DROP + MARGIN, centred: true };
}

function asList(root, width, depth) {
  const indent = Math.min(INDENT, (0.25 * width) / depth);
  const boxes = flattened(root);
  let top = MARGIN;
  for (const box of boxes) {
    const level = wayTo(box.node).length - 1;
    box.x = MARGIN + (level && level * indent + ANSWER);
    box.y = top;
    fill(box, width - box.x - 2 * PADDING - MARGIN, true);
    top += box.height + ROW_GAP;
    box.stem = level ? [box.x - ANSWER + 4, box.y + LINE + 3] : [MARGIN + 4, box.y + box.height];
  }
  for (const { stem, children } of boxes) {
    for (const child of children) {
      child.edge = `M${stem.join(" ")}V${child.y + 12}H${child.x - ANSWER + 1}`;
      child.thickness = 1.5;
      child.answer = { x: child.x - ANSWER + 4, y: child.y + LINE };
    }
  }
  return { boxes, width, height: top - ROW_GAP + MARGIN, centred: false };
}

class Diagram {
  /** `figure` holds the nodes as JSON. `onLeaf(leaf)` hears of a leaf that the reader picks. */
  constructor(figure, onLeaf) {
    this.figure = figure;
    this.frame = figure.querySelector(".scrolling");
    this.svg = figure.querySelector(".diagram");
    this.onLeaf = onLeaf;
    this.nodes = JSON.parse(figure.querySelector("script").textContent);
    for (const node of this.nodes) {
      node.children = node.children?.map((index) => Object.assign(this.nodes[index], { parent: node }));
    }
    this.leaves = leavesUnder(this.nodes[0]);
    this.depth = this.leaves.reduce((most, leaf) => Math.max(most, wayTo(leaf).length - 1), 1);
    this.opened = new Set();
    this.lit = [];
    for (const button of figure.querySelectorAll("[data-open]")) {
      button.addEventListener("click", () => {
        this.opened = new Set(button.dataset.open === "all" ? this.nodes : []);
        this.frame.style.minHeight = "";
        this.draw();
      });
    }
  }

  /** The whole tree from the top down, if that fits `width`. */
  across(width) {
    if (this.leaves.length > MOST_LEAVES_ACROSS) return undefined;
    const layouts = WRAPS.map((wrapAt) => topDown(boxOf(this.nodes[0], () => true), wrapAt));
    return layouts.find((layout) => layout.width * SMALLEST <= width);
  }

  /** Chooses the layout for the frame as it is now. A tree that fits has no folds. */
  fit() {
    this.width = Math.max(this.frame.offsetWidth, 240);
    this.whole = this.across(this.width);
    if (!this.whole && this.leaves.length <= MOST_LEAVES_ACROSS) {
      const list = asList(boxOf(this.nodes[0], () => true), this.width, this.depth);
      if (list.height <= parseFloat(getComputedStyle(this.frame).maxHeight)) this.whole = list;
    }
    this.figure.classList.toggle("folding", !this.whole);
    this.frame.style.minHeight = "";
    this.draw();
  }

  /** Lights the way to `leaf`, which is open for as long as it is lit. */
  light(leaf) {
    if (leaf === this.lit.at(-1)) return;
    const [before, first] = [this.lit, !this.lit.length];
    this.lit = wayTo(leaf);
    const folds = (node) => node.children && !this.opened.has(node);
    if (!this.whole && [...before, ...this.lit].some(folds)) this.draw();
    else this.paint();
    if (!first) this.follow(leaf);
  }

  /** Opens the way to `leaf` for good, and marks it. */
  mark(leaf) {
    this.marked = leaf;
    for (const node of wayTo(leaf)) this.opened.add(node);
    this.draw();
    this.onLeaf(leaf);
  }

  /** Scrolls the frame, and not the page, to show `leaf` with all that it can of the way there. */
  follow(leaf) {
    const [box, frame] = [this.parts.get(leaf).box, this.frame].map((e) => e.getBoundingClientRect());
    this.frame.scrollTop += box.bottom + MARGIN - frame.bottom;
  }

  draw() {
    const isOpen = (node) => !node.parent || this.opened.has(node) || this.lit.includes(node);
    const { boxes, width, height, centred } =
      this.whole ?? asList(boxOf(this.nodes[0], isOpen), this.frame.clientWidth || this.width, this.depth);
    const focused = [...(this.parts ?? [])].find(([, { box }]) => box === document.activeElement);
    const scale = centred ? Math.min(LARGEST, this.width / width) : 1;
    withAttributes(this.svg, { viewBox: `0 0 ${width} ${height}`, width: Math.floor(width * scale) });
    this.edges = drawn("g", { fill: "none" });
    this.svg.replaceChildren(this.edges);
    this.parts = new Map(boxes.map((box) => [box.node, this.drawBox(box, centred)]));
    this.paint();
    this.parts.get(focused?.[0])?.box.focus({ preventScroll: true });
    // The frame never shrinks by itself, so that the controls under it keep still.
    this.frame.style.minHeight = `${this.frame.offsetHeight}px`;
  }

  drawBox({ node, kind, lines, note, noteLine, x, y, width, height, edge, thickness, answer }, centred) {
    const leaf = kind === "leaf";
    const shape = { width, height, rx: 6 };
    const outline = drawn("rect", { ...shape, fill: node.colour ?? "none", "fill-opacity": 0.35 });
    if (kind === "folded") outline.setAttribute("stroke-dasharray", "4 3");
    const at = (line, end) => ({
      x: centred ? width / 2 : end ? width - PADDING : PADDING,
      y: LINE * (line + 1) + (centred ? 3 : 0),
      "text-anchor": centred ? "middle" : end ? "end" : "start",
    });
    const type = { "font-family": MONO, "font-size": TYPE, "font-weight": leaf ? "bold" : "normal" };
    const ink = this.colours[kind === "folded" ? "accent" : "ink"];
    const box = drawn("g", { class: kind, transform: `translate(${x} ${y})` }, [
      drawn("rect", { ...shape, fill: "white" }),
      outline,
      ...lines.map((text, line) => drawn("text", { ...at(line), ...type, class: "line", fill: ink }, [text])),
      drawn("text", { ...at(noteLine, true), fill: this.colours[leaf ? "ink" : "muted"] }, [note]),
    ]);
    if (leaf) box.id = `${this.figure.dataset.name}-leaf-${node.number}`;
    if (leaf || (!this.whole && node.parent)) this.makeButton(box, node, kind);
    const label = edge && drawn("text", answer, [node === node.parent.children[0] ? "yes" : "no"]);
    this.svg.append(...(edge ? [label, box] : [box]));
    const line = edge && this.edges.appendChild(drawn("path", { d: edge, "stroke-width": thickness }));
    return { box, outline, line, label };
  }

  makeButton(box, node, kind) {
    const press = () => {
      if (kind === "leaf") return this.mark(node);
      this.opened[kind === "folded" ? "add" : "delete"](node);
      this.draw();
    };
    withAttributes(box, { role: "button", tabindex: 0 });
    if (kind !== "leaf") box.setAttribute("aria-expanded", kind === "rule");
    box.addEventListener("click", press);
    box.addEventListener("keydown", (event) => {
      if (![" ", "Enter"].includes(event.key)) return;
      event.preventDefault();
      press();
    });
  }

  paint() {
    for (const [node, { box, outline, line, label }] of this.parts) {
      const [lit, marked] = [this.lit.includes(node), node === this.marked];
      const stroke = this.colours[lit ? "accent" : "line"];
      box.classList.toggle("lit", lit);
      box.classList.toggle("marked", marked);
      outline.setAttribute("stroke", marked ? this.colours.warning : stroke);
      outline.setAttribute("stroke-width", lit || marked ? 2.5 : 1);
      line?.setAttribute("stroke", stroke);
      label?.setAttribute("fill", this.colours[lit ? "accent" : "muted"]);
      if (lit && line) this.edges.append(line); // over the grey ones that run along it
    }
  }

  colours = Object.fromEntries(
    ["ink", "muted", "line", "accent", "warning"].map((name) => [name, colour(name).trim()]),
  );
}
