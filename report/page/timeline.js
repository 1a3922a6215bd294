// One bar for each step of time, from which to select a range.
/* exported Timeline */

class Timeline {
	/**
	 * @param {Slot[]} slots in order
	 * @param {Mark[]} marks
	 * @param {(range: Steps | null) => void} onSelect
	 */
	constructor(slots, marks, onSelect) {
		this.slots = slots;
		this.onSelect = onSelect;
		this.element = byId("bars", HTMLElement);
		/** @type {Steps | null} where a selection began and where it ends, in either order */
		this.ends = null;
		this.dragging = false;
		this.bars = slots.map((slot, step) => this.makeBar(slot, step));
		this.element.replaceChildren(...this.bars);
		for (const mark of marks)
			this.addMark(mark);
		this.element.onkeydown = event => this.onKey(event);
		this.element.onpointerdown = event => {
			this.dragging = event.button === 0;
			if (!this.dragging)
				return;
			this.element.setPointerCapture(event.pointerId);
			this.reach(this.stepAt(event), event.shiftKey);
		};
		this.element.onpointermove = event => this.dragging && this.reach(this.stepAt(event), true);
		this.element.onpointerup = this.element.onpointercancel = () => {
			if (this.dragging)
				onSelect(this.range());
			this.dragging = false;
		};
		byId("timeline", HTMLElement).hidden = slots.length < 2;
		if (slots.length) {
			byId("from", HTMLElement).textContent = formatTime(slots[0].startMs);
			byId("until", HTMLElement).textContent = formatTime(slots[slots.length - 1].endMs);
		}
	}

	/**
	 * @param {Slot} slot
	 * @param {number} step
	 */
	makeBar(slot, step) {
		const afterGap = step > 0 && slot.startMs - this.slots[step - 1].endMs > (slot.endMs - slot.startMs) / 2;
		return make("div", afterGap ? "bar after-gap" : "bar", make("i", ""));
	}

	/** @param {Mark} mark */
	addMark({ timeMs, isIncident, text }) {
		const bar = this.bars[this.slots.filter(slot => slot.startMs <= timeMs).length - 1];
		const flag = make("b", isIncident ? "mark incident" : "mark");
		flag.title = `${formatTime(timeMs)}: ${text}`;
		if (bar)
			bar.append(flag);
	}

	/**
	 * The nearest to the pointer, wherever that is.
	 * @param {PointerEvent} event
	 */
	stepAt({ clientX }) {
		const step = this.bars.findIndex(bar => clientX < bar.getBoundingClientRect().right);
		return step < 0 ? this.bars.length - 1 : step;
	}

	/** @returns {Steps | null} */
	range() {
		return this.ends && [Math.min(...this.ends), Math.max(...this.ends)];
	}

	/**
	 * @param {number} step
	 * @param {boolean} extend
	 */
	reach(step, extend) {
		this.ends = [extend && this.ends ? this.ends[0] : step, step];
		this.markRange();
	}

	markRange() {
		const [first, last] = this.range() || [0, this.slots.length - 1];
		this.bars.forEach((bar, step) => bar.classList.toggle("chosen", step >= first && step <= last));
	}

	/** @param {KeyboardEvent} event */
	onKey(event) {
		const last = this.slots.length - 1, at = this.ends && this.ends[1];
		/** @type {Record<string, number>} */
		const steps = {
			ArrowLeft: at === null ? last : at - 1, ArrowRight: at === null ? 0 : at + 1, Home: 0, End: last,
		};
		if (!(event.key in steps))
			return;
		event.preventDefault();
		this.reach(Math.max(0, Math.min(last, steps[event.key])), event.shiftKey);
		this.onSelect(this.range());
	}

	/**
	 * @param {Samples} samples
	 * @param {Choices} choices
	 */
	show(samples, { range, focus }) {
		const { type } = samples, values = samples.timeline(focus);
		const peak = Math.max(0, ...values.map(Math.abs));
		/** @type {(value: number) => string} */
		const format = value => type.snapshot ? formatValue(value, type.unit) : formatRate(value, type);
		if (String(range) !== String(this.range()))
			this.ends = range;
		this.markRange();
		this.bars.forEach((bar, step) => {
			bar.style.setProperty("--height", `${peak ? 100 * Math.abs(values[step]) / peak : 0}%`);
			bar.title = `${this.describe([step, step])}: ${format(values[step])}`;
		});
		const subject = focus < 0 ? "" : ` in ${samples.dataset.nameOf(focus)}`;
		byId("range", HTMLElement).textContent = `Peak ${format(peak)}${subject}. ${this.explain(samples)}`;
	}

	/** @param {Samples} samples */
	explain({ type, profile, dataset }) {
		if (!type.snapshot)
			return "Drag to select a range.";
		if (profile.labelSets.some(({ owner }) => owner === null))
			return `Snapshots with no ${dataset.data.ownerKeys[0]} label are added up: select one bar to see one.`;
		return "The graph shows each program's last snapshot in the range.";
	}

	/** @param {Steps} range */
	describe([first, last]) {
		const from = formatTime(this.slots[first].startMs), until = formatTime(this.slots[last].endMs);
		return `${from} to ${until.startsWith(from.slice(0, 10)) ? until.slice(11) : until}`;
	}
}
