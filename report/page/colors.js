// The colours of frames. Their hues and the themes are in page.css.
/* exported Palette, legendOf */

const CLASS_LEGEND = [
	["native", "native"], ["system", "system library"], ["kernel", "kernel"],
	["interpreted", "interpreted or JIT"], ["marker", "marker"],
];
const CHANGE_LEGEND = [["grew", "grew"], ["shrank", "shrank"], ["marker", "same; faint colours are noise"]];

/** @param {boolean} isDiff */
function legendOf(isDiff) {
	return (isDiff ? CHANGE_LEGEND : CLASS_LEGEND).map(
		([name, text]) => make("span", "", make("i", `swatch ${name}`), text));
}

/**
 * From -1 to 1, and always the same for a name, so that neighbours differ.
 * @param {string} name
 */
function shadeOf(name) {
	let hash = 0;
	for (let i = 0; i < Math.min(name.length, 48); i++)
		hash = (hash * 31 + name.charCodeAt(i)) % 1009;
	return hash / 504 - 1;
}

/** That of the theme in force when it is made. */
class Palette {
	constructor() {
		const style = getComputedStyle(document.documentElement);
		this.ink = style.getPropertyValue("--ink");
		this.match = style.getPropertyValue("--match");
		this.light = parseFloat(style.getPropertyValue("--frame-light"));
		this.faint = parseFloat(style.getPropertyValue("--faint-light"));
		/** Hue and saturation, by name. */
		this.tones = Object.fromEntries([...CLASS_LEGEND, ...CHANGE_LEGEND].map(
			([name]) => [name, style.getPropertyValue(`--${name}`).trim().split(" ").map(parseFloat)]));
	}

	/**
	 * @param {TreeNode} node
	 * @returns {string}
	 */
	colorOf({ tree: { samples }, frame, total }) {
		const { dataset } = samples;
		if (!samples.isDiff) {
			const shade = shadeOf(dataset.nameOf(frame));
			return this.mix(dataset.classOf(frame), 7 * shade, this.light + 3 * shade);
		}
		if (!total.change)
			return this.mix("marker", 0, (this.light + this.faint) / 2);
		const strength = Math.abs(total.change) / (Math.abs(total.value) + Math.abs(total.after));
		return this.mix(total.change > 0 ? "grew" : "shrank", 0,
			this.faint + (this.light - this.faint) * (samples.withinNoise(total) ? 0.05 : 0.4 + strength));
	}

	/**
	 * @param {string} tone
	 * @param {number} turn of the hue
	 * @param {number} lightness
	 */
	mix(tone, turn, lightness) {
		const [hue, saturation] = this.tones[tone];
		return `hsl(${hue + turn} ${saturation}% ${lightness}%)`;
	}
}
