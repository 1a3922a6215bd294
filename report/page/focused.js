// The lines, callers and callees of the function in focus, as `smolder report --function` has them.
/* exported showFocused */

const FOCUSED_ROWS = 8;

/**
 * @param {Samples} samples
 * @param {string} title
 * @param {{sum: Amounts, text: string, onclick?: (event: MouseEvent) => void}[]} entries heaviest first
 */
function makeFocusedList(samples, title, entries) {
	const rows = entries.map(({ sum, text, onclick }) => Object.assign(
		make(onclick ? "button" : "div", "entry", make("span", "", describeAmounts(samples, sum)),
			make("span", "name", text)), { onclick }));
	const rest = rows.length > FOCUSED_ROWS ?
		[make("details", "", make("summary", "", `${rows.length - FOCUSED_ROWS} more`), ...rows.slice(FOCUSED_ROWS))] :
		[];
	return rows.length ?
		[make("section", title.toLowerCase(), make("h2", "", title), ...rows.slice(0, FOCUSED_ROWS), ...rest)] : [];
}

/**
 * @param {Samples} samples
 * @param {number} focus a frame, or -1
 * @param {(frame: number) => void} onFocus
 */
function showFocused(samples, focus, onFocus) {
	const panel = byId("focused", HTMLElement), { dataset, profile } = samples, { starts, frames } = profile;
	panel.hidden = focus < 0;
	if (focus < 0)
		return;
	/** @type {(keyAt: (at: number, row: number) => number) => Parameters<typeof makeFocusedList>[2]} */
	const neighbours = keyAt => samples.around(focus, keyAt)
		.sort((a, b) => b.sum.weight - a.sum.weight || (dataset.nameOf(a.key) < dataset.nameOf(b.key) ? -1 : 1))
		.map(({ key, sum }) => ({
			sum, text: dataset.titleOf(key), onclick: event => event.detail < 2 && onFocus(key),
		}));
	const lines = (dataset.data.places ? samples.around(focus, at => profile.places[at]) : [])
		.map(({ key, sum }) => ({ sum, ...dataset.lineOf(key) })).filter(({ line }) => line)
		.map(({ sum, file, line }) => ({ sum, text: `${file.slice(file.lastIndexOf("/") + 1)}:${line}` }));
	panel.replaceChildren(
		make("div", "", make("b", "name", dataset.titleOf(focus)), " ", make("span", "place", dataset.fileOf(focus))),
		...makeFocusedList(samples, "Lines", lines),
		...makeFocusedList(samples, "Callers", neighbours((at, row) => at > starts[row] ? frames[at - 1] : -1)),
		...makeFocusedList(samples, "Callees",
			neighbours((at, row) => at + 1 < starts[row + 1] ? frames[at + 1] : -1)));
}
