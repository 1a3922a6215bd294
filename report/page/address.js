// The reader's choices as the fragment of the page's address. It has names and times, and no indexes,
// so a link also fits a later page of the same service. What does not fit is ignored.
/* exported Address */

/** @type {("inverted" | "folded" | "all" | "reversed" | "table")[]} */
const ADDRESS_SWITCHES = ["inverted", "folded", "all", "reversed", "table"];
/** @type {("group" | "width" | "search" | "sort")[]} */
const ADDRESS_TEXTS = ["group", "width", "search", "sort"];

class Address {
	/**
	 * @param {Dataset} dataset
	 * @param {Choices} defaults these are left out of an address
	 */
	constructor(dataset, defaults) {
		this.dataset = dataset;
		this.defaults = defaults;
	}

	/**
	 * The kernel's functions may share a name with others.
	 * @param {number} frame
	 */
	keyOf(frame) {
		return this.dataset.nameOf(frame) + (this.dataset.classOf(frame) === "kernel" ? "_[k]" : "");
	}

	/** @param {Choices} choices */
	encode(choices) {
		const { dataset: { slots }, defaults } = this, { range, focus } = choices, parts = new URLSearchParams();
		if (choices.type !== defaults.type)
			parts.set("type", this.typeKeys()[choices.type]);
		for (const [key, value] of choices.filters) {
			parts.append("label", key);
			parts.append("value", value);
		}
		if (range) {
			parts.set("from", String(slots[range[0]].startMs));
			parts.set("until", String(slots[range[1]].startMs));
		}
		for (const key of ADDRESS_TEXTS.filter(each => choices[each] !== defaults[each]))
			parts.set(key, choices[key]);
		for (const key of ADDRESS_SWITCHES.filter(each => choices[each] !== defaults[each]))
			parts.set(key, choices[key] ? "1" : "0");
		if (focus >= 0)
			parts.set("focus", this.keyOf(focus));
		for (const frame of choices.zoom)
			parts.append("zoom", this.keyOf(frame));
		return parts.toString();
	}

	/** Several of perf's events may each have a type called "samples". */
	typeKeys() {
		const names = this.dataset.types.map(({ type }) => type.name);
		return names.map((name, index) => names.indexOf(name) === index ? name : `${name}.${index}`);
	}

	/** @param {URLSearchParams} parts */
	decodeRange(parts) {
		const [from, until] = ["from", "until"].map(key => Number(parts.get(key) || NaN));
		const steps = this.dataset.slots
			.flatMap(({ startMs }, step) => startMs >= from && startMs <= until ? step : []);
		return steps.length ? /** @type {Steps} */ ([steps[0], steps[steps.length - 1]]) : null;
	}

	/** @returns {Choices} */
	read() {
		const { dataset } = this, parts = new URLSearchParams(location.hash.slice(1)), choices = { ...this.defaults };
		const frames = new Map(parts.has("focus") || parts.has("zoom") ?
			dataset.data.functions.map((_, frame) => [this.keyOf(frame), frame]) : []);
		/** @type {(key: string | null) => number} */
		const find = key => key !== null && frames.has(key) ? Number(frames.get(key)) : -1;
		const type = this.typeKeys().indexOf(parts.get("type") || ""), values = parts.getAll("value");
		for (const key of ADDRESS_TEXTS)
			choices[key] = parts.get(key) || choices[key];
		for (const key of ADDRESS_SWITCHES.filter(each => parts.has(each)))
			choices[key] = parts.get(key) === "1";
		return Object.assign(choices, {
			type: type < 0 ? choices.type : type,
			width: ["before", "after"].includes(choices.width) && dataset.types[0].type.after ? choices.width : "both",
			filters: new Map(parts.getAll("label").map((key, i) => [key, values[i] || ""])),
			range: this.decodeRange(parts),
			focus: find(parts.get("focus")),
			zoom: parts.getAll("zoom").map((key, i) => choices.group && !i ? dataset.groupFrame(key) : find(key)),
		});
	}

	/**
	 * @param {Choices} choices
	 * @param {boolean} replace in place of making a step for Back to undo
	 */
	write(choices, replace) {
		const fragment = this.encode(choices);
		if (fragment === location.hash.slice(1))
			return;
		try {
			history[replace ? "replaceState" : "pushState"](null, "", `#${fragment}`);
		} catch (error) {
			// Browsers limit how often it may change, and a sandboxed frame may not change it at all.
			if (!(error instanceof DOMException))
				throw error;
		}
	}
}
