"use strict";
const table = document.querySelector("table");
if (table) {
  const [filter, status, shown, more] = ["filter", "status", "shown", "more"].map((id) => document.getElementById(id));
  const headers = [...table.tHead.rows[0].cells];
  const page = Number(table.dataset.page);
  // Only the rows on show stay in the document, which keeps a table of 20,000 ops quick.
  const rows = [...table.tBodies[0].rows].map((element) => {
    element.hidden = false;
    const cells = [...element.cells];
    const keys = cells.map((cell) => ("key" in cell.dataset ? Number(cell.dataset.key) : cell.textContent));
    return { element, keys, text: cells.map((cell) => cell.textContent).join(" ").toLowerCase() };
  });
  const collator = new Intl.Collator(undefined, { numeric: true });
  let limit = page;

  const show = (most) => {
    limit = most;
    const words = filter.value.toLowerCase().split(/\s+/);
    const matching = rows.filter(
      ({ element, text }) => (!status.value || element.classList.contains(status.value)) && words.every((word) => text.includes(word)),
    );
    table.tBodies[0].replaceChildren(...matching.slice(0, limit).map((row) => row.element));
    shown.textContent = `${Math.min(limit, matching.length).toLocaleString("en")} of ${matching.length.toLocaleString("en")}`;
    more.hidden = matching.length <= limit;
  };

  headers.forEach((header, column) => header.addEventListener("click", () => {
    const before = header.getAttribute("aria-sort");
    // The two columns of errors start with the worst.
    const descending = before ? before === "ascending" : column >= headers.length - 2;
    headers.forEach((other) => other.removeAttribute("aria-sort"));
    header.setAttribute("aria-sort", descending ? "descending" : "ascending");
    const compare = (a, b) => (typeof a === "number" ? a - b : collator.compare(a, b));
    rows.sort((a, b) => (descending ? -1 : 1) * compare(a.keys[column], b.keys[column]));
    show(page);
  }));
  filter.addEventListener("input", () => show(page));
  status.addEventListener("input", () => show(page));
  more.addEventListener("click", () => show(limit + 5 * page));

  document.addEventListener("click", (event) => {
    const picked = rows.findIndex((row) => row.element.id === `op-${event.target.dataset.row}`);
    if (picked < 0) return;
    filter.value = status.value = "";
    rows.forEach((row, index) => row.element.classList.toggle("picked", index === picked));
    show(Math.max(page, picked + 20));
    rows[picked].element.scrollIntoView({ block: "center" });
  });
  show(page);
}
