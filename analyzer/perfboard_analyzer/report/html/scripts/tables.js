// Sorting a table by any column, and folding a long one.

const FOLDED_ROWS = 12;

function startTable(table) {
  const headers = [...table.tHead.rows[0].cells];
  const body = table.tBodies[0];
  headers.forEach((header, column) => {
    header.querySelector("button").addEventListener("click", () => {
      const firstOrder = header.classList.contains("number") ? "descending" : "ascending";
      const reversed = { ascending: "descending", descending: "ascending" };
      const order = reversed[header.getAttribute("aria-sort")] ?? firstOrder;
      headers.forEach((other) => other.removeAttribute("aria-sort"));
      header.setAttribute("aria-sort", order);
      const sign = order === "ascending" ? 1 : -1;
      const rows = [...body.rows];
      body.append(...rows.sort((a, b) => compareCells(a.cells[column], b.cells[column], sign)));
    });
  });
  if (body.rows.length > FOLDED_ROWS + 3) addFoldButton(table, body.rows.length);
}

/** In a column of numbers, cells without one come last in either order. */
function compareCells(a, b, sign) {
  const [x, y] = [a, b].map((cell) => Number(cell.dataset.value));
  if (isNaN(x) !== isNaN(y)) return isNaN(x) ? 1 : -1;
  if (!isNaN(x)) return sign * ((x > y) - (x < y));
  return sign * a.textContent.localeCompare(b.textContent, undefined, { numeric: true });
}

function addFoldButton(table, rowCount) {
  const button = element("button", "more");
  const toggle = () => {
    const folded = table.classList.toggle("folded");
    button.textContent = folded ? `Show all ${rowCount} rows` : "Show fewer rows";
  };
  button.addEventListener("click", toggle);
  table.after(button);
  toggle();
}
