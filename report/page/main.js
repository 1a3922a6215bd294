// Starts the page, and ties its controls and keys to what they do.

/** @param {App} app */
function toggleTheme(app) {
	const root = document.documentElement;
	root.dataset.theme = root.dataset.theme === "dark" ? "light" : "dark";
	app.graph.draw();
}

/** @param {App} app */
function copyStack({ graph: { current }, dataset }) {
	const frames = current ? current.path() : [];
	/** @type {(outcome: string) => void} */
	const say = outcome => {
		byId("outcome", HTMLElement).textContent = outcome;
	};
	if (!frames.length) {
		say("Nothing to copy: point at a frame first.");
		return;
	}
	const text = frames.map(frame => dataset.nameOf(frame)).join("\n");
	// There is no clipboard over plain HTTP.
	Promise.resolve().then(() => navigator.clipboard.writeText(text)).then(
		() => say(`Copied the stack of ${dataset.nameOf(frames[frames.length - 1])}.`),
		() => say("The browser does not allow copying."));
}

/**
 * A key in a closed list changes its value at once, so only Enter, or a choice from the open list,
 * adds the filter.
 * @param {App} app
 */
function bindFilter(app) {
	const select = byId("filter", HTMLSelectElement);
	let isKeyDown = false;
	const add = () => {
		app.choose({ filters: new Map([...app.choices.filters, JSON.parse(select.value)]) });
		app.graph.element.focus();
	};
	select.onkeydown = event => {
		// These open the list, which takes the keys from then on.
		isKeyDown = !event.altKey && !["Enter", "F4"].includes(event.key) && (event.key !== " " || select.value !== "");
		if (event.key === "Enter" && select.value) {
			event.preventDefault();
			add();
		}
	};
	select.onkeyup = select.onpointerdown = () => {
		isKeyDown = false;
	};
	select.onchange = () => !isKeyDown && select.value && add();
	select.onblur = () => {
		select.value = "";
	};
}

/** @param {App} app */
function bindControls(app) {
	/** @type {Record<string, (value: string) => Partial<Choices>>} */
	const selects = {
		type: value => ({ type: Number(value) }),
		group: group => ({ group }),
		width: width => ({ width }),
	};
	/** @type {Record<string, () => void>} */
	const buttons = {
		"invert": () => app.choose({ inverted: !app.choices.inverted }),
		"fold": () => app.choose({ folded: !app.choices.folded }),
		"reset": () => app.choose(app.plain()),
		"theme": () => toggleTheme(app),
		"all-frames": () => app.toggleFrames(),
		"show-table": () => app.choose({ table: !app.choices.table }),
		"show-help": () => byId("help", HTMLDialogElement).showModal(),
	};
	for (const [id, changesOf] of Object.entries(selects)) {
		const select = byId(id, HTMLSelectElement);
		select.onchange = () => app.choose(changesOf(select.value));
	}
	for (const [id, action] of Object.entries(buttons))
		byId(id, HTMLElement).onclick = action;
	const search = byId("search", HTMLInputElement);
	search.oninput = () => app.choose({ search: search.value });
}

/**
 * @param {App} app
 * @returns {Record<string, () => unknown>} those that work wherever nothing is being typed
 */
function pageKeys(app) {
	const { graph } = app;
	/** @type {(id: string) => () => void} */
	const click = id => () => byId(id, HTMLElement).click();
	/** @type {(id: string) => () => void} */
	const cycle = id => () => cycleOptions(byId(id, HTMLSelectElement));
	return {
		"i": click("invert"), "x": click("fold"), "0": click("reset"), "d": click("theme"), "b": click("show-table"),
		"?": click("show-help"), "t": cycle("type"), "g": cycle("group"), "w": cycle("width"), "a": click("all-frames"),
		"/": () => byId("search", HTMLInputElement).focus(),
		"l": () => byId("filter", HTMLElement).focus(),
		"r": () => app.timeline.element.focus(),
		"n": () => app.moveToMatch(1),
		"N": () => app.moveToMatch(-1),
		"f": () => graph.current && app.focusOn(graph.current.frame),
		"c": () => copyStack(app),
	};
}

/**
 * @param {App} app
 * @returns {Record<string, () => unknown>} those that other controls have their own use for
 */
function graphKeys(app) {
	const { graph } = app;
	return {
		ArrowLeft: () => graph.moveAcross(-1),
		ArrowRight: () => graph.moveAcross(1),
		ArrowUp: () => graph.moveTo(graph.cursor && graph.cursor.parent),
		ArrowDown: () => graph.moveTo(graph.cursor && graph.cursor.children()[0]),
		Enter: () => graph.cursor && app.choose({ zoom: graph.cursor.path() }),
	};
}

/**
 * @param {App} app
 * @param {KeyboardEvent} event
 */
function actionOf(app, { key, target }) {
	const { graph } = app;
	if (target instanceof HTMLInputElement && key === "Enter")
		return () => {
			graph.element.focus();
			app.moveToMatch(1);
		};
	if (key === "Escape" && target instanceof HTMLSelectElement)
		return () => graph.element.focus();
	if (key === "Escape")
		return () => {
			app.back();
			graph.element.focus();
		};
	if (target instanceof HTMLInputElement || target instanceof HTMLSelectElement)
		return undefined;
	const isOurs = key !== "Enter" || target === graph.element || target === document.body;
	return pageKeys(app)[key] || (isOurs ? graphKeys(app)[key] : undefined);
}

/** @param {App} app */
function bindKeys(app) {
	addEventListener("keydown", event => {
		if (event.defaultPrevented || event.ctrlKey || event.metaKey || event.altKey ||
			byId("help", HTMLDialogElement).open)
			return;
		const action = actionOf(app, event);
		if (action) {
			event.preventDefault();
			byId("outcome", HTMLElement).textContent = "";
			action();
		}
	});
}

function start() {
	const dataset = new Dataset(JSON.parse(byId("data", HTMLScriptElement).text));
	const { title, firstType } = dataset.data, isDiff = Boolean(dataset.types[firstType].type.after);
	const dark = matchMedia("(prefers-color-scheme: dark)");
	document.documentElement.dataset.theme = dark.matches ? "dark" : "light";
	document.body.classList.toggle("diff", isDiff);
	document.title = title;
	Object.assign(byId("title", HTMLElement), { textContent: title, title });
	byId("legend", HTMLElement).replaceChildren(...legendOf(isDiff));
	byId("width-control", HTMLElement).hidden = !isDiff;
	setOptions(byId("type", HTMLSelectElement),
		dataset.types.map(({ type }, index) => [String(index), type.name]), String(firstType));

	const app = new App(dataset);
	bindControls(app);
	bindFilter(app);
	bindKeys(app);
	app.graph.element.focus();
}

start();
