// The page's data, unpacked.
/* exported Dataset */

// From enum frame_origin.
const ORIGIN_APP = 3;
const ORIGIN_REMARK = 4;

class Profile {
	/**
	 * @param {ProfileData} data
	 * @param {Dataset} dataset
	 * @param {string} mode as for --frames
	 * @param {boolean} folded whether a run of one function is one frame
	 */
	constructor(data, dataset, mode, folded) {
		this.data = data;
		this.dataset = dataset;
		this.mode = mode;
		this.folded = folded;
		this.count = data.leaves.length;
		this.sets = new Int32Array(this.count);
		this.sets.set(data.sets);
		this.labelSets = data.labelSets.map(words => this.readLabels(words, dataset));
		this.keys = [...new Set(this.labelSets.flatMap(set => [...set.labels.keys()]))].sort();
		/** Sample i has `frames` from starts[i], its root, up to starts[i + 1]. */
		this.starts = new Int32Array(this.count + 1);
		this.frames = this.unpack(data.places.map(place => dataset.frameOfPlace[place]), frame => frame);
		/** @type {Int32Array | null} */
		this.knownPlaces = null;
	}

	/** The line of source for each entry of `frames`. */
	get places() {
		this.knownPlaces = this.knownPlaces || this.unpack(this.data.places, place => this.dataset.frameOfPlace[place]);
		return this.knownPlaces;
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

	/**
	 * Sets `starts`, and returns an entry for each frame that is shown.
	 * @param {number[]} byNode the entries
	 * @param {(entry: number) => number} frameOf
	 */
	unpack(byNode, frameOf) {
		const { ups, leaves } = this.data, { starts } = this;
		const depths = new Int32Array(ups.length + 1);
		for (let node = 1; node <= ups.length; node++)
			depths[node] = depths[node - ups[node - 1]] + 1;
		const unpacked = new Int32Array(leaves.reduce((sum, leaf) => sum + depths[leaf], 0));
		for (let i = 0; i < this.count; i++) {
			let end = starts[i] + depths[leaves[i]];
			for (let node = leaves[i], at = end; node; node -= ups[node - 1])
				unpacked[--at] = byNode[node - 1];
			if (this.mode !== "all")
				end = this.charge(unpacked, starts[i], end, frameOf);
			starts[i + 1] = this.folded ? this.fold(unpacked, starts[i], end, frameOf) : end;
		}
		return unpacked.subarray(0, starts[this.count]);
	}

	/**
	 * Leaves only the application's frames of a stack, as profile/frames.c does. Returns its new end.
	 * @param {Int32Array} entries
	 * @param {number} start
	 * @param {number} end
	 * @param {(entry: number) => number} frameOf
	 */
	charge(entries, start, end, frameOf) {
		const { origins, classes, data } = this.dataset;
		let byOrigin = false, hasNative = false, best = 0, kept = start;
		for (let at = start; at < end; at++) {
			const frame = frameOf(entries[at]);
			byOrigin = byOrigin || classes[frame] === "interpreted" ||
				(data.appIsNamed && origins[frame] === ORIGIN_APP);
			hasNative = hasNative || classes[frame] === "native";
			best = origins[frame] === ORIGIN_REMARK ? best : Math.max(best, origins[frame]);
		}
		if (!byOrigin && !(hasNative && this.mode === "app"))
			return end;
		for (let at = start; at < end; at++) {
			const frame = frameOf(entries[at]);
			if (byOrigin ? origins[frame] >= best : !this.dataset.isOfSystem(frame))
				entries[kept++] = entries[at];
		}
		return kept;
	}

	/**
	 * Leaves only the last frame of each run of one function. Returns the stack's new end.
	 * @param {Int32Array} entries
	 * @param {number} start
	 * @param {number} end
	 * @param {(entry: number) => number} frameOf
	 */
	fold(entries, start, end, frameOf) {
		let kept = start;
		for (let at = start; at < end; at++)
			if (at + 1 === end || frameOf(entries[at]) !== frameOf(entries[at + 1]))
				entries[kept++] = entries[at];
		return kept;
	}
}

class Dataset {
	/** @param {PageData} data */
	constructor(data) {
		const { functions, places, frameMode, hasOrigins } = data;
		this.data = data;
		/** The timeline's steps. */
		this.slots = [...data.slots].sort((a, b) => a.startMs - b.startMs);
		this.types = data.profiles.flatMap(owner => owner.types.map(type => ({ type, owner })));
		/** By frame. Groups are added after the functions. */
		this.names = functions.map(([name]) => name);
		this.classes = functions.map(each => data.classes[each[1]]);
		this.origins = Uint8Array.from(functions, each => each[2]);
		this.frameOfPlace = new Int32Array(places ? places.length / 3 : functions.length)
			.map((_, place) => places ? places[3 * place] : place);
		/** The mode that hides frames, and whether the page opens without it. */
		this.appMode = frameMode !== "app" && hasOrigins ? "auto" : "app";
		this.opensWithAll = frameMode !== this.appMode;
		/** @type {Map<string, number>} */
		this.groups = new Map();
		/** @type {Profile[]} the last few that were used */
		this.unpacked = [];
	}

	/** @param {number} frame */
	isOfSystem(frame) {
		return this.classes[frame] === "system" || this.classes[frame] === "kernel";
	}

	/**
	 * Whether the application's view may leave it out.
	 * @param {number} frame
	 */
	isHideable(frame) {
		return this.data.hasOrigins ? this.origins[frame] < ORIGIN_APP : this.isOfSystem(frame);
	}

	/** @param {Choices} choices */
	modeOf({ all, focus }) {
		return all || (focus >= 0 && this.isHideable(focus)) ? "all" : this.appMode;
	}

	/** @param {Choices} choices */
	profileOf(choices) {
		const { owner } = this.types[choices.type], mode = this.modeOf(choices), { folded } = choices;
		const profile = this.unpacked.find(it => it.data === owner && it.mode === mode && it.folded === folded) ||
			new Profile(owner, this, mode, folded);
		this.unpacked = [profile, ...this.unpacked.filter(it => it !== profile).slice(0, 2)];
		return profile;
	}

	/**
	 * The frame that stands for a label's value.
	 * @param {string} name such as "comm=web"
	 */
	groupFrame(name) {
		const frame = this.groups.get(name) || this.names.push(name) - 1;
		this.groups.set(name, frame);
		return frame;
	}

	/** @param {number} frame */
	nameOf(frame) {
		return frame < 0 ? "all" : this.names[frame];
	}

	/**
	 * With the name that it had before, if it was paired with another.
	 * @param {number} frame
	 */
	titleOf(frame) {
		const was = (this.data.functions[frame] || [])[6];
		return this.nameOf(frame) + (was ? ` was: ${was}` : "");
	}

	/** @param {number} frame */
	classOf(frame) {
		return this.classes[frame] || "marker";
	}

	/**
	 * Its source file, or else its binary, or "".
	 * @param {number} frame
	 */
	fileOf(frame) {
		const { functions, files } = this.data, known = functions[frame];
		const file = known ? files[known[3]] || files[known[4]] : "";
		return file.startsWith("[") ? "" : file;
	}

	/** @param {number} place */
	lineOf(place) {
		const { places = [], files } = this.data;
		return { file: files[places[3 * place + 1]] || "", line: places[3 * place + 2] || 0 };
	}
}
