// Samples as a call tree. A node finds its children when asked, so only what is shown costs time.
/* exported Tree */

class TreeNode {
	/**
	 * @param {Tree} tree
	 * @param {TreeNode | null} parent
	 * @param {number} frame -1 for the root
	 * @param {number[]} rows the samples that pass through it
	 */
	constructor(tree, parent, frame, rows) {
		this.tree = tree;
		this.parent = parent;
		this.frame = frame;
		/** @type {number} */
		this.depth = parent ? parent.depth + 1 : 0;
		this.rows = rows;
		/** @type {Amounts} */
		this.total = parent && parent.rows === rows ? parent.total : tree.samples.sum(rows);
		/** @type {TreeNode[] | null} */
		this.known = null;
	}

	/**
	 * Heaviest first.
	 * @returns {TreeNode[]}
	 */
	children() {
		if (this.known)
			return this.known;
		const { names } = this.tree.samples.dataset;
		this.known = this.tree.divide(this.rows, this.depth)
			.map(({ frame, rows }) => new TreeNode(this.tree, this, frame, rows));
		return this.known.sort((a, b) => b.total.weight - a.total.weight || (names[a.frame] < names[b.frame] ? -1 : 1));
	}

	/** @returns {Amounts} that of the samples in which this frame is the leaf */
	self() {
		const { tree, depth } = this;
		return tree.samples.sum(this.rows.filter(row => tree.isLeaf(row, depth - 1)));
	}

	/** From the root's child to this one. */
	path() {
		/** @type {number[]} */
		const frames = [];
		for (let node = /** @type {TreeNode} */ (this); node.parent; node = node.parent)
			frames.push(node.frame);
		return frames.reverse();
	}
}

class Tree {
	/**
	 * @param {Samples} samples
	 * @param {Choices} choices
	 */
	constructor(samples, { inverted, focus, group }) {
		const { profile, dataset } = samples;
		this.samples = samples;
		this.profile = profile;
		this.direction = inverted ? -1 : 1;
		/** By label set: the frame that comes before the stack. */
		this.groups = group ? profile.labelSets.map(set => dataset.groupFrame(group, set.labels.get(group))) : null;
		/** By frame, for divide(): its part plus one. */
		this.places = new Int32Array(dataset.names.length);
		/** By row: where in the profile's frames its path starts, or -1. */
		this.firsts = new Int32Array(profile.count);
		for (const row of samples.rows)
			this.firsts[row] = this.findFirst(row, focus);
		/** @type {TreeNode} */
		this.root = new TreeNode(this, null, -1, samples.rows.filter(row => this.firsts[row] >= 0));
	}

	/**
	 * @param {number} row
	 * @param {number} focus
	 */
	findFirst(row, focus) {
		const start = this.profile.starts[row], end = this.profile.starts[row + 1];
		for (let at = this.direction > 0 ? start : end - 1; at >= start && at < end; at += this.direction)
			if (focus < 0 || this.profile.frames[at] === focus)
				return at;
		return -1;
	}

	/**
	 * How far a path is from its start, in the profile's frames, after so many steps.
	 * @param {number} steps
	 */
	offsetAt(steps) {
		return this.direction * (this.groups ? steps - 1 : steps);
	}

	/**
	 * Parts the rows by their frame after so many steps. Opening a large page is mostly this loop.
	 * @param {number[]} rows
	 * @param {number} steps
	 */
	divide(rows, steps) {
		const { firsts, places } = this, { starts, frames, sets } = this.profile;
		const groups = steps ? null : this.groups, offset = this.offsetAt(steps);
		/** @type {{frame: number, rows: number[]}[]} */
		const parts = [];
		for (let i = 0; i < rows.length; i++) {
			const row = rows[i], at = firsts[row] + offset;
			if (!groups && (at < starts[row] || at >= starts[row + 1]))
				continue;
			const frame = groups ? groups[sets[row]] : frames[at];
			if (places[frame])
				parts[places[frame] - 1].rows.push(row);
			else
				places[frame] = parts.push({ frame, rows: [row] });
		}
		for (const part of parts) {
			places[part.frame] = 0;
			if (part.rows.length === rows.length)
				part.rows = rows;
		}
		return parts;
	}

	/**
	 * @param {number} row
	 * @param {number} steps
	 */
	isLeaf(row, steps) {
		return steps >= (this.groups ? 1 : 0) &&
			this.firsts[row] + this.offsetAt(steps) === this.profile.starts[row + 1] - 1;
	}

	/**
	 * The node at the end of the path, or as far along it as there is one.
	 * @param {number[]} path
	 */
	follow(path) {
		let node = this.root;
		for (const frame of path) {
			const child = node.children().find(each => each.frame === frame && each.total.weight);
			if (!child)
				break;
			node = child;
		}
		return node;
	}
}
