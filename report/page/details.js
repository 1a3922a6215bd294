// Amounts and frames in words.
/* exported briefly, describeAmounts, showDetails */

const SHOWN_LINES = 3;

/**
 * What is written in a frame that has room for it.
 * @param {TreeNode} node
 */
function briefly({ tree: { samples }, total }) {
	const { unit } = samples.type;
	return samples.isDiff ? formatChange(total.change, unit) : formatValue(total.value, unit);
}

/**
 * @param {Samples} samples
 * @param {Amounts} amounts
 */
function describeAmounts(samples, amounts) {
	const { unit } = samples.type, value = formatValue(amounts.value, unit);
	if (!samples.isDiff)
		return `${value} (${formatShare(amounts.value, samples.total.value)})`;
	const share = (amounts.change > 0 ? "+" : "") + formatShare(amounts.change, Math.abs(amounts.value));
	const remarks = [];
	if (amounts.change)
		remarks.push(amounts.value ? share : "new");
	if (amounts.change && samples.withinNoise(amounts))
		remarks.push("within noise");
	return `${value} \u2192 ${formatValue(amounts.after, unit)}, ` +
		`${formatChange(amounts.change, unit)} (${remarks.join(", ") || "same"})`;
}

/**
 * "/app/orders.py:12 (80%), 15 (20%)", or just the file.
 * @param {TreeNode} node
 */
function describePlace(node) {
	const lines = node.lines(), whole = node.breadth();
	if (!lines.length)
		return node.tree.samples.dataset.fileOf(node.frame);
	return lines.slice(0, SHOWN_LINES).map(({ file, line, weight }, i) =>
		(i && file === lines[i - 1].file ? "" : `${file}:`) + line +
		(lines.length > 1 ? ` (${formatShare(weight, whole)})` : "")).join(", ");
}

/** @param {TreeNode} node */
function describeNode(node) {
	const { samples } = node.tree, { dataset } = samples, self = node.self();
	const figures = [`total ${describeAmounts(samples, node.total)}`];
	if (self.value || self.after)
		figures.push(`self ${describeAmounts(samples, self)}`);
	if (dataset.classOf(node.frame) !== "marker")
		figures.push(dataset.classOf(node.frame));
	const place = describePlace(node);
	return [make("b", "name", dataset.titleOf(node.frame)), ...figures.map(text => make("span", "", text)),
		...place ? [make("span", "place", place)] : []];
}

/**
 * @param {TreeNode | null} node for the footer
 * @param {MouseEvent} [event] also for a tooltip there
 */
function showDetails(node, event) {
	const tooltip = byId("tooltip", HTMLElement);
	const parts = node ? describeNode(node) : [];
	byId("details", HTMLElement).replaceChildren(...parts);
	tooltip.hidden = !event;
	if (!event)
		return;
	tooltip.replaceChildren(...parts.map(part => part.cloneNode(true)));
	const { offsetWidth: width, offsetHeight: height } = tooltip, { clientX: x, clientY: y } = event;
	const top = y + 20 + height < innerHeight ? y + 20 : y - 10 - height;
	tooltip.style.transform = `translate(${Math.max(0, Math.min(x + 12, innerWidth - width - 8))}px, ${top}px)`;
}
