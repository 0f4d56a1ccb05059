// Sorting and filtering for the tables that html.c writes.

const ROWS_AT_ONCE = 200;

const UNITS = { ns: 1e-9, us: 1e-6, µs: 1e-6, ms: 1e-3, k: 1e3, M: 1e6, G: 1e9, T: 1e12 };

// A blank, or a word among numbers, is NaN.
function numberIn(text) {
  const [, unit] = text.match(/\d ?([nuµm]s|[kMGT])/) ?? [];
  return parseFloat(text.replace(/[^-\d.]/g, "")) * (UNITS[unit] ?? 1);
}

// The column of names stays in view and covers others, so it is no wider than its names need.
function fitNames(table, names = [...table.tBodies[0].rows].map((row) => row.lastChild.textContent)) {
  const longest = names.reduce((most, name) => Math.max(most, name.length), 0);
  table.style.setProperty("--longest", `calc(${longest + 1}ch + 1.4rem)`);
}

const packedTexts = [];

// A row is its cells' texts, and its element once it has been shown.
class SortableTable {
  constructor(table, codeOf) {
    this.body = table.tBodies[0];
    this.titles = [...table.tHead.rows[0].cells];
    this.isText = this.titles.map((title) => title.matches(".text, .name"));
    this.codeOf = codeOf;
    const written = [...this.body.rows].map((row) => ({ texts: [...row.cells].map((cell) => cell.textContent), row }));
    written.forEach((row) => this.linkFunction(row));
    this.given = this.rows = written.concat(this.unpack(table.nextElementSibling?.content.textContent ?? ""));
    fitNames(table, this.given.map(({ texts }) => texts.at(-1)));
    // With rows left out, the first after a sort need not be the largest.
    this.isWhole = !table.matches(".partial");
    this.more = element("button", { className: "link more", onclick: () => this.show(this.limit * 5) });
    table.after(this.more);
    for (const title of this.isWhole ? this.titles : []) {
      const text = title.firstChild;
      if (text) title.prepend(element("button", { onclick: () => this.sort(title) }, text));
    }
    this.filter("");
  }

  // See pack_rows() in html.c. Tables must be unpacked in the page's order.
  unpack(packed) {
    let above = [];
    const read = (cell, column) => {
      if (cell === "") return above[column];
      if (!this.isText[column]) return cell === "'" ? "" : cell;
      return packedTexts[cell[0] === "'" ? packedTexts.push(cell.slice(1)) - 1 : cell];
    };
    return packed.split("\n").slice(0, -1).map((line) => ({ texts: (above = line.split("\t").map(read)) }));
  }

  elementOf(entry) {
    if (!entry.row) {
      const cells = entry.texts.map((text, column) => {
        const change = !this.isText[column] && /[1-9]/.test(text) && { "+": "rise", "-": "fall" }[text[0]];
        return element("td", { className: change || this.titles[column].className }, text);
      });
      entry.row = element("tr", {}, ...cells);
      this.linkFunction(entry);
    }
    return entry.row;
  }

  // Makes a link of a function whose code is on the page.
  linkFunction({ texts, row }) {
    const column = (text) => this.titles.findIndex((title) => title.textContent === text);
    const [name, image] = [column("function"), column("image")];
    const onclick = this.codeOf(texts[name], texts[image]);
    if (onclick) row.cells[name].replaceChildren(element("button", { className: "link", onclick }, texts[name]));
  }

  sort(title) {
    const isText = this.isText[title.cellIndex];
    const ascends = title.ariaSort ? title.ariaSort === "descending" : isText;
    for (const other of this.titles) other.ariaSort = null;
    title.ariaSort = ascends ? "ascending" : "descending";
    const { compare } = new Intl.Collator("en", { numeric: true });
    const keyOf = (text) => (isText ? text : numberIn(text));
    const keyed = this.given.map((row) => ({ row, key: keyOf(row.texts[title.cellIndex]) }));
    keyed.sort(({ key: a }, { key: b }) => {
      return Number.isNaN(a) - Number.isNaN(b) || (isText ? compare(a, b) : a - b) * (ascends ? 1 : -1);
    });
    this.rows = keyed.map(({ row }) => row);
    this.show(ROWS_AT_ONCE);
  }

  filter(query) {
    this.query = this.isWhole ? query.toLowerCase() : "";
    this.show(ROWS_AT_ONCE);
  }

  show(limit) {
    const matches = (text, column) => this.isText[column] && text.toLowerCase().includes(this.query);
    const rows = this.query ? this.rows.filter(({ texts }) => texts.some(matches)) : this.rows;
    this.limit = limit;
    this.body.replaceChildren();
    for (const row of rows.slice(0, limit)) this.body.append(this.elementOf(row));
    this.more.hidden = rows.length <= limit;
    this.more.textContent = `Show more of the ${grouped(rows.length)} rows`;
  }
}
