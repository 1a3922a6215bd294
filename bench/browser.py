"""Drives headless Chromium over its DevTools pipe, for the page's benchmark and its tests."""
import base64
import json
import os
import select
import subprocess
import tempfile
from pathlib import Path
from typing import Any

TIMEOUT = 90  # seconds; only a hang gets this far
CONTROL, SHIFT = 2, 8
FLAGS = ["--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync",
         "--disable-background-networking", "--disable-component-update", "--no-proxy-server",
         "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", "--disable-dev-shm-usage",
         "--remote-debugging-pipe"]
# Chromium reads commands from descriptor 3, and answers on 4.
WITH_PIPES = ["sh", "-c", 'exec "$@" 3<&0 4>&1 </dev/null >/dev/null 2>&1', "sh"]


class Browser:
    """One tab. `events` has what it has reported since the last open()."""

    def __init__(self, chromium: str, width: int = 1400, height: int = 800) -> None:
        self._home = tempfile.TemporaryDirectory(prefix="chromium-", ignore_cleanup_errors=True)
        as_root = ["--no-sandbox"] if os.geteuid() == 0 else []
        self._process = subprocess.Popen(
            [*WITH_PIPES, chromium, *FLAGS, *as_root, f"--user-data-dir={self._home.name}"],
            env={"PATH": os.environ["PATH"], "HOME": self._home.name, "TZ": "UTC"},
            stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0)
        self._unread, self._last_id = b"", 0
        self._session: dict[str, str] = {}
        self.events: list[dict[str, Any]] = []
        target = self.call("Target.createTarget", url="about:blank")
        self._session = self.call("Target.attachToTarget", flatten=True, **target)
        for domain in ("Page", "Runtime", "Network", "Log"):
            self.call(f"{domain}.enable")
        self.call("Emulation.setFocusEmulationEnabled", enabled=True)
        self.call("Emulation.setDeviceMetricsOverride", width=width, height=height,
                  deviceScaleFactor=1, mobile=False)

    def close(self) -> None:
        with self._home, self._process:  # it exits when its pipe closes
            pass

    def _receive(self) -> Any:
        pipe = self._process.stdout
        assert pipe
        while b"\0" not in self._unread:
            if not select.select([pipe], [], [], TIMEOUT)[0] or not (data := pipe.read(1 << 20)):
                self._process.kill()
                raise RuntimeError("Chromium does not answer")
            self._unread += data
        text, _, self._unread = self._unread.partition(b"\0")
        message = json.loads(text)
        if "method" in message:
            self.events.append(message)
        return message

    def call(self, method: str, **params: Any) -> Any:
        assert self._process.stdin
        self._last_id += 1
        session = {} if method.startswith("SystemInfo.") else self._session
        command = {"id": self._last_id, "method": method, "params": params, **session}
        self._process.stdin.write(json.dumps(command).encode() + b"\0")
        while (message := self._receive()).get("id") != self._last_id:
            pass
        if "error" in message:
            raise RuntimeError(f"{method}: {message['error']}")
        return message["result"]

    def cpu_seconds(self) -> dict[int, float]:
        """Of each of its processes."""
        return {each["id"]: each["cpuTime"]
                for each in self.call("SystemInfo.getProcessInfo")["processInfo"]}

    def reported(self, method: str) -> list[Any]:
        return [event["params"] for event in self.events if event["method"] == method]

    def open(self, path: Path | str, theme: str = "light", fragment: str = "") -> None:
        """Takes a file or a URL, and returns once the page has been painted."""
        self.call("Emulation.setEmulatedMedia",
                  features=[{"name": "prefers-color-scheme", "value": theme}])
        self.events.clear()
        url = path if isinstance(path, str) else path.resolve().as_uri()
        self.call("Page.navigate", url=url + fragment)
        self.await_load()

    def await_load(self) -> None:
        """Of the first page to load since `events` was last cleared."""
        while not self.reported("Page.loadEventFired"):
            self._receive()
        self.await_paint()

    def evaluate(self, expression: str) -> Any:
        answer = self.call("Runtime.evaluate", expression=expression, returnByValue=True,
                           awaitPromise=True)
        if "exceptionDetails" in answer:
            raise RuntimeError(f"{expression}: {answer['result']}")
        return answer["result"].get("value")

    def await_paint(self) -> None:
        self.evaluate("new Promise(done => requestAnimationFrame(() => setTimeout(done)))")

    def press(self, *keys: str, modifiers: int = 0) -> None:
        """Each is a character, or a name such as ArrowUp."""
        for key in keys:
            text = key if len(key) == 1 else "\r" if key == "Enter" else ""
            code = {"Tab": 9, "Enter": 13, "Escape": 27, "ArrowUp": 38, "ArrowDown": 40}.get(key, 0)
            for kind in ("keyDown", "keyUp"):
                self.call("Input.dispatchKeyEvent", type=kind, key=key, text=text,
                          modifiers=modifiers, windowsVirtualKeyCode=code)

    def paste(self) -> None:
        for kind in ("keyDown", "keyUp"):
            self.call("Input.dispatchKeyEvent", type=kind, key="v", modifiers=CONTROL,
                      windowsVirtualKeyCode=ord("V"))

    def drag(self, start: tuple[float, float], end: tuple[float, float], clicks: int = 1) -> None:
        for count in range(1, clicks + 1):
            for kind, (x, y) in (("mouseMoved", start), ("mousePressed", start),
                                 ("mouseMoved", end), ("mouseReleased", end)):
                self.call("Input.dispatchMouseEvent", type=kind, x=x, y=y, button="left",
                          clickCount=count)

    def screenshot(self) -> bytes:
        return base64.b64decode(self.call("Page.captureScreenshot")["data"])
