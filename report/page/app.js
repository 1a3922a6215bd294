// Holds the reader's choices, and keeps every part of the page in step with them.
/* exported App */

const FILTER_VALUES = 200; // offered for each label

/**
 * @param {string} search
 * @returns {(name: string) => boolean}
 * @throws {SyntaxError}
 */
function matcherOf(search) {
	const pattern = /^\/.+\/$/.test(search) && new RegExp(search.slice(1, -1)), text = search.toLowerCase();
	return name => pattern ? pattern.test(name) : name.toLowerCase().includes(text);
}

class App {
	/** @param {Dataset} dataset */
	constructor(dataset) {
		this.dataset = dataset;
		/** @type {Choices} */
		this.choices = {
			type: dataset.data.firstType, group: "", width: "both", inverted: false, folded: false,
			...App.unnarrowed(),
		};
		this.samples = new Samples(dataset, this.choices);
		this.tree = new Tree(this.samples, this.choices);
		/** @type {Graph} */
		this.graph = new Graph(node => this.choose({ zoom: node.path() }),
			(node, event) => showDetails(node || this.graph.cursor, node ? event : undefined));
		this.table = new FunctionTable(this.samples.isDiff, frame => this.focusOn(frame));
		this.timeline = new Timeline(dataset.slots, range => this.choose({ range }));
		this.showSamples();
		this.showTree();
	}

	/** The choices that hide nothing. */
	static unnarrowed() {
		return { filters: new Map(), range: null, focus: -1, zoom: [], search: "" };
	}

	/** @param {Partial<Choices>} changes */
	choose(changes) {
		const { choices } = this;
		/** @type {(...keys: string[]) => boolean} */
		const touches = (...keys) => keys.some(key => key in changes);
		Object.assign(choices, touches("group", "inverted", "folded", "focus") ? { zoom: [] } : {}, changes);
		if (!this.dataset.profileOf(choices).keys.includes(choices.group))
			choices.group = "";
		if (touches("type", "filters", "range", "width", "folded")) {
			this.samples = new Samples(this.dataset, choices);
			this.showSamples();
		}
		if (this.tree.samples !== this.samples || touches("group", "inverted", "focus"))
			this.tree = new Tree(this.samples, choices);
		this.showTree();
	}

	/** @param {number} frame */
	focusOn(frame) {
		if (this.dataset.data.functions[frame])
			this.choose({ focus: frame });
		this.graph.element.focus();
	}

	/** Undoes the narrowest choice. */
	back() {
		const chips = byId("chips", HTMLElement), { zoomed } = this.graph;
		if (this.choices.search)
			this.choose({ search: "" });
		else if (zoomed && zoomed.parent)
			this.choose({ zoom: [] });
		else if (chips.lastChild instanceof HTMLElement)
			chips.lastChild.click();
	}

	showSamples() {
		const { samples, choices } = this, { total, type } = samples;
		const sum = samples.isDiff ? describeAmounts(samples, total) : formatValue(total.value, type.unit);
		byId("summary", HTMLElement).textContent = `${type.name}: ${samples.rows.length ? sum : "no samples"}`;
		byId("group-control", HTMLElement).hidden = !samples.profile.keys.length;
		byId("filter-control", HTMLElement).hidden = !samples.profile.keys.length;
		this.timeline.show(samples, choices.range);
		this.showFilters();
		this.showNotice();
	}

	showFilters() {
		const { samples } = this, select = byId("filter", HTMLSelectElement);
		setOptions(select, [["", "add\u2026"]], "");
		for (const key of samples.profile.keys.filter(each => !this.choices.filters.has(each))) {
			const group = make("optgroup", "", ...samples.byLabel(key).slice(0, FILTER_VALUES).map(([value, sum]) =>
				new Option(`${value} (${formatValue(sum, samples.type.unit)})`, JSON.stringify([key, value]))));
			group.setAttribute("label", key);
			select.append(group);
		}
	}

	showNotice() {
		const { wholeStacks, droppedLabels } = this.samples.profile.data, notes = [];
		if (wholeStacks)
			notes.push(`To keep this page small, only the ${formatValue(wholeStacks, "count")} heaviest stacks ` +
				"are whole. The rest keep their leaf, below [coarsened]: self values are exact, " +
				"but callers' totals are too low.");
		if (droppedLabels.length)
			notes.push(`These labels had too many values and are left out: ${droppedLabels.join(", ")}.`);
		Object.assign(byId("notice", HTMLElement), { textContent: notes.join(" "), hidden: !notes.length });
	}

	showTree() {
		const { choices, graph } = this, zoomed = this.tree.follow(choices.zoom);
		const { keys } = this.samples.profile;
		setOptions(byId("group", HTMLSelectElement), ["", ...keys].map(key => [key, key || "none"]), choices.group);
		byId("invert", HTMLElement).ariaPressed = String(choices.inverted);
		byId("fold", HTMLElement).ariaPressed = String(choices.folded);
		byId("search", HTMLInputElement).value = choices.search;
		graph.matches = this.search(zoomed);
		graph.show(zoomed);
		this.table.show(zoomed, graph.matches);
		this.showChips();
	}

	/**
	 * Says how much of the node matches.
	 * @param {TreeNode} node
	 * @returns {Uint8Array | null} by frame
	 */
	search(node) {
		const { samples, choices } = this, output = byId("matched", HTMLElement);
		output.textContent = "";
		if (!choices.search)
			return null;
		try {
			const matches = Uint8Array.from(this.dataset.names.map(matcherOf(choices.search)), Number);
			const rows = samples.matching(node.rows, matches);
			output.textContent =
				rows.length ? `Matched ${describeAmounts(samples, samples.sum(rows))}` : "No function matches";
			return matches;
		} catch (error) {
			if (!(error instanceof SyntaxError))
				throw error;
			output.textContent = "Not a regular expression";
			return null;
		}
	}

	showChips() {
		const { filters, range, focus, inverted } = this.choices;
		/** @type {[string, Partial<Choices>][]} each one's text, and what undoes it */
		const chips = [...filters].map(([key, value]) =>
			[`${key}=${value}`, { filters: new Map([...filters].filter(([other]) => other !== key)) }]);
		if (range)
			chips.push([this.timeline.describe(range), { range: null }]);
		if (focus >= 0)
			chips.push([`${inverted ? "callers" : "callees"} of ${this.dataset.nameOf(focus)}`, { focus: -1 }]);
		byId("chips", HTMLElement).replaceChildren(...chips.map(([text, undo]) => Object.assign(
			make("button", "chip", make("span", "", text)), { title: "Remove", onclick: () => this.choose(undo) })));
	}
}
