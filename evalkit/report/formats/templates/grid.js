// The task grid is one tab stop, and the arrow keys move within it.

const MOVES = { ArrowUp: [-1, 0], ArrowDown: [1, 0], ArrowLeft: [0, -1], ArrowRight: [0, 1] };

for (const grid of document.querySelectorAll(".grid")) {
  let current = grid.querySelector("a");
  current.tabIndex = 0;

  grid.addEventListener("focusin", ({ target }) => {
    current.tabIndex = -1;
    current = target;
    current.tabIndex = 0;
    grid.parentElement.style.scrollPaddingTop = `${grid.tHead.offsetHeight}px`; // clear of its sticky header
    grid.parentElement.style.scrollPaddingLeft = `${grid.rows[0].cells[0].offsetWidth}px`; // and of its row names
    if (target.matches(":focus-visible")) target.scrollIntoView({ block: "nearest", inline: "nearest" });
  });

  grid.addEventListener("keydown", (event) => {
    if (!(event.key in MOVES) || event.altKey || event.metaKey) return; // with those, an arrow is Back or Forward
    event.preventDefault();
    const [down, across] = MOVES[event.key];
    const cell = event.target.closest("td");
    grid.rows[cell.parentElement.rowIndex + down]?.cells[cell.cellIndex + across]?.querySelector("a")?.focus();
  });
}
