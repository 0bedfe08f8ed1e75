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
