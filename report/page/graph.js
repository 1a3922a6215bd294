// The flame graph, root at the top. The canvas is only as large as what can be seen of it.
/* exported Graph */

const ROW_HEIGHT = 19;
const LEAST_WIDTH = 0.8;
const GRAPH_FONT = "12px ui-monospace, Menlo, Consolas, 'DejaVu Sans Mono', monospace";

class Graph {
	/**
	 * @param {(node: TreeNode) => void} onZoom
	 * @param {(node: TreeNode | null, event?: MouseEvent) => void} onPoint
	 */
	constructor(onZoom, onPoint) {
		this.element = byId("graph", HTMLElement);
		this.canvas = byId("canvas", HTMLCanvasElement);
		this.context = /** @type {CanvasRenderingContext2D} */ (this.canvas.getContext("2d"));
		this.onPoint = onPoint;
		/** @type {Box[][]} by depth, from the left */
		this.levels = [];
		/** @type {TreeNode | null} */
		this.zoomed = null;
		/** @type {TreeNode | null} where the keyboard is */
		this.cursor = null;
		/** @type {TreeNode | null} where the mouse is, until a key moves the cursor */
		this.pointed = null;
		/** @type {Uint8Array | null} by frame */
		this.matches = null;
		this.pending = 0;
		this.canvas.onclick = event => {
			const node = this.nodeAt(event);
			// By the second click of a double click, another frame has come under the pointer.
			if (node && event.detail < 2)
				onZoom(node);
		};
		this.canvas.onmousemove = event => {
			const node = this.nodeAt(event);
			this.pointed = node;
			this.canvas.style.cursor = node ? "pointer" : "";
			onPoint(node, event);
		};
		this.canvas.onmouseleave = () => {
			this.pointed = null;
			onPoint(null);
		};
		this.element.onscroll = () => this.draw();
		new ResizeObserver(() => {
			if (this.levels.length && this.levels[0][0].width !== this.element.clientWidth)
				this.layOut();
			this.draw();
		}).observe(this.element);
	}

	/** The frame that the footer describes, and that keys act on. */
	get current() {
		return this.pointed || this.cursor;
	}

	/** @param {TreeNode} zoomed */
	show(zoomed) {
		if (zoomed === this.zoomed) {
			this.draw();
			return;
		}
		this.zoomed = zoomed;
		this.layOut();
		// What is below the zoomed frame matters more than the full rows above it.
		const below = zoomed.depth * ROW_HEIGHT - this.element.scrollTop;
		if (below < 0 || below > this.element.clientHeight * 0.75)
			this.element.scrollTop = (zoomed.depth - 3) * ROW_HEIGHT;
		this.moveTo(zoomed);
	}

	layOut() {
		const { zoomed } = this, width = this.element.clientWidth;
		if (!zoomed)
			return;
		this.levels = [];
		for (let node = /** @type {TreeNode | null} */ (zoomed); node; node = node.parent)
			this.levels[node.depth] = [{ node, x: 0, width }];
		// Depth first, so that a branch's samples stay in the processor's cache.
		const todo = this.childBoxes(this.levels[zoomed.depth][0]).reverse();
		for (let box = todo.pop(); box; box = todo.pop()) {
			if (box.node.depth === this.levels.length)
				this.levels.push([]);
			this.levels[box.node.depth].push(box);
			todo.push(...this.childBoxes(box).reverse());
		}
		byId("extent", HTMLElement).style.height = `${this.levels.length * ROW_HEIGHT}px`;
	}

	/** @param {Box} parent */
	childBoxes({ node: parent, x, width: room }) {
		/** @type {Box[]} */
		const boxes = [];
		const children = parent.children(), scale = room / parent.breadth();
		for (const node of children) {
			const width = node.breadth() * scale;
			if (!(width >= LEAST_WIDTH))
				continue;
			boxes.push({ node, x, width });
			x += width;
		}
		return boxes;
	}

	/** However often it is asked to, it paints once for each refresh of the screen. */
	draw() {
		cancelAnimationFrame(this.pending);
		this.pending = requestAnimationFrame(() => this.paint());
	}

