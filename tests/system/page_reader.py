"""The flame graph page as a person meets it, in either browser."""
from browser import Browser
from firefox import Firefox

ROW_HEIGHT = 19


class Reader:
    """Reads what a person would see, and acts only by the mouse and the keyboard."""

    def each(self, selector, expression):
        return self.evaluate(f"[...document.querySelectorAll({selector!r})].map(e => {expression})")

    def text(self, selector):
        return self.each(selector, "e.textContent")[0]

    @property
    def details(self):
        return self.each("#details > *", "e.textContent")

    @property
    def table(self):
        rows = self.each("#rows tr", "[...e.cells].flatMap(c => [...c.childNodes])"
                                     ".map(n => n.textContent).filter(Boolean)")
        return {row[-1]: row[:-1] for row in rows}

    def middle(self, selector, index=0):
        box = self.each(selector, "e.getBoundingClientRect().toJSON()")[index]
        return box["x"] + box["width"] / 2, box["y"] + box["height"] / 2

    def click(self, selector, index=0, clicks=1):
        self.drag(*[self.middle(selector, index)] * 2, clicks)

    def click_frame(self, share, depth):
        (box,) = self.each("#canvas", "e.getBoundingClientRect().toJSON()")
        self.drag(*[(box["x"] + share * box["width"], box["y"] + (depth + 0.5) * ROW_HEIGHT)] * 2)

    def pixel(self, share, depth):
        """Red, green and blue, from below the frame's text; None where there is no frame."""
        self.await_paint()
        *color, alpha = self.evaluate(f"[...canvas.getContext('2d').getImageData({share} * "
                                      f"canvas.width, {(depth + 1) * ROW_HEIGHT - 2}, 1, 1).data]")
        return color if alpha else None


class Page(Reader, Browser):
    pass


class FirefoxPage(Reader, Firefox):
    pass
