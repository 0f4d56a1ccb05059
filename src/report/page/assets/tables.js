// Sorting and filtering for the tables that html.c writes.

const ROWS_AT_ONCE = 200;

const UNITS = { ns: 1e-9, us: 1e-6, µs: 1e-6, ms: 1e-3, k: 1e3, M: 1e6, G: 1e9, T: 1e12 };

// A blank, or a word among numbers, is NaN.
function numberIn({ textContent }) {
  const [, unit] = textContent.match(/\d ?([nuµm]s|[kMGT])/) ?? [];
  return parseFloat(textContent.replace(/[^-\d.]/g, "")) * (UNITS[unit] ?? 1);
}

// The column of names stays in view and covers others, so it is no wider than its names need.
function fitNames(table) {
  const longest = [...table.tBodies[0].rows].reduce((most, row) => Math.max(most, row.lastChild.textContent.length), 0);
  table.style.setProperty("--longest", `calc(${longest + 1}ch + 1.4rem)`);
}

class SortableTable {
  constructor(table) {
    this.body = table.tBodies[0];
    this.given = [...this.body.rows];
    this.rows = this.given;
    this.titles = [...table.tHead.rows[0].cells];
    this.more = element("button", { className: "link more", onclick: () => this.show(this.limit * 5) });
    table.after(this.more);
    for (const title of this.titles) {
      const text = title.firstChild;
      if (text) title.prepend(element("button", { onclick: () => this.sort(title) }, text));
    }
    this.filter("");
  }

  sort(title) {
    const isText = title.matches(".text, .name");
    const ascends = title.ariaSort ? title.ariaSort === "descending" : isText;
    for (const other of this.titles) other.ariaSort = null;
    title.ariaSort = ascends ? "ascending" : "descending";
    const { compare } = new Intl.Collator("en", { numeric: true });
    const keyOf = (cell) => (isText ? cell.textContent : numberIn(cell));
    const keyed = this.given.map((row) => ({ row, key: keyOf(row.cells[title.cellIndex]) }));
    keyed.sort(({ key: a }, { key: b }) => {
      return Number.isNaN(a) - Number.isNaN(b) || (isText ? compare(a, b) : a - b) * (ascends ? 1 : -1);
    });
    this.rows = keyed.map(({ row }) => row);
    this.show(ROWS_AT_ONCE);
  }

  filter(query) {
    this.query = query.toLowerCase();
    this.show(ROWS_AT_ONCE);
  }

  show(limit) {
    const matches = (cell) => cell.matches(".text, .name") && cell.textContent.toLowerCase().includes(this.query);
    const rows = this.query ? this.rows.filter((row) => [...row.cells].some(matches)) : this.rows;
    this.limit = limit;
    this.body.replaceChildren(...rows.slice(0, limit));
    this.more.hidden = rows.length <= limit;
    this.more.textContent = `Show more of the ${grouped(rows.length)} rows`;
  }

  // Makes a link of each function whose code is on the page.
  linkFunctions(codeOf) {
    const column = (text) => this.titles.findIndex((title) => title.textContent === text);
    const [names, images] = [column("function"), column("image")];
    for (const { cells } of names >= 0 && images >= 0 ? this.given : []) {
      const onclick = codeOf(cells[names].textContent, cells[images].textContent);
      if (onclick) cells[names].append(element("button", { className: "link", onclick }, ...cells[names].childNodes));
    }
  }
}
