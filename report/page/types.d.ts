// What report/flame/data.c writes, and the types that the page's scripts share.

interface PageData {
	title: string;
	/** A frame is an index here. */
	functions: FunctionData[];
	classes: string[];
	files: string[];
	/** Lines of source, three numbers each: the frame, the index in `files`, and the line or 0. */
	places?: number[];
	/** As --frames was given. */
	frameMode: string;
	/** Whether functions have origins, and whether those are from --app. See profile/frames.h. */
	hasOrigins: boolean;
	appIsNamed: boolean;
	profiles: ProfileData[];
	/** Counted over the types of all profiles. */
	firstType: number;
	slots: Slot[];
	marks: Mark[];
	/** How much idle waiting the off-CPU profile lacks. */
	idleNote?: string;
	/** The label that has a sample's slot, counted from 1. */
	slotLabel: string;
	ownerKeys: string[];
	noiseDeviations: number;
}

/**
 * Its name, its index in `classes`, its origin, and its source and binary as indexes in `files`.
 * Then, if either applies, its name without a path, and the name that it had before.
 */
type FunctionData = [string, number, number, number, number, string?, string?];

interface Slot {
	startMs: number;
	endMs: number;
	coveredNs: number;
}

/** An incident, or else a new version. */
interface Mark {
	timeMs: number;
	isIncident: boolean;
	text: string;
}

interface ProfileData {
	/** Nodes count from 1. Node n has places[n - 1], and its parent is n - ups[n - 1], or 0. */
	ups: number[];
	/** Indexes of the page's `places`. A comparison has none of those, and these are frames. */
	places: number[];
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
	/** Whether runtime, library and kernel frames are shown. */
	all: boolean;
	/** A frame, or -1. */
	focus: number;
	/** The frames from the root to the one that fills the width. */
	zoom: number[];
	search: string;
	/** The title of the table's column to sort by, or "" for its usual order. */
	sort: string;
	reversed: boolean;
	table: boolean;
}

/** A rectangle in the graph. */
interface Box {
	node: TreeNode;
	x: number;
	width: number;
}
