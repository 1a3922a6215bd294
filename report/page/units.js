// Values and times as people read them, and as report/units.c writes them.
/* exported formatValue, formatChange, formatShare, formatRate, formatTime */

/** @type {[string, string, number][]} */
const TIME_UNITS = [
	["hours", "h", 3600e9], ["minutes", "min", 60e9], ["seconds", "s", 1e9],
	["milliseconds", "ms", 1e6], ["microseconds", "us", 1e3], ["nanoseconds", "ns", 1],
];
const BYTE_UNITS = ["B", "KiB", "MiB", "GiB", "TiB", "PiB"];

/** @param {number} ns */
function formatDuration(ns) {
	// 90 s reads better than 1.50 min.
	const unit = TIME_UNITS.find(([, , size]) => ns >= size * (size > 1e9 ? 10 : 1) && size > 1);
	return unit ? `${(ns / unit[2]).toFixed(2)} ${unit[1]}` : `${ns.toFixed(0)} ns`;
}

/** @param {number} bytes */
function formatBytes(bytes) {
	let unit = 0;
	for (; bytes >= 1024 && unit + 1 < BYTE_UNITS.length; unit++)
		bytes /= 1024;
	return `${bytes.toFixed(unit ? 1 : 0)} ${BYTE_UNITS[unit]}`;
}

/** @param {number} count */
function formatCount(count) {
	if (count < 10)
		return String(Number(count.toPrecision(2)));
	return count.toFixed(0).replace(/\B(?=(\d{3})+$)/g, ",");
}

/**
 * @param {number} value
 * @param {string} unit a pprof unit's name
 * @returns {string}
 */
function formatValue(value, unit) {
	if (value < 0)
		return "-" + formatValue(-value, unit);
	if (unit === "bytes")
		return formatBytes(value);
	const time = TIME_UNITS.find(([name]) => name === unit);
	return time && value ? formatDuration(value * time[2]) : formatCount(value);
}

/**
 * @param {number} value
 * @param {string} unit
 */
function formatChange(value, unit) {
	return (value > 0 ? "+" : "") + formatValue(value, unit);
}

/**
 * @param {number} part
 * @param {number} whole
 */
function formatShare(part, whole) {
	const percent = whole ? 100 * part / whole : 0;
	return `${percent.toFixed(percent && Math.abs(percent) < 1 ? 2 : 1)}%`;
}

/**
 * @param {number} perSecond
 * @param {TypeData} type
 */
function formatRate(perSecond, type) {
	if (type.name === "cpu" && type.unit === "nanoseconds")
		return `${(perSecond / 1e9).toFixed(2)} cores`;
	return `${formatValue(perSecond, type.unit)}/s`;
}

/**
 * "2030-01-31 23:59:00", in the reader's time zone.
 * @param {number} unixMs
 */
function formatTime(unixMs) {
	const local = new Date(unixMs - new Date(unixMs).getTimezoneOffset() * 60e3);
	return local.toISOString().slice(0, 19).replace("T", " ");
}
