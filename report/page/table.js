// The top functions of the samples in view.
/* exported FunctionTable */

const TABLE_ROWS = 200;

/**
 * @typedef {{frame: number, self: Amounts, total: Amounts}} Entry
 * @typedef {{title: string, part: "self" | "total", field: "value" | "after" | "change"}} Column
 */

/** @type {Column[]} */
const PLAIN_COLUMNS = [
	{ title: "Self", part: "self", field: "value" },
	{ title: "Total", part: "total", field: "value" },
];
/** @type {Column[]} */
const DIFF_COLUMNS = [
	{ title: "Self change", part: "self", field: "change" },
	{ title: "Before", part: "total", field: "value" },
	{ title: "After", part: "total", field: "after" },
	{ title: "Change", part: "total", field: "change" },
];

class FunctionTable {
	/**
	 * @param {boolean} isDiff
	 * @param {(frame: number) => void} onFocus
	 */
	constructor(isDiff, onFocus) {
		this.columns = isDiff ? DIFF_COLUMNS : PLAIN_COLUMNS;
		this.onFocus = onFocus;
		/** The index of a column; one past them is the name. */
		this.sortBy = 0;
		this.reversed = false;
		/** @type {Samples | null} */
		this.samples = null;
		/** @type {Entry[]} */
		this.entries = [];
		this.headings = [...this.columns.map(({ title }) => title), "Function"].map((title, index) => {
			const button = make("button", "", title);
			button.onclick = () => {
				this.reversed = this.sortBy === index && !this.reversed;
				this.sortBy = index;
				this.render();
			};
			return make("th", index < this.columns.length ? "" : "function", button);
		});
		byId("columns", HTMLElement).replaceChildren(...this.headings);
	}

	/**
	 * @param {TreeNode} node
	 * @param {Uint8Array | null} matches
	 */
	show(node, matches) {
		this.samples = node.tree.samples;
		this.entries = this.samples.byFunction(node.rows).filter(({ frame }) => !matches || matches[frame]);
		this.render();
	}

	/** @param {string[]} names */
	sort(names) {
		const column = this.columns[this.sortBy], sign = this.reversed ? -1 : 1;
		/** @type {(a: Entry, b: Entry) => number} */
		const byName = (a, b) => names[a.frame] < names[b.frame] ? -1 : 1;
		/** @type {(entry: Entry) => number} */
		const size = entry => column ? Math.abs(entry[column.part][column.field]) : 0;
		/** @type {(a: Entry, b: Entry) => number} */
		const byWeight = (a, b) => column ? b.total.weight - a.total.weight : 0;
		this.entries.sort((a, b) => sign * (size(b) - size(a) || byWeight(a, b) || byName(a, b)));
		for (const heading of this.headings)
			heading.removeAttribute("aria-sort");
		this.headings[this.sortBy].ariaSort = Boolean(column) !== this.reversed ? "descending" : "ascending";
	}

	render() {
		const { samples } = this, more = this.entries.length - TABLE_ROWS;
		if (!samples)
			return;
		this.sort(samples.dataset.names);
		byId("rows", HTMLElement).replaceChildren(
			...this.entries.slice(0, TABLE_ROWS).map((entry, i) => this.makeRow(samples, entry, i)));
		byId("more", HTMLElement).textContent =
			more > 0 ? `${formatValue(more, "count")} more: search to find them.` : "";
	}

	/**
	 * @param {Samples} samples
	 * @param {Entry} entry
	 * @param {number} index
	 */
	makeRow(samples, entry, index) {
		const { dataset } = samples, name = dataset.nameOf(entry.frame);
		const row = make("tr", "", ...this.columns.map(column => this.makeCell(samples, entry, column)),
			make("td", "function name", make("i", `swatch ${dataset.classOf(entry.frame)}`), name));
		row.title = name;
		row.tabIndex = index ? -1 : 0;
		row.onclick = () => this.onFocus(entry.frame);
		row.onkeydown = event => {
			const next = event.key === "ArrowUp" ? row.previousSibling : row.nextSibling;
			if (event.key === "Enter" || event.key === "f")
				row.click();
			else if (event.key !== "ArrowUp" && event.key !== "ArrowDown")
				return;
			else if (next instanceof HTMLElement)
				next.focus();
			event.preventDefault();
		};
		return row;
	}

	/**
	 * @param {Samples} samples
	 * @param {Entry} entry
	 * @param {Column} column
	 */
	makeCell(samples, entry, { part, field }) {
		const amounts = entry[part], value = amounts[field], { unit } = samples.type;
		if (!samples.isDiff)
			return make("td", "", formatValue(value, unit), make("small", "", formatShare(value, samples.total.value)));
		if (field !== "change")
			return make("td", "", formatValue(value, unit));
		if (samples.withinNoise(amounts))
			return make("td", "noise", (value ? "~" : "") + formatChange(value, unit));
		return make("td", value > 0 ? "up" : "down", formatChange(value, unit));
	}
}
