// What report/flame_data.c writes, and the types that the page's scripts share.

interface PageData {
	title: string;
	/** Each function's name, and its index in `classes`. A frame is an index here. */
	functions: [string, number][];
	classes: string[];
	profiles: ProfileData[];
	/** Counted over the types of all profiles. */
	firstType: number;
	slots: Slot[];
	/** The label that has a sample's slot, counted from 1. */
	slotLabel: string;
	ownerKeys: string[];
	noiseDeviations: number;
}

interface Slot {
	startMs: number;
	endMs: number;
	coveredNs: number;
}

interface ProfileData {
	/** Nodes count from 1. Node n has frames[n - 1], and its parent is n - ups[n - 1], or 0. */
	ups: number[];
	frames: number[];
	/** Each sample's node. */
	leaves: number[];
	/** Each sample's index in `labelSets`. Empty if there is only one. */
	sets: number[];
	/** Keys and values in turn, as indexes in `words`. */
	labelSets: number[][];
	words: string[];
	types: TypeData[];
	/** How many samples kept their callers; 0 if all did. */
	wholeStacks: number;
	droppedLabels: string[];
}

interface TypeData {
	name: string;
	unit: string;
	snapshot: boolean;
	/** By sample. A comparison has all three, and `values` is what was before. */
	values: number[];
	after?: number[];
	variances?: number[];
}

interface LabelSet {
	labels: Map<string, string>;
	/** Its place in the timeline, or -1. */
	step: number;
	/** Whose snapshots these are, if that is known. */
	owner: string | null;
}

/** The first and the last step. */
type Steps = [number, number];

/** What the reader has chosen. */
interface Choices {
	type: number;
	filters: Map<string, string>;
	group: string;
	range: Steps | null;
	width: string;
	inverted: boolean;
	folded: boolean;
	/** A frame, or -1. */
	focus: number;
	/** The frames from the root to the one that fills the width. */
	zoom: number[];
	search: string;
}

/** A rectangle in the graph. */
interface Box {
	node: TreeNode;
	x: number;
	width: number;
}
