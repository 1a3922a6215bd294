// The samples that a type, label filters and a time range leave, and sums over them.
/* exported Samples */

class Amounts {
	constructor() {
		/** In a comparison, this is what was before. */
		this.value = 0;
		this.after = 0;
		this.variance = 0;
		/** For widths: values of both signs count. */
		this.weight = 0;
	}

	get change() {
		// Scaling leaves a little rounding behind.
		return Math.abs(this.after - this.value) > 1e-12 * Math.abs(this.after) ? this.after - this.value : 0;
	}
}

class Samples {
	/**
	 * @param {Dataset} dataset
	 * @param {Choices} choices
	 */
	constructor(dataset, choices) {
		this.dataset = dataset;
		this.profile = dataset.profileOf(choices);
		this.type = dataset.types[choices.type].type;
		this.isDiff = Boolean(this.type.after);
		this.weights = this.weigh(choices.width);
		const filters = [...choices.filters];
		/** By label set. */
		this.passes = this.profile.labelSets.map(
			({ labels }) => filters.every(([key, value]) => labels.get(key) === value));
		const current = this.setsWithin(choices.range);
		/** @type {number[]} */
		this.rows = [];
		this.profile.sets.forEach((set, row) => {
			if (this.passes[set] && current[set] && (this.isDiff || this.weights[row]))
				this.rows.push(row);
		});
		this.total = this.sum(this.rows);
	}

	/** @param {string} width */
	weigh(width) {
		const { values, after } = this.type;
		const weights = new Float64Array(values.length);
		for (let row = 0; row < values.length; row++)
			weights[row] = (width === "after" ? 0 : Math.abs(values[row])) +
				(after && width !== "before" ? Math.abs(after[row]) : 0);
		return weights;
	}

	/**
	 * Which label sets count. Snapshots do not add up, so only each owner's last does.
	 * @param {Steps | null} range
	 */
	setsWithin(range) {
		const sets = this.profile.labelSets;
		const within = sets.map(({ step }) => !range || (step >= range[0] && step <= range[1]));
		if (!this.type.snapshot)
			return within;
		/** @type {Map<string | null, number>} */
		const last = new Map();
		sets.forEach(({ owner, step }, i) => {
			if (within[i] && owner !== null)
				last.set(owner, Math.max(step, last.get(owner) || 0));
		});
		return sets.map(({ owner, step }, i) => within[i] && (step < 0 || step >= (last.get(owner) || 0)));
	}

	/**
	 * @param {Amounts} sum
	 * @param {number} row
	 */
	add(sum, row) {
		const { values, after, variances } = this.type;
		sum.value += values[row];
		sum.weight += this.weights[row];
		if (after && variances) {
			sum.after += after[row];
			sum.variance += variances[row];
		}
	}

	/** @param {number[]} rows */
	sum(rows) {
		const sum = new Amounts();
		for (let i = 0; i < rows.length; i++)
			this.add(sum, rows[i]);
		return sum;
	}

	/** @param {Amounts} amounts */
	withinNoise(amounts) {
		return Math.abs(amounts.change) <= this.dataset.data.noiseDeviations * Math.sqrt(amounts.variance);
	}

	/**
	 * Each step's value, whatever the range: a level for snapshots, and else a rate a second.
	 * @param {number} focus only the stacks with this frame count, unless it is -1
	 */
	timeline(focus) {
		const { slots } = this.dataset, { sets, labelSets, starts, frames } = this.profile;
		const sums = slots.map(() => 0);
		sets.forEach((set, row) => {
			if (this.passes[set] && labelSets[set].step >= 0 &&
				(focus < 0 || frames.subarray(starts[row], starts[row + 1]).includes(focus)))
				sums[labelSets[set].step] += this.type.values[row];
		});
		return sums.map((sum, i) => {
			const seconds = slots[i].coveredNs / 1e9 || (slots[i].endMs - slots[i].startMs) / 1e3;
			return this.type.snapshot ? sum : sum / (seconds || 1);
		});
	}

	/**
	 * The values of the label, with their sums, heaviest first.
	 * @param {string} key
	 */
	byLabel(key) {
		const values = this.profile.labelSets.map(({ labels }) => labels.get(key));
		/** @type {Map<string, number>} */
		const sums = new Map();
		for (const row of this.rows) {
			const value = values[this.profile.sets[row]];
			if (value !== undefined)
				sums.set(value, (sums.get(value) || 0) + this.type.values[row]);
		}
		return [...sums].sort((a, b) => Math.abs(b[1]) - Math.abs(a[1]));
	}

	/**
	 * Each function's self and total. One that recurses counts once in a stack.
	 * @param {number[]} rows
	 */
	byFunction(rows) {
		const { starts, frames } = this.profile, count = this.dataset.data.functions.length;
		const lastRow = new Int32Array(count).fill(-1);
		/** @type {{frame: number, self: Amounts, total: Amounts}[]} */
		const entries = new Array(count);
		for (const row of rows) {
			for (let at = starts[row], end = starts[row + 1]; at < end; at++) {
				const frame = frames[at];
				if (lastRow[frame] < 0)
					entries[frame] = { frame, self: new Amounts(), total: new Amounts() };
				if (lastRow[frame] !== row)
					this.add(entries[frame].total, row);
				lastRow[frame] = row;
			}
			this.add(entries[frames[starts[row + 1] - 1]].self, row);
		}
		return entries.filter(Boolean);
	}

	/**
	 * Sums the stacks by what `keyAt` gives for each entry of the frame in them, and counts a stack
	 * once for each key. Heaviest first.
	 * @param {number} frame
	 * @param {(at: number, row: number) => number} keyAt -1 for none
	 */
	around(frame, keyAt) {
		const { starts, frames } = this.profile;
		/** @type {Map<number, {sum: Amounts, row: number}>} */
		const sums = new Map();
		for (const row of this.rows) {
			for (let at = starts[row]; at < starts[row + 1]; at++) {
				const key = frames[at] === frame ? keyAt(at, row) : -1;
				if (key < 0)
					continue;
				const entry = sums.get(key) || { sum: new Amounts(), row: -1 };
				if (entry.row !== row)
					this.add(entry.sum, row);
				sums.set(key, Object.assign(entry, { row }));
			}
		}
		return [...sums].map(([key, { sum }]) => ({ key, sum })).sort((a, b) => b.sum.weight - a.sum.weight);
	}

	/**
	 * Those of the rows whose stack has a frame that is set in `matches`.
	 * @param {number[]} rows
	 * @param {Uint8Array} matches
	 */
	matching(rows, matches) {
		const { starts, frames } = this.profile;
		return rows.filter(row => {
			for (let at = starts[row]; at < starts[row + 1]; at++)
				if (matches[frames[at]])
					return true;
			return false;
		});
	}
}
