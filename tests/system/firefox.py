"""Drives headless Firefox over Marionette, with the methods that bench/browser.py has."""
import json
import os
import socket
import subprocess
import tempfile
from pathlib import Path

from harness import TIMEOUT, wait_until

# It resolves no name and has no proxy, so its background services reach nothing.
PREFERENCES = {
    "marionette.port": 0, "network.dns.disabled": True, "network.proxy.type": 0,
    "network.trr.mode": 5, "network.captive-portal-service.enabled": False,
    "network.connectivity-service.enabled": False, "services.settings.server": "data:,",
    "datareporting.policy.dataSubmissionEnabled": False, "app.normandy.enabled": False,
    "browser.region.network.url": "", "media.gmp-manager.updateEnabled": False,
    "dom.push.connection.enabled": False, "dom.ipc.processPrelaunch.enabled": False,
}
# WebDriver's code points.
KEYS = {"Enter": "\ue006", "Escape": "\ue00c", "ArrowLeft": "\ue012", "ArrowUp": "\ue013",
        "ArrowRight": "\ue014", "ArrowDown": "\ue015", "Home": "\ue011", "Control": "\ue009"}


class Firefox:
    def __init__(self, firefox):
        self._home = tempfile.TemporaryDirectory(prefix="firefox-", ignore_cleanup_errors=True)
        home = Path(self._home.name)
        (home / "user.js").write_text("".join(
            f'user_pref("{key}", {json.dumps(value)});\n' for key, value in PREFERENCES.items()))
        self._process = subprocess.Popen(
            [firefox, "--headless", "--marionette", "--no-remote", "--profile", home],
            env={"PATH": os.environ["PATH"], "HOME": str(home), "TZ": "UTC",
                 "MOZ_HEADLESS_WIDTH": "1400", "MOZ_HEADLESS_HEIGHT": "900"},
            stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        try:
            port = home / "MarionetteActivePort"
            wait_until(lambda: port.exists() and port.read_text(), "Firefox to listen")
            with socket.create_connection(("127.0.0.1", int(port.read_text())), TIMEOUT) as link:
                self._link = link.makefile("rwb")
            self._receive()
            self.call("WebDriver:NewSession")
            self.call("WebDriver:SetWindowRect", width=1400, height=900)
        except BaseException:
            self._process.kill()
            raise

    def close(self):
        with self._home, self._process, self._link:
            self._process.terminate()

    def _receive(self):
        """A message is its length, a colon and JSON."""
        digits = b""
        while (byte := self._link.read(1)) not in (b":", b""):
            digits += byte
        return json.loads(self._link.read(int(digits)))

    def call(self, command, **parameters):
        text = json.dumps([0, 1, command, parameters]).encode()
        self._link.write(b"%d:%s" % (len(text), text))
        self._link.flush()
        _, _, error, result = self._receive()
        if error:
            raise RuntimeError(f"{command}: {error['message']}")
        return result

    def open(self, path, fragment=""):
        for url in ("about:blank", path.resolve().as_uri() + fragment):
            self.call("WebDriver:Navigate", url=url)
        self.await_paint()

    def evaluate(self, expression):
        return self.call("WebDriver:ExecuteScript", script=f"return {expression}", args=[])["value"]

    def await_paint(self):
        self.evaluate("new Promise(done => requestAnimationFrame(() => setTimeout(done)))")

    def _perform(self, kind, actions):
        self.call("WebDriver:PerformActions",
                  actions=[{"type": kind, "id": kind, "actions": actions}])

    def _keys(self, steps):
        self._perform("key", [{"type": kind, "value": KEYS.get(key, key)} for kind, key in steps])

    def press(self, *keys):
        self._keys((kind, key) for key in keys for kind in ("keyDown", "keyUp"))

    def paste(self):
        self._keys([("keyDown", "Control"), ("keyDown", "v"), ("keyUp", "v"), ("keyUp", "Control")])

    def drag(self, start, end, clicks=1):
        to_start, to_end = ({"type": "pointerMove", "x": int(x), "y": int(y)}
                            for x, y in (start, end))
        down, up = ({"type": kind, "button": 0} for kind in ("pointerDown", "pointerUp"))
        self._perform("pointer", [to_start, down, to_end, up] if start != end else
                      [to_start] + [down, up] * clicks)
        self.call("WebDriver:ReleaseActions")
