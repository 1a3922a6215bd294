"""Which deaths of a guest earn another boot."""
import pytest

import guest

PANIC = "Kernel panic - not syncing: Fatal exception in interrupt"


@pytest.mark.filterwarnings("ignore:a guest's kernel died")
@pytest.mark.parametrize("console_text, boots", [
    (PANIC, guest.BOOT_TRIES), (f"{guest.BOOTED}\n{PANIC}", 1), (guest.BOOTED, 1), ("", 1)])
def test_only_a_death_before_the_script(tmp_path, console_text, boots):
    console, log = tmp_path / "console", tmp_path / "log"
    script = 'echo "$0" >"$1"; echo >>"$2"'
    guest.boot(["sh", "-c", script, console_text, console, log], console, 10)

    assert log.read_text() == "\n" * boots
