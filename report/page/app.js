// Holds the reader's choices, and keeps every part of the page in step with them.
/* exported App */

const FILTER_VALUES = 200; // offered for each label

/**
 * @param {number[]} start
 * @param {number[]} path
 */
function leadsTo(start, path) {
	return start.length < path.length && start.every((frame, i) => frame === path[i]);
}

class App {
	/** @param {Dataset} dataset */
	constructor(dataset) {
		this.dataset = dataset;
		this.address = new Address(dataset, { type: dataset.data.firstType, table: true, ...this.plain() });
		this.choices = this.address.read();
		this.settleGroup();
		/** @type {number[][]} the zooms on the way to the present one */
		this.trail = [];
		this.samples = new Samples(dataset, this.choices);
		this.tree = new Tree(this.samples, this.choices);
		/** @type {Partial<Choices> | null} see Search */
		this.reveal = null;
		/** @type {Graph} */
		this.graph = new Graph(node => this.choose({ zoom: node.path() }),
			(node, event) => showDetails(node || this.graph.cursor, node ? event : undefined));
		this.table = new FunctionTable(this.samples.isDiff, frame => this.focusOn(frame), sort => this.choose(sort));
		this.timeline = new Timeline(dataset.slots, dataset.data.marks, range => this.choose({ range }));
		this.showSamples();
		this.showTree();
		addEventListener("popstate", () => this.apply(this.address.read()));
	}

	/** The choices that Reset restores. */
	plain() {
		return {
			filters: new Map(), range: null, focus: -1, zoom: [], search: "", group: "", width: "both",
			inverted: false, folded: false, all: this.dataset.opensWithAll, sort: "", reversed: false,
		};
	}

	settleGroup() {
		if (!this.dataset.profileOf(this.choices).keys.includes(this.choices.group))
			this.choices.group = "";
	}

	/** @param {Partial<Choices>} changes */
	choose(changes) {
		const isTyping = Boolean(this.choices.search && changes.search);
		this.apply(changes);
		this.address.write(this.choices, isTyping);
	}

	/** @param {Partial<Choices>} changes */
	apply(changes) {
		const { choices } = this, from = choices.zoom;
		/** @type {(...keys: string[]) => boolean} */
		const touches = (...keys) => keys.some(key => key in changes);
		Object.assign(choices, touches("group", "inverted", "folded", "focus", "all") ? { zoom: [] } : {}, changes);
		this.trail = [...this.trail, from].filter(zoom => leadsTo(zoom, choices.zoom));
		this.settleGroup();
		if (touches("type", "filters", "range", "width", "folded", "focus", "all")) {
			this.samples = new Samples(this.dataset, choices);
			this.showSamples();
		}
		if (this.tree.samples !== this.samples || touches("group", "inverted"))
			this.tree = new Tree(this.samples, choices);
		this.showTree();
	}

	/** @param {number} frame */
	focusOn(frame) {
		if (this.dataset.data.functions[frame])
			this.choose({ focus: frame });
		byId("functions", HTMLElement).scrollTop = 0;
		this.graph.element.focus();
	}

	/** A library's function in focus has all frames shown, so hiding them ends the focus. */
	toggleFrames() {
		const { focus } = this.choices, all = this.samples.profile.mode !== "all";
		this.choose({ all, focus: !all && focus >= 0 && this.dataset.isHideable(focus) ? -1 : focus });
	}

	/** @param {number} by */
	moveToMatch(by) {
		if (this.reveal)
			this.choose(this.reveal);
		this.graph.moveToMatch(by);
	}

	/** Undoes the narrowest choice. */
	back() {
		const chips = byId("chips", HTMLElement), { zoomed } = this.graph;
		if (this.choices.search) {
			this.choose({ search: "" });
		} else if (zoomed && zoomed.parent) {
			const earlier = this.trail.filter(zoom => zoom.length < zoomed.depth).pop();
			this.choose({ zoom: earlier || zoomed.parent.path() });
			this.graph.moveTo(zoomed);
		} else if (chips.lastChild instanceof HTMLElement) {
			chips.lastChild.click();
		}
	}

	showSamples() {
		const { samples, choices } = this, { total, type } = samples;
		const sum = samples.isDiff ? describeAmounts(samples, total) : formatValue(total.value, type.unit);
		byId("summary", HTMLElement).textContent = `${type.name}: ${samples.rows.length ? sum : "no samples"}`;
		byId("group-control", HTMLElement).hidden = !samples.profile.keys.length;
		byId("filter-control", HTMLElement).hidden = !samples.profile.keys.length;
		this.timeline.show(samples, choices);
		showFocused(samples, choices.focus, frame => this.focusOn(frame));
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
		if (this.dataset.data.idleNote && this.samples.profile.data.types.some(type => type.name === "offcpu"))
			notes.push(this.dataset.data.idleNote);
		if (droppedLabels.length)
			notes.push(`These labels had too many values and are left out: ${droppedLabels.join(", ")}.`);
		byId("view", HTMLElement).hidden = this.samples.profile.mode === "all";
		const paired = this.dataset.data.functions.filter(each => each[6]).length;
		if (paired)
			notes.push(`Functions taken for renamed: ${paired}. Each is marked "was:", and its value before is that ` +
				"of its old name. smolder diff --no-pairing turns this off.");
		Object.assign(byId("notice", HTMLElement), { textContent: notes.join(" "), hidden: !notes.length });
	}

	showTree() {
		const { choices, graph } = this, zoomed = this.tree.follow(choices.zoom);
		const { keys } = this.samples.profile;
		setOptions(byId("group", HTMLSelectElement), ["", ...keys].map(key => [key, key || "none"]), choices.group);
		const search = new Search(zoomed, choices);
		const pressed = {
			"invert": choices.inverted, "fold": choices.folded, "show-table": choices.table,
			"all-frames": this.samples.profile.mode === "all",
		};
		for (const [id, isPressed] of Object.entries(pressed))
			byId(id, HTMLElement).setAttribute("aria-pressed", String(isPressed));
		byId("type", HTMLSelectElement).value = String(choices.type);
		byId("width", HTMLSelectElement).value = choices.width;
		byId("search", HTMLInputElement).value = choices.search;
		byId("matched", HTMLElement).textContent = search.summary;
		byId("functions", HTMLElement).hidden = !choices.table;
		this.reveal = search.reveal;
		graph.matches = search.matches;
		graph.show(zoomed);
		this.table.show(search, choices);
		this.showChips();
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
