// The page's data, unpacked.
/* exported Dataset */

class Profile {
	/**
	 * @param {ProfileData} data
	 * @param {Dataset} dataset
	 * @param {boolean} folded whether a run of one function is one frame
	 */
	constructor(data, dataset, folded) {
		this.data = data;
		this.folded = folded;
		this.count = data.leaves.length;
		this.sets = new Int32Array(this.count);
		this.sets.set(data.sets);
		this.labelSets = data.labelSets.map(words => this.readLabels(words, dataset));
		this.keys = [...new Set(this.labelSets.flatMap(set => [...set.labels.keys()]))].sort();
		/** Sample i has `frames` from starts[i], its root, up to starts[i + 1]. */
		this.starts = this.measureStacks();
		this.frames = this.unpackStacks();
	}

	/**
	 * @param {number[]} words
	 * @param {Dataset} dataset
	 * @returns {LabelSet}
	 */
	readLabels(words, dataset) {
		const { slotLabel, ownerKeys } = dataset.data;
		/** @type {Map<string, string>} */
		const labels = new Map();
		for (let i = 0; i < words.length; i += 2)
			labels.set(this.data.words[words[i]], this.data.words[words[i + 1]]);
		const step = dataset.slots.indexOf(dataset.data.slots[Number(labels.get(slotLabel)) - 1]);
		labels.delete(slotLabel);
		const owner = labels.has(ownerKeys[0]) ? ownerKeys.map(key => labels.get(key)).join("\n") : null;
		return { labels, step, owner };
	}

	/** @param {number} node */
	isShown(node) {
		const { ups, frames } = this.data, parent = node - ups[node - 1];
		return !this.folded || !parent || frames[node - 1] !== frames[parent - 1];
	}

	measureStacks() {
		const { ups, leaves } = this.data;
		const depths = new Int32Array(ups.length + 1), starts = new Int32Array(this.count + 1);
		for (let node = 1; node <= ups.length; node++)
			depths[node] = depths[node - ups[node - 1]] + Number(this.isShown(node));
		for (let i = 0; i < this.count; i++)
			starts[i + 1] = starts[i] + depths[leaves[i]];
		return starts;
	}

	unpackStacks() {
		const { ups, leaves, frames } = this.data;
		const unpacked = new Int32Array(this.starts[this.count]);
		for (let i = 0; i < this.count; i++)
			for (let node = leaves[i], at = this.starts[i + 1]; node; node -= ups[node - 1])
				if (this.isShown(node))
					unpacked[--at] = frames[node - 1];
		return unpacked;
	}
}

class Dataset {
	/** @param {PageData} data */
	constructor(data) {
		this.data = data;
		/** The timeline's steps. */
		this.slots = [...data.slots].sort((a, b) => a.startMs - b.startMs);
		this.types = data.profiles.flatMap(owner => owner.types.map(type => ({ type, owner })));
		/** By frame. Groups are added after the functions. */
		this.names = data.functions.map(([name]) => name);
		/** @type {Map<string, number>} */
		this.groups = new Map();
		/** @type {Map<ProfileData, Profile>} */
		this.unpacked = new Map();
	}

	/** @param {Choices} choices */
	profileOf({ type, folded }) {
		const { owner } = this.types[type], known = this.unpacked.get(owner);
		const profile = known && known.folded === folded ? known : new Profile(owner, this, folded);
		this.unpacked.set(owner, profile);
		return profile;
	}

	/**
	 * The frame that stands for a label's value.
	 * @param {string} key
	 * @param {string | undefined} value
	 */
	groupFrame(key, value) {
		const name = value === undefined ? `no ${key}` : `${key}=${value}`;
		const frame = this.groups.get(name) || this.names.push(name) - 1;
		this.groups.set(name, frame);
		return frame;
	}

	/** @param {number} frame */
	nameOf(frame) {
		return frame < 0 ? "all" : this.names[frame];
	}

	/** @param {number} frame */
	classOf(frame) {
		const known = this.data.functions[frame];
		return known ? this.data.classes[known[1]] : "marker";
	}
}
