"""How reports lead to the user's code: namesakes, the application's view, lines and source."""
import os
import re

import pytest

from harness import HERE, SECOND
from offline import CPU, PYTHON_SERVICE, answer, error, folded, pprof, python_service, run, top


def costs(*args, stacks=None):
    data = pprof(CPU, [(stack, [1, SECOND]) for stack in stacks]) if stacks else PYTHON_SERVICE
    return {name: (self // SECOND, total // SECOND)
            for name, (self, total) in top(*args, input=data).items()}


def test_namesakes_get_as_much_of_their_path_as_tells_them_apart():
    assert set(costs(stacks=[
        "get@/app@/s/orders/views.py:1", "get@/app@/s/users/views.py:1", "get@/app@/s/db.py:1",
        "init@/l/liba.so", "init@/l/libb.so", "read@/app", "read@[kernel]",
        "[x.so+0x10]@/l/x.so#aa", "[x.so+0x10]@/l/x.so#bb"])) == {
        "get (orders/views.py)", "get (users/views.py)", "get (db.py)", "init (liba.so)",
        "init (libb.so)", "read", "[x.so+0x10] (aa)", "[x.so+0x10] (bb)"}


def test_a_function_is_one_row_before_and_after_its_lines_are_known():
    assert costs(stacks=["f@/app", "f@/app@/s/f.c:1", "f@/app@/s/f.c:2", "f@"]) == {"f": (4, 4)}


@pytest.mark.parametrize("pattern, total", [
    ("^handle$", 98), ("orders", 90), (r"users\.py", 8), ("handle (users.py)", 8),
    ("json/", 60), ("libc.so", 61), ("shop", 0), ("/srv/shop/", 99)])
def test_focus_matches_names_and_files(pattern, total):
    assert answer("report", "--focus", pattern, input=PYTHON_SERVICE)["total"] == total * SECOND


def test_text_charges_libraries_to_the_application_and_files_keep_every_frame():
    own = {"handle (orders.py)": (90, 90), "handle (users.py)": (8, 8), "<module>": (1, 99),
           "flush": (1, 1), "start_thread": (0, 1)}
    text = run("report", input=PYTHON_SERVICE).stdout.decode()

    assert costs("--frames=auto") == own
    assert re.findall(r"%  (\S[^%\n]*)$", text, re.M) == list(own) and "--frames all" in text
    assert costs()["page_fault"] == (60, 60)
    assert b"page_fault" in run("report", "--frames=all", input=PYTHON_SERVICE).stdout
    assert any("dumps" in stack for stack in folded(input=PYTHON_SERVICE))
    assert "keeps all frames" in error("report", "--frames=app", "--format=folded")


def test_a_library_function_has_its_whole_cost_in_any_view():
    found = answer("report", "--function=malloc", "--frames=auto", input=PYTHON_SERVICE)

    assert found["function"][0]["total"] == 60 * SECOND
    assert [row["name"] for row in found["callers"]] == ["encode"]
    assert "handle (orders.py), handle (users.py)" in error("report", "--function=handle",
                                                            input=PYTHON_SERVICE)


@pytest.mark.parametrize("stack, flags, kept", [
    ("JS:*run node:internal/main:1:1@[jit];JS:~serve /app/a.js:1:1@[jit];"
     "JS:*get /app/node_modules/x/i.js:1:1@[jit];Builtin:Add@[jit];v8::GC@/usr/bin/node", [],
     ["JS:~serve /app/a.js:1:1"]),
    ("py::f:/app/a.py@[jit];py::g:/usr/lib/python3.12/os.py@[jit]", [], ["py::f:/app/a.py"]),
    ("Interpreter@[jit];int shop.Cart.total(int)@[jit];int java.lang.String.length()@[jit]", [],
     ["int shop.Cart.total(int)"]),
    ("[truncated]@;f@[jit];[missing native frames]@;crc@/app/fast.so;memcpy@/lib/libc.so.6;[io]@",
     [], ["[truncated]", "f", "crc", "[io]"]),
    ("<module>@[runtime:python]@/venv/bin/shop:8;f@[runtime:python]@/venv/site-packages/shop/a.py:1"
     ";g@[runtime:python]@/usr/lib/python3.9/os.py:1", [], ["<module>", "f"]),
    ("m@[runtime:python]@/srv/manage.py:8;f@[runtime:python]@/venv/site-packages/shop/a.py:1;"
     "g@[runtime:python]@/venv/site-packages/orm/a.py:1", ["--app=/shop/"], ["f"]),
    ("main;read@/lib/libc.so.6;vfs_read@[kernel]", [], ["main", "read", "vfs_read"]),
    ("main;read@/lib/libc.so.6;vfs_read@[kernel]", ["--frames=app"], ["main"]),
])
def test_which_frames_are_the_applications(stack, flags, kept):
    found = answer("report", "--tree", "--frames=auto", *flags, input=pprof(CPU, [(stack, [1, 1])]))

    assert [row["name"] for row in found["tree"]] == kept


def test_lines_are_ranked_and_shown_beside_their_source(tmp_path):
    (tmp_path / "orders.py").write_text("def handle():\n\tprice()\n\treturn dumps('\x1b[2J')\n")
    lines = answer("report", "--lines", "--frames=auto", input=PYTHON_SERVICE)["lines"]
    text = run("report", "--function=orders", "--source-dir", tmp_path,
               input=PYTHON_SERVICE).stdout.decode()

    assert [(row["file"], row["line"], row["self"] // SECOND) for row in lines[:3]] == [
        ("/srv/shop/orders.py", 3, 60), ("/srv/shop/orders.py", 2, 30),
        ("/srv/shop/users.py", 5, 8)]
    assert re.search(r"30\.0% +2 +price\(\)\n.*60\.0% +3 +return dumps\('\\x1b\[2J'\)\n", text)
    assert b"--source-dir" in run("report", "--function=orders", input=PYTHON_SERVICE).stdout
    assert b"orders.py:2 in handle (orders.py):  price()" in run(
        "report", "--lines", input=python_service(tmp_path)).stdout
    assert "build the program with -g" in error("report", "--lines", input=b"main 1\n")


def test_a_profile_cannot_have_other_files_shown(tmp_path):
    for name in ("secret", "other.py", "outside.py"):
        (tmp_path / name).write_text("f = 'hunter2'\n")
    (tmp_path / "link.py").symlink_to("secret")
    os.mkfifo(tmp_path / "fifo.py")
    (tmp_path / "src").mkdir()

    def sources(frames, *flags):
        data = pprof(CPU, [(f"{name}@/app@{path}:1", [1, 1]) for name, path in frames])
        rows = answer("report", "--lines", *flags, input=data)["lines"]
        return [row.get("source") for row in rows]

    assert sources([("f", tmp_path / "outside.py")]) == ["f = 'hunter2'"]
    assert sources([("f", tmp_path / name) for name in ("secret", "link.py", "fifo.py", "src")]
                   + [("absent", tmp_path / "other.py")]) == [None] * 5
    assert sources([("f", "../outside.py"), ("f", tmp_path / "other.py")],
                   "--source-dir", tmp_path / "src") == [None] * 2


def test_a_real_programs_lines_are_those_of_its_source(smolder, build):
    path = smolder.capture("--frequency=999", "--", build("inlined", "-g"), 100).paths["cpu"]
    row = max(answer("report", path, "--function=second")["lines"], key=lambda it: it["total"])

    assert row["file"] == str(HERE / "programs/inlined.c") and "/* in second */" in row["source"]


def test_a_real_python_programs_summary_and_report_have_its_own_function_first(smolder, tmp_path):
    (tmp_path / "job.py").write_text("import json, time\n"
                                     "def export():\n"
                                     "    json.dumps([{'n': n} for n in range(9)] * 999)\n"
                                     "while time.process_time() < 1:\n"
                                     "    export()\n")
    command = "--frequency=499", "--", "/usr/bin/python3", tmp_path / "job.py"
    smolder.capture(*command[:3], "-c", "sum(range(5 * 10**6))")  # has the interpreter indexed
    capture = smolder.capture(*command)

    assert re.search(r"self +total .*\n.*%  export\n", capture.stderr)
    assert re.search(r"  line\n.*job\.py:3 in export:  json\.dumps",
                     run("report", capture.paths["cpu"], "--lines").stdout.decode())
