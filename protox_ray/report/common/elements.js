// Making and filling elements. Text always goes in as text.

const SVG = "http://www.w3.org/2000/svg";

const typeset = (value) => (typeof value === "number" ? String(value).replaceAll("-", "−") : value);

function withAttributes(element, attributes) {
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  return element;
}

/** An SVG element. */
function drawn(tag, attributes, children = []) {
  const element = withAttributes(document.createElementNS(SVG, tag), attributes);
  element.append(...children);
  return element;
}

/** An HTML element. */
function written(tag, ...children) {
  const element = document.createElement(tag);
  element.append(...children);
  return element;
}

/** A name in pieces, so that its line may break after an underscore. */
const breakable = (name) => name.split(/(?<=_)/).flatMap((piece, index) => (index ? [written("wbr"), piece] : piece));

/** Sets the text of what `selector` finds in `root`: one value for each element. */
function write(root, selector, ...values) {
  root.querySelectorAll(selector).forEach((element, index) => {
    element.textContent = values[index];
  });
}

/** Shows or hides part of a panel, in a way that a saved figure keeps. */
function reveal(part, shown) {
  part.setAttribute("visibility", shown ? "visible" : "hidden");
}
