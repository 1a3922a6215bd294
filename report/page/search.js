// What a search matches: in the view, and in the stacks and frames that the view leaves out.
/* exported Search */

/**
 * Names are matched, and so are files: by their whole path only if the search has a slash.
 * @param {Dataset} dataset
 * @param {string} text
 * @returns {Uint8Array} by frame
 * @throws {SyntaxError}
 */
function matchFrames(dataset, text) {
	const [, source, flags] = /^\/(.+)\/([gimsu]*)$/.exec(text) || [], lower = text.toLowerCase();
	const pattern = source ? new RegExp(source, flags.replace("g", "")) : null;
	/** @type {(name: string | undefined) => boolean} */
	const matches = name => Boolean(name && (pattern ? pattern.test(name) : name.toLowerCase().includes(lower)));
	const { functions, files } = dataset.data, wholePaths = (source || text).includes("/");
	const ofFile = files.map(
		file => !file.startsWith("[") && matches(wholePaths ? file : file.slice(file.lastIndexOf("/") + 1)));
	return Uint8Array.from(dataset.names, (name, frame) => {
		const known = functions[frame];
		return Number(matches(name) ||
			Boolean(known && (ofFile[known[3]] || ofFile[known[4]] || matches(known[5]) || matches(known[6]))));
	});
}

class Search {
	/**
	 * @param {TreeNode} zoomed
	 * @param {Choices} choices
	 */
	constructor(zoomed, choices) {
		const { samples } = zoomed.tree;
		/** @type {Uint8Array | null} by frame */
		this.matches = null;
		this.summary = "";
		/** Where the table finds the matches. */
		this.samples = samples;
		this.rows = zoomed.rows;
		/** @type {Partial<Choices> | null} what brings a match into view, if none is */
		this.reveal = null;
		try {
			this.matches = choices.search ? matchFrames(samples.dataset, choices.search) : null;
		} catch (error) {
			if (!(error instanceof SyntaxError))
				throw error;
			this.summary = "Not a regular expression";
		}
		if (this.matches)
			this.locate(this.matches, choices);
	}

	/**
	 * @param {Uint8Array} matches
	 * @param {Choices} choices
	 */
	locate(matches, choices) {
		const { samples } = this, { dataset } = samples;
		const whole = samples.profile.mode === "all" ? samples : new Samples(dataset, { ...choices, all: true });
		const anywhere = whole.matching(whole.rows, matches), inView = samples.matching(this.rows, matches);
		/** @type {(rows: number[]) => string} */
		const describe = rows => describeAmounts(samples, samples.sum(rows));
		this.summary = anywhere.length ? `Matched ${describe(anywhere)}` : "No function matches";
		if (inView.length === anywhere.length)
			return;
		if (inView.length) {
			this.summary += `; ${describe(inView)} in this view`;
			return;
		}
		const isHidden = !samples.matching(samples.rows, matches).length;
		this.summary += `, ${isHidden ? "in hidden frames" : "outside this view"}. Enter shows it.`;
		this.reveal = { zoom: [], focus: -1, all: choices.all || isHidden || samples === whole };
		this.samples = whole;
		this.rows = whole.rows;
	}
}