	paint() {
		const { canvas, context, element } = this, palette = new Palette();
		const height = Math.min(element.clientHeight, this.levels.length * ROW_HEIGHT);
		const top = element.scrollTop;
		canvas.width = element.clientWidth * devicePixelRatio;
		canvas.height = height * devicePixelRatio;
		canvas.style.height = `${height}px`;
		context.scale(devicePixelRatio, devicePixelRatio);
		context.translate(0, -top);
		context.font = GRAPH_FONT;
		const glyphWidth = context.measureText("m").width;
		for (const level of this.levels.slice(Math.floor(top / ROW_HEIGHT), Math.ceil((top + height) / ROW_HEIGHT)))
			for (const box of level)
				this.drawBox(box, palette, glyphWidth);
		const box = this.boxOf(this.cursor);
		if (box) {
			context.globalAlpha = 1;
			context.strokeStyle = palette.ink;
			context.lineWidth = 1.5;
			context.strokeRect(box.x + 0.75, box.node.depth * ROW_HEIGHT + 0.75,
				Math.max(box.width - 2, 1), ROW_HEIGHT - 2.5);
		}
	}

	/**
	 * @param {Box} box
	 * @param {Palette} palette
	 * @param {number} glyphWidth
	 */
	drawBox({ node, x, width }, palette, glyphWidth) {
		const { context, matches, zoomed } = this, { samples } = node.tree, y = node.depth * ROW_HEIGHT;
		const matched = matches && matches[node.frame];
		context.globalAlpha = !matched && (matches || (zoomed && node.depth < zoomed.depth)) ? 0.5 : 1;
		context.fillStyle = matched && !samples.isDiff ? palette.match : palette.colorOf(node);
		context.fillRect(x, y, width > 3 ? width - 1 : width, ROW_HEIGHT - 1);
		const room = Math.floor((width - 7) / glyphWidth);
		if (room < 3)
			return;
		const name = samples.dataset.titleOf(node.frame), figure = briefly(node);
		context.fillStyle = palette.ink;
		context.fillText(name.length > room ? name.slice(0, room - 1) + "\u2026" : name, x + 4, y + 13, width - 6);
		if (name.length + figure.length + 2 <= room) {
			context.globalAlpha *= 0.7;
			context.fillText(figure, x + width - 5 - figure.length * glyphWidth, y + 13);
		}
	}

	/** @param {TreeNode | null} node */
	boxOf(node) {
		return node && (this.levels[node.depth] || []).find(box => box.node === node);
	}

	/** @param {MouseEvent} event */
	nodeAt({ offsetX, offsetY }) {
		const level = this.levels[Math.floor((offsetY + this.element.scrollTop) / ROW_HEIGHT)] || [];
		const box = level.find(({ x, width }) => offsetX >= x && offsetX < x + width);
		return box ? box.node : null;
	}

	/** @param {TreeNode | null | undefined} node nothing happens unless it is shown */
	moveTo(node) {
		if (!node || !this.boxOf(node))
			return;
		const { element } = this, y = node.depth * ROW_HEIGHT;
		this.cursor = node;
		this.pointed = null;
		element.scrollTop = Math.min(y, Math.max(element.scrollTop, y + ROW_HEIGHT - element.clientHeight));
		this.draw();
		this.onPoint(null);
	}

	/** @param {number} by */
	moveAcross(by) {
		const level = this.cursor ? this.levels[this.cursor.depth] || [] : [];
		const box = level[level.findIndex(({ node }) => node === this.cursor) + by];
		this.moveTo(box && box.node);
	}

	/**
	 * Goes through the matches that are shown, widest first.
	 * @param {number} by
	 */
	moveToMatch(by) {
		const { matches } = this;
		const found = this.levels.flat().filter(({ node }) => matches && matches[node.frame])
			.sort((a, b) => b.width - a.width).map(({ node }) => node);
		const at = found.findIndex(node => node === this.cursor);
		this.moveTo(found[at < 0 ? 0 : (at + by + found.length) % found.length]);
	}
}
