// The controls that `smolder serve` puts above a page. Every choice leads to a new address.

/**
 * @param {HTMLFormElement} form
 * @param {Record<string, string>} changes
 */
function followStoreForm(form, changes) {
	const parts = [...form.querySelectorAll("select")].map(({ name, value }) => `${name}=${value}`);
	const shown = new URLSearchParams(location.search);
	for (const { name, value, defaultValue } of form.querySelectorAll("input")) {
		// A local time is ambiguous when the clocks go back, so one that is unchanged keeps its number.
		const kept = value === defaultValue && shown.get(name);
		parts.push(`${name}=${encodeURIComponent(changes[name] || kept || value)}`);
	}
	location.assign(`${location.pathname}?${parts.filter(part => !part.endsWith("=")).join("&")}`);
}

/**
 * @param {HTMLFormElement} form
 * @param {HTMLElement} strip
 */
function bindStoreTimeline(form, strip) {
	const bars = [...strip.querySelectorAll("div")];
	let start = -1;
	/** @type {(event: PointerEvent) => number} */
	const barAt = event => bars.slice(1).filter(bar => bar.getBoundingClientRect().left <= event.clientX).length;
	/** @type {(event: PointerEvent) => HTMLElement[]} */
	const dragged = event => bars.slice(Math.min(start, barAt(event)), Math.max(start, barAt(event)) + 1);
	strip.onpointerdown = event => {
		start = event.button === 0 ? barAt(event) : -1;
		strip.setPointerCapture(event.pointerId);
	};
	strip.onpointermove = event => {
		const chosen = start < 0 ? [] : dragged(event);
		bars.forEach(bar => bar.classList.toggle("dragged", chosen.includes(bar)));
	};
	strip.onpointerup = event => {
		if (start < 0)
			return;
		const chosen = dragged(event);
		const prefix = event.shiftKey && form.querySelector("[name=base_since]") ? "base_" : "";
		start = -1;
		followStoreForm(form, {
			[`${prefix}since`]: chosen[0].dataset.since || "",
			[`${prefix}until`]: chosen[chosen.length - 1].dataset.until || "",
		});
	};
}

function startStoreControls() {
	const store = /** @type {HTMLElement} */ (document.getElementById("store"));
	const form = store.querySelector("form"), strip = store.querySelector(".history");
	// "The last hour" becomes that very hour, so that whoever gets the address sees the same.
	if (store.dataset.address)
		history.replaceState(null, "", store.dataset.address + location.hash);
	store.onkeydown = event => event.stopPropagation();
	if (!form)
		return;
	form.onsubmit = event => {
		event.preventDefault();
		followStoreForm(form, {});
	};
	for (const select of form.querySelectorAll("select"))
		select.onchange = () => followStoreForm(form, {});
	if (strip instanceof HTMLElement)
		bindStoreTimeline(form, strip);
}

startStoreControls();
