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
	 * @param {(order: {sort: string, reversed: boolean}) => void} onSort
	 */
	constructor(isDiff, onFocus, onSort) {
		this.columns = isDiff ? DIFF_COLUMNS : PLAIN_COLUMNS;
		this.onFocus = onFocus;
		this.titles = [...this.columns.map(({ title }) => title), "Function"];
		/** An index in `titles`, or -1 for the usual order of a comparison. */
		this.sortBy = 0;
		this.reversed = false;
		/** @type {Samples | null} */
		this.samples = null;
		/** @type {Entry[]} */
		this.entries = [];
		this.headings = this.titles.map((title, index) => {
			const button = make("button", "", title);
			button.onclick = () => onSort({ sort: title, reversed: this.sortBy === index && !this.reversed });
			return make("th", index < this.columns.length ? "" : "function", button);
		});
		byId("columns", HTMLElement).replaceChildren(...this.headings);
	}

	/**
	 * @param {Search} search
	 * @param {Choices} choices
	 */
	show({ samples, rows, matches }, { sort, reversed }) {
		this.samples = samples;
		this.sortBy = Math.max(this.titles.indexOf(sort), samples.isDiff ? -1 : 0);
		this.reversed = reversed;
		this.entries = samples.byFunction(rows).filter(({ frame }) => !matches || matches[frame]);
		this.render();
	}

	/**
	 * What ranks an entry, greatest first. A comparison opens with what grew beyond noise, in itself
	 * and then in total, and ends with what shrank most.
	 * @param {Samples} samples
	 * @param {Entry} entry
	 */
	keysOf(samples, entry) {
		const { self, total } = entry, column = this.columns[this.sortBy];
		/** @type {(amounts: Amounts) => number} */
		const growth = amounts => samples.withinNoise(amounts) ? 0 : Math.max(amounts.change, 0);
		if (this.sortBy < 0)
			return [growth(self), growth(total), total.change, total.weight];
		if (!column)
			return [];
		const value = entry[column.part][column.field];
		return column.field === "change" ? [value, total.change, total.weight] : [Math.abs(value), total.weight];
	}

	/** @param {Samples} samples */
	sort(samples) {
		const { names } = samples.dataset, sign = this.reversed ? -1 : 1;
		const ranked = this.entries.map(entry => ({ entry, keys: this.keysOf(samples, entry) }));
		ranked.sort((a, b) => {
			for (let i = 0; i < a.keys.length; i++)
				if (a.keys[i] !== b.keys[i])
					return sign * (b.keys[i] - a.keys[i]);
			return names[a.entry.frame] < names[b.entry.frame] ? -sign : sign;
		});
		this.entries = ranked.map(({ entry }) => entry);
		for (const heading of this.headings)
			heading.removeAttribute("aria-sort");
		if (this.sortBy >= 0)
			this.headings[this.sortBy].setAttribute(
				"aria-sort", this.sortBy < this.columns.length !== this.reversed ? "descending" : "ascending");
	}

	render() {
		const { samples } = this, more = this.entries.length - TABLE_ROWS;
		if (!samples)
			return;
		this.sort(samples);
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
		const { dataset } = samples, name = dataset.titleOf(entry.frame);
		const row = make("tr", "", ...this.columns.map(column => this.makeCell(samples, entry, column)),
			make("td", "function name", make("i", `swatch ${dataset.classOf(entry.frame)}`), name));
		row.title = `${name}\n${dataset.fileOf(entry.frame)}`.trim();
		row.tabIndex = index ? -1 : 0;
		// By the second click of a double click, another row has come under the pointer.
		row.onclick = event => event.detail < 2 && this.onFocus(entry.frame);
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
