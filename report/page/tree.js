// Samples as a call tree. A node finds its children when asked, so only what is shown costs time.
//
// The tree is made of paths. Each sample has one, from its root, or from its leaf when inverted. With
// a function in focus, a sample has one path for each distinct callee, or caller, that the function
// has in it. So those get the same figures as in `smolder report --function`, also under recursion.
/* exported Tree */

class TreeNode {
	/**
	 * @param {Tree} tree
	 * @param {TreeNode | null} parent
	 * @param {number} frame -1 for the root
	 * @param {number[]} paths those that pass through it
	 */
	constructor(tree, parent, frame, paths) {
		const isAsParent = parent && parent.paths === paths;
		this.tree = tree;
		this.parent = parent;
		this.frame = frame;
		/** @type {number} */
		this.depth = parent ? parent.depth + 1 : 0;
		this.paths = paths;
		/** @type {number[]} their samples */
		this.rows = isAsParent ? parent.rows : tree.rowsOf(paths);
		/** @type {Amounts} */
		this.total = isAsParent ? parent.total : tree.samples.sum(this.rows);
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
		this.known = this.tree.divide(this.paths, this.depth)
			.map(({ frame, paths }) => new TreeNode(this.tree, this, frame, paths));
		return this.known.sort((a, b) => b.total.weight - a.total.weight || (names[a.frame] < names[b.frame] ? -1 : 1));
	}

	/** How wide its children and its own part are together. Recursion can make that over its total. */
	breadth() {
		const { tree, paths, rows, total } = this;
		return paths.length === rows.length ? total.weight :
			tree.samples.sum(paths.map(path => tree.rowOf[path])).weight;
	}

	/** @returns {Amounts} that of the samples in which this frame is the leaf */
	self() {
		const { tree, depth } = this, { starts } = tree.profile;
		return tree.samples.sum(tree.rowsOf(this.paths.filter(
			path => tree.entryOf(path, depth - 1) === starts[tree.rowOf[path] + 1] - 1)));
	}

	/** The lines of source that it was at, with their weights, heaviest first. */
	lines() {
		const { tree, depth } = this, { dataset, weights } = tree.samples;
		/** @type {Map<number, number>} */
		const sums = new Map();
		for (const path of dataset.data.places && dataset.data.functions[this.frame] ? this.paths : []) {
			const place = tree.profile.places[tree.entryOf(path, depth - 1)];
			sums.set(place, (sums.get(place) || 0) + weights[tree.rowOf[path]]);
		}
		return [...sums].map(([place, weight]) => ({ ...dataset.lineOf(place), weight }))
			.filter(({ line }) => line).sort((a, b) => b.weight - a.weight);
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
		this.groups = group ? profile.labelSets.map(({ labels }) =>
			dataset.groupFrame(labels.has(group) ? `${group}=${labels.get(group)}` : `no ${group}`)) : null;
		/** By frame, for divide(): its part plus one. */
		this.parts = new Int32Array(dataset.names.length);
		/** With no focus, a path's number is its sample's. */
		this.hasFocus = focus >= 0;
		const { rowOf, firsts } = this.hasFocus ? this.pathsThrough(focus) : this.wholePaths();
		/** By path: its sample, and where in the profile's frames it starts. */
		this.rowOf = rowOf;
		this.firsts = firsts;
		/** @type {TreeNode} */
		this.root = new TreeNode(this, null, -1, this.hasFocus ? [...rowOf.keys()] : samples.rows);
	}

	wholePaths() {
		const { starts, count } = this.profile, rowOf = new Int32Array(count), firsts = new Int32Array(count);
		for (let row = 0; row < count; row++) {
			rowOf[row] = row;
			firsts[row] = this.direction > 0 ? starts[row] : starts[row + 1] - 1;
		}
		return { rowOf, firsts };
	}

	/** @param {number} focus */
	pathsThrough(focus) {
		const { direction } = this, { starts, frames } = this.profile, rowOf = [], firsts = [];
		/** @type {Map<number, number>} the last row in which the focus led to each frame */
		const seen = new Map();
		for (const row of this.samples.rows) {
			const start = starts[row], end = starts[row + 1];
			for (let at = direction > 0 ? start : end - 1; at >= start && at < end; at += direction) {
				const next = at + direction >= start && at + direction < end ? frames[at + direction] : -1;
				if (frames[at] === focus && seen.get(next) !== row) {
					seen.set(next, row);
					rowOf.push(row);
					firsts.push(at);
				}
			}
		}
		return { rowOf: Int32Array.from(rowOf), firsts: Int32Array.from(firsts) };
	}

	/** @param {number[]} paths in order, so that those of one sample are together */
	rowsOf(paths) {
		if (!this.hasFocus)
			return paths;
		const { rowOf } = this;
		/** @type {number[]} */
		const rows = [];
		for (let i = 0; i < paths.length; i++)
			if (!i || rowOf[paths[i]] !== rowOf[paths[i - 1]])
				rows.push(rowOf[paths[i]]);
		return rows;
	}

	/**
	 * Where a path is in the profile's frames after so many steps; -1 if it has not reached them.
	 * @param {number} path
	 * @param {number} steps
	 */
	entryOf(path, steps) {
		const inStack = this.groups ? steps - 1 : steps;
		return inStack < 0 ? -1 : this.firsts[path] + this.direction * inStack;
	}

	/**
	 * Parts the paths by their frame after so many steps. Opening a large page is mostly this loop.
	 * @param {number[]} paths
	 * @param {number} steps
	 */
	divide(paths, steps) {
		const { firsts, rowOf, parts: numbers } = this, { starts, frames, sets } = this.profile;
		const groups = steps ? null : this.groups, offset = this.direction * (this.groups ? steps - 1 : steps);
		/** @type {{frame: number, paths: number[]}[]} */
		const parts = [];
		for (let i = 0; i < paths.length; i++) {
			const path = paths[i], row = rowOf[path], at = firsts[path] + offset;
			if (!groups && (at < starts[row] || at >= starts[row + 1]))
				continue;
			const frame = groups ? groups[sets[row]] : frames[at];
			if (numbers[frame])
				parts[numbers[frame] - 1].paths.push(path);
			else
				numbers[frame] = parts.push({ frame, paths: [path] });
		}
		for (const part of parts) {
			numbers[part.frame] = 0;
			if (part.paths.length === paths.length)
				part.paths = paths;
		}
		return parts;
	}

	/**
	 * The node at the end of the frames, or as far along them as there is one.
	 * @param {number[]} frames
	 */
	follow(frames) {
		let node = this.root;
		for (const frame of frames) {
			const child = node.children().find(each => each.frame === frame && each.total.weight);
			if (!child)
				break;
			node = child;
		}
		return node;
	}
}
