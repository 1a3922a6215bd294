// Making elements. Text only ever goes in as text, which the page's security policy enforces.
/* exported byId, make, setOptions, cycleOptions */

/**
 * @template {HTMLElement} T
 * @param {string} id
 * @param {new () => T} kind
 * @returns {T}
 */
function byId(id, kind) {
	const element = document.getElementById(id);
	if (!(element instanceof kind))
		throw new Error(`the page has no #${id}`);
	return element;
}

/**
 * @param {string} tag
 * @param {string} className
 * @param {(Node | string)[]} children
 */
function make(tag, className, ...children) {
	const element = document.createElement(tag);
	element.className = className;
	element.append(...children);
	return element;
}

/**
 * @param {HTMLSelectElement} select
 * @param {[string, string][]} options each one's value and text
 * @param {string} chosen
 */
function setOptions(select, options, chosen) {
	select.replaceChildren(...options.map(([value, text]) => new Option(text, value)));
	select.value = chosen;
}

/** @param {HTMLSelectElement} select */
function cycleOptions(select) {
	if (!select.offsetParent)
		return;
	select.selectedIndex = (select.selectedIndex + 1) % select.length;
	select.dispatchEvent(new Event("change"));
}
