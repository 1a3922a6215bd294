"""Flame graphs: the page in headless Chromium and Firefox, and the SVG in an XML parser."""
import re
import shutil
from contextlib import closing
from xml.etree import ElementTree

import pytest

import harness
from browser import SHIFT
from harness import SECOND, wait_until
from offline import CPU, PYTHON_SERVICE, answer, pprof, run, write_window
from page_reader import FirefoxPage, Page

START = 1_700_000_000  # 2023-11-14 22:13:20 in UTC, which the browser is in
MIB = 1 << 20
FILES = {"sys_read": "@[kernel]", "read": "@/usr/lib/libc.so.6", "script": "@[jit]",
         "[truncated]": "@"}
HOSTILE = {"</script><script>window.ran=1</script>": None, "<!--<script>": None,
           "<img src=x onerror=window.ran=1>": None, "a\"b\\c&amp;]]>": None, "__proto__": None,
           "\x1b[31mred\n": r"\x1b[31mred\x0a", "\u202egpj.exe": r"\xe2\x80\xaegpj.exe"}
ALL = ["--frames=all"]
SVG = "{http://www.w3.org/2000/svg}"


def timeless(types, rows):
    return pprof(types, rows, start=0, seconds=0, period=0)


def cpu_rows(*samples):
    return [([name + FILES.get(name, "") for name in stack.split(";")],
             [count, count * SECOND // 100], {"comm": comm}) for stack, count, comm in samples]


def cpu_profile(*samples):
    return timeless(CPU, cpu_rows(*samples))


def heap_rows(**in_use_mib):
    return [(f"main;{comm}_cache", [1, 10 * MIB, 1, mib * MIB], {"comm": comm})
            for comm, mib in in_use_mib.items()]


SERVICE = cpu_profile(("main;serve;parse;parse;parse", 400, "web"), ("main;serve", 100, "web"),
                      ("main;serve;read;sys_read", 200, "web"), ("main;script;parse", 250, "job"),
                      ("[truncated];read", 50, "job"))
BEFORE = "main;grows 1000\nmain;shrinks 3000\nmain;steady 2000\nmain;vanishes 1000\n"
AFTER = "main;grows 3500\nmain;shrinks 1000\nmain;steady 2050\nmain;appears 450\n"


@pytest.fixture
def draw(tmp_path):
    """Runs a command on inputs, each a folder, folded stacks or a profile. Gives what it wrote."""
    def write(command, *inputs, suffix="html", name="input", flags=()):
        paths, out = [], tmp_path / f"out.{suffix}"
        for each in inputs:
            paths.append(each if hasattr(each, "is_dir") else tmp_path / f"{name}{len(paths)}")
            if each is not paths[-1]:
                paths[-1].write_bytes(each.encode() if isinstance(each, str) else each)
        run(command, *paths, *flags, "-o", out)
        return out
    return write


@pytest.fixture(scope="module")
def browser():
    with closing(Page(harness.need("chromium"))) as page:
        yield page


@pytest.fixture
def show(browser, draw):
    """Opens a page, which must then ask for nothing else and throw nothing."""
    def open_page(*args, theme="light", **options):
        browser.open(draw(*args, **options), theme)
        return browser
    yield open_page
    urls = [sent["request"]["url"] for sent in browser.reported("Network.requestWillBeSent")]
    assert [url.split(":")[0] for url in urls if url != "data:,"] == ["file"]
    assert not browser.reported("Runtime.exceptionThrown")
    assert "error" not in [log["entry"]["level"] for log in browser.reported("Log.entryAdded")]


@pytest.fixture(scope="module")
def firefox():
    with closing(FirefoxPage(shutil.which("firefox-esr") or harness.need("firefox"))) as page:
        yield page


@pytest.fixture(params=["chromium", "firefox"])
def show_in_either(request, draw):
    if request.param == "chromium":
        return request.getfixturevalue("show")

    def open_page(*args, **options):
        page = request.getfixturevalue("firefox")
        page.open(draw(*args, **options))
        return page
    return open_page


def test_table_counts_recursion_once_and_sorts(show):
    page = show("report", SERVICE, flags=ALL)
    assert page.text("#summary") == "cpu: 10.00 s"
    assert page.table["parse"] == ["6.50 s", "65.0%", "6.50 s", "65.0%"]
    assert page.table["read"] == ["500.00 ms", "5.0%", "2.50 s", "25.0%"]
    assert list(page.table)[:3] == ["parse", "sys_read", "serve"]
    page.click("th button", 1)
    assert list(page.table)[:3] == ["main", "serve", "parse"]
    page.click("th button", 1)
    assert list(page.table)[0] == "[truncated]"
    assert page.each("#timeline, #notice", "e.hidden") == [True, True]


def test_frames_are_as_wide_as_their_values_and_a_click_zooms(show):
    page = show("report", SERVICE, flags=ALL)
    assert page.pixel(0.39, 5) and not page.pixel(0.41, 5)
    page.click_frame(0.5, 3)
    assert page.details == ["read", "total 2.00 s (20.0%)", "system", "/usr/lib/libc.so.6"]
    assert page.pixel(0.01, 4) == page.pixel(0.99, 4) is not None
    assert set(page.table) == {"main", "serve", "read", "sys_read"}
    page.press("Escape")
    assert len(page.table) == 7
    page.press("x")
    assert page.pixel(0.39, 3) and not page.pixel(0.39, 4)
    assert page.table["parse"] == ["6.50 s", "65.0%", "6.50 s", "65.0%"]


def test_classes_have_the_colours_of_the_legend_in_both_themes(show):
    page = show("report", SERVICE, theme="dark", flags=ALL)
    places = {"native": (0.2, 2), "system library": (0.5, 3), "kernel": (0.5, 4),
              "interpreted or JIT": (0.8, 2), "marker": (0.97, 1)}
    for is_dark in (True, False):
        legend = dict(page.each("#legend span", "[e.textContent, getComputedStyle(e.firstChild)"
                                                ".backgroundColor.match(/\\d+/g).map(Number)]"))
        for name, place in places.items():
            color = page.pixel(*place)
            assert name == min(legend, key=lambda each: sum(
                (a - b) ** 2 for a, b in zip(legend[each], color)))
            assert (sum(color) < 384) == is_dark
        page.press("d")


def test_keyboard_moves_zooms_inverts_and_focuses(show_in_either):
    page = show_in_either("report", SERVICE, flags=ALL)
    page.press("ArrowDown", "ArrowDown")
    assert page.details == ["serve", "total 7.00 s (70.0%)", "self 1.00 s (10.0%)", "native",
                            "/bin/app"]
    page.press("ArrowRight", "Enter")
    assert set(page.table) == {"main", "script", "parse"}
    page.press("i", "ArrowDown")
    assert page.details[:3] == ["parse", "total 6.50 s (65.0%)", "self 6.50 s (65.0%)"]
    page.press("ArrowDown", "ArrowRight")
    assert page.details[:2] == ["script", "total 2.50 s (25.0%)"]
    page.click("#rows tr", list(page.table).index("read"))
    assert page.text("#chips") == "callers of read"
    page.press("ArrowDown", "ArrowDown", "ArrowRight")
    assert page.details == ["[truncated]", "total 500.00 ms (5.0%)"]
    page.press("0", "t")
    assert page.text("#summary") == "samples: 1,000"
    page.press("?")
    assert page.each("#help", "e.open") == [True]
    page.press("Escape")
    assert page.each("#help", "e.open") == [False]


def test_search_counts_each_stack_once(show):
    page = show("report", SERVICE, flags=ALL)
    plain = page.pixel(0.2, 3)
    page.press(*"/PARSE", "Enter")
    assert page.text("#matched") == "Matched 6.50 s (65.0%)"
    assert list(page.table) == ["parse"] and page.details[0] == "parse"
    assert page.pixel(0.2, 3) != plain
    for search, summary in {"/^(sys_|scr)/": "Matched 4.50 s (45.0%)",
                            "[trunc": "Matched 500.00 ms (5.0%)", "/(/": "Not a regular expression",
                            "/^PARSE/i": "Matched 6.50 s (65.0%)",
                            "/^PARSE/": "No function matches", "libc.so": "Matched 2.50 s (25.0%)",
                            "zzz": "No function matches"}.items():
        page.press("Escape", "/", *search)
        assert page.text("#matched") == summary


def test_labels_group_and_filter(show):
    page = show("report", SERVICE, flags=ALL)
    page.press("g", "ArrowDown", "ArrowRight")
    assert page.details == ["comm=job", "total 3.00 s (30.0%)"]
    assert page.each("#filter optgroup option", "e.text") == ["web (7.00 s)", "job (3.00 s)"]
    page.press("l", "j", "Enter")
    assert (page.text("#chips"), page.text("#summary")) == ("comm=job", "cpu: 3.00 s")
    assert page.table["parse"][:2] == ["2.50 s", "83.3%"]
    page.click(".chip")
    assert page.text("#summary") == "cpu: 10.00 s"


def test_timeline_sums_flows_and_takes_the_last_snapshots(show, tmp_path):
    state = tmp_path / "state"
    for number, (start, seconds, count, heap) in enumerate([
            (0, 20, 1000, {"web": 100, "job": 7}), (20, 10, 1000, {"web": 100, "job": 9}),
            (30, 10, 2000, {"web": 100}), (100, 10, 100, {"web": 120})], 1):
        write_window(state, number, START + start, seconds, memory=heap_rows(**heap),
                     cpu=cpu_rows((f"main;step{number}", count, "web")))
    page = show("report", state)

    def bars():
        return [title.split(": ")[1] for title in page.each(".bar", "e.title")]

    assert page.text("#summary") == "cpu: 41.00 s"
    assert bars() == ["0.50 cores", "1.00 cores", "2.00 cores", "0.10 cores"]
    assert page.each(".bar", "e.matches('.after-gap')") == [False, False, False, True]
    page.drag(page.middle(".bar", 2), page.middle(".bar", 1))
    assert page.text("#chips") == "2023-11-14 22:13:40 to 22:14:00"
    assert list(page.table) == ["step3", "step2", "main"]
    page.press("t", "t")
    assert page.text("#summary") == "alloc_space: 30.0 MiB"
    page.press("t", "t")
    assert page.text("#summary") == "inuse_space: 109.0 MiB"
    assert bars() == ["107.0 MiB", "109.0 MiB", "100.0 MiB", "120.0 MiB"]
    page.press("r", "Home")
    assert page.text("#summary") == "inuse_space: 107.0 MiB"
    page.press("ArrowRight", "ArrowRight", modifiers=SHIFT)
    assert page.text("#summary") == "inuse_space: 109.0 MiB"
    page.press("Escape")
    assert page.text("#summary") == "inuse_space: 129.0 MiB"


@pytest.mark.parametrize("flags, last", [([], []), (["--focus=web_cache"], ["main;other"])])
def test_an_empty_snapshot_outdates_the_one_before(show, tmp_path, flags, last):
    labels = {"comm": "web", "pid": 1}
    for number, stacks in enumerate((["main;web_cache"], last), 1):
        write_window(tmp_path / "state", number, START + 10 * number, 10,
                     memory=[(stack, [1, 1, 1, MIB], labels) for stack in stacks],
                     lives={"memory": [] if last else [([], [SECOND, 0], labels)]})
    page = show("report", tmp_path / "state", flags=["--type=inuse_space", *flags])
    assert page.text("#summary") == "inuse_space: no samples"
    page.press("r", "Home")
    assert page.text("#summary") == "inuse_space: 1.0 MiB"


def test_diff_is_red_and_blue_and_faint_within_noise(show):
    page = show("diff", BEFORE, AFTER)
    assert page.table["grows"] == ["+2,500", "1,000", "3,500", "+2,500"]
    assert page.table["vanishes"] == ["-1,000", "1,000", "0", "-1,000"]
    assert page.table["steady"] == ["~+50", "2,000", "2,050", "~+50"]
    grows, steady, shrinks, vanishes = (page.pixel(x, 2) for x in (0.2, 0.5, 0.8, 0.93))
    assert grows[0] - grows[2] > 50 and 10 < steady[0] - steady[2] < 50
    assert max(page.pixel(0.5, 1)) - min(page.pixel(0.5, 1)) < 15
    assert vanishes[2] - vanishes[0] > shrinks[2] - shrinks[0] > 50
    page.press("ArrowDown", "ArrowDown", "ArrowRight")
    assert page.details[1] == "total 2,000 → 2,050, +50 (+2.5%, within noise)"
    page.press("w", "ArrowDown", "ArrowDown")
    assert page.details[0] == "shrinks"


def test_a_comparison_lists_what_grew_first(show):
    page = show("diff", "main;a;malloc 1000\nmain;b;malloc 9000\nmain;c 500\nmain;d 5000\n",
                "main;a;malloc 4000\nmain;b;malloc 6000\nmain;c 900\nmain;d 1000\n")
    assert list(page.table) == ["c", "a", "malloc", "b", "main", "d"]
    page.click("th button", 3)
    assert list(page.table)[:2] == ["a", "c"] and list(page.table)[-1] == "d"


def test_a_comparison_shows_its_pairings_and_no_value_that_was_not_measured(show, draw):
    sides = ("main;parse_v1;scan 1000\nmain;load;read 4000\n",
             "main;parse_v2;scan 1200\nmain;load;helper;read 4000\n")
    page = show("diff", *sides)
    assert page.table["parse_v2 was: parse_v1"][1:3] == ["1,000", "1,200"]
    assert page.table["helper"][1:3] == ["0", "4,000"] and "--no-pairing" in page.text("#notice")
    page.press("ArrowDown", "ArrowDown", "ArrowRight")
    assert page.details[0] == "parse_v2 was: parse_v1"
    assert page.details[0] in [box[0] for box in boxes_of(draw("diff", *sides, suffix="svg"))]


def test_a_python_service_opens_on_its_own_code_with_files_and_lines(show):
    page = show("report", PYTHON_SERVICE)
    assert {name: row[0] for name, row in page.table.items()} == {
        row["name"]: f"{row['self'] / SECOND:.2f} s" if row["self"] else "0"
        for row in answer("report", "--frames=auto", input=PYTHON_SERVICE)["functions"]}
    page.press("ArrowDown", "ArrowDown")
    assert page.details[0] == "handle (orders.py)"
    assert page.details[-1] == "/srv/shop/orders.py:3 (66.7%), 2 (33.3%)"
    page.press("f")
    assert page.each(".lines .entry", "e.textContent") == ["60.00 s (60.0%)orders.py:3",
                                                           "30.00 s (30.0%)orders.py:2"]
    page.press("0", *"/users.py")
    assert list(page.table) == ["handle (users.py)"]
    page.press("Escape", *"/dumps")
    assert page.text("#matched").startswith("Matched 60.00 s (60.0%), in hidden frames")
    page.click("#rows tr")
    assert page.each(".callees .name", "e.textContent") == ["encode"]
    page.press("0", "a")
    assert {"dumps", "malloc", "handle (orders.py)"} < set(page.table)


def test_a_python_comparison_opens_on_its_own_code(show):
    page = show("diff", PYTHON_SERVICE, PYTHON_SERVICE)
    assert "dumps" not in page.table and "handle (users.py)" in page.table
    page.press("a")
    assert "dumps" in page.table


RECURSIVE = ("main;walk;walk;leaf 379\nmain;walk;leaf 128\nmain;walk;visit;walk;emit 40\n"
             "main;walk;walk 7\nmain;start;walk 3\n")


@pytest.mark.parametrize("table, keys", [("callees", ""), ("callers", "i")])
def test_callers_and_callees_equal_the_command_lines_under_recursion(show, table, keys):
    page, found = show("report", RECURSIVE), answer("report", "--function=walk",
                                                    input=RECURSIVE.encode())
    expected = [(row["name"], str(row["total"])) for row in found[table]]
    page.click("#rows tr", list(page.table).index("walk"))
    assert [(name, figures.split()[0]) for figures, name in page.each(
        f".{table} .entry", "[...e.children].map(c => c.textContent)")] == expected
    page.press(*keys, "ArrowDown")
    assert page.details[1:3] == ["total 557 (100.0%)", "self 10 (1.8%)"]
    for step, (name, total) in enumerate(expected):
        page.press("ArrowRight" if step else "ArrowDown")
        assert (page.details[0], page.details[1].split()[1]) == (name, total)


@pytest.fixture
def minute(tmp_path):
    for number in range(1, 7):
        write_window(tmp_path / "state", number, START + 10 * number, 10, cpu=cpu_rows(
            ("main;serve;parse;scan", 100 * number, "web"), ("main;serve;draw", 500, "web"),
            ("main;mail", 200, "worker"), ("main;cron", 100, "job")))
    return tmp_path / "state"


def view_of(page):
    return (page.each("nav select, nav input", "e.value"), page.text("#chips"), page.table,
            page.each("nav button[aria-pressed]", "e.getAttribute('aria-pressed')"),
            page.each(".bar", "e.matches('.chosen')"), page.text("#summary"), page.details[0])


def test_the_address_holds_the_whole_view_for_links_and_back(show_in_either, minute, tmp_path):
    page = show_in_either("report", minute)
    plain = view_of(page)
    page.press("t", "g", "x", "l", *"web", "Enter", "r", "Home", "ArrowRight")
    page.click("th button", 1)
    page.click("#rows tr", list(page.table).index("parse"))
    page.press("i")
    earlier = view_of(page)
    page.press("ArrowDown", "ArrowDown", "Enter", *"/sca")
    view, fragment = view_of(page), page.evaluate("location.hash")
    assert view[1] == "comm=web2023-11-14 22:13:40 to 22:13:50callers of parse"
    page.evaluate("history.go(-2)")
    wait_until(lambda: view_of(page) == earlier, "Back to undo the search and the zoom")
    for wanted, link in ((plain, "#type=x&zoom=x&from=1&until=x&group=x&focus=x&width=x"),
                         (view, fragment)):
        copy = shutil.copy(tmp_path / "out.html", tmp_path / f"{len(link)}.html")
        page.open(copy, fragment=link)
        assert view_of(page) == wanted
    page.press("0", "t")
    assert view_of(page) == plain and not page.evaluate("location.hash")


def test_keys_in_the_filter_box_add_one_filter(show_in_either, minute):
    page = show_in_either("report", minute)
    page.press("l", "ArrowDown", "ArrowDown", "Escape")
    assert page.text("#chips") == ""
    page.press("l", *"wor")
    assert page.text("#chips") == ""
    page.press("Enter")
    assert page.text("#chips") == "comm=worker"


def test_escape_undoes_one_step(show_in_either, minute):
    page = show_in_either("report", minute)
    page.press("ArrowDown", "ArrowDown", "Enter", "ArrowDown", "Enter", "ArrowDown", *"/zz")
    page.press("Escape")
    assert (page.details[0], set(page.table)) == ("draw", {"main", "serve", "draw"})
    page.press("Escape")
    assert (page.details[0], len(page.table)) == ("draw", 5)
    page.press("Escape")
    assert len(page.table) == 7


def test_copying_a_stack_and_never_emptying_the_clipboard(show_in_either, minute):
    page = show_in_either("report", minute)
    page.press("ArrowDown", "ArrowDown", "c")
    wait_until(lambda: page.text("#outcome") == "Copied the stack of serve.", "the copy")
    page.press("ArrowUp", "ArrowUp", "c")
    assert page.text("#outcome").startswith("Nothing to copy")
    page.evaluate("document.body.appendChild(document.createElement('textarea')).focus()")
    page.paste()
    wait_until(lambda: page.each("textarea", "e.value") == ["main\nserve"], "the paste")


def test_a_double_click_focuses_its_row_and_the_timeline_follows(show_in_either, minute):
    page = show_in_either("report", minute)
    page.click("#rows tr", list(page.table).index("parse"), clicks=2)
    assert page.text("#chips") == "callees of parse"
    assert [title.split(": ")[1] for title in page.each(".bar", "e.title")] == [
        f"0.{number}0 cores" for number in range(1, 7)]
    x, y = page.middle(".bar", 4)
    page.drag(page.middle(".bar", 1), (x, y + 200))
    assert page.each(".bar", "e.matches('.chosen')") == [False] + [True] * 4 + [False]


def test_search_finds_what_is_outside_the_zoom(show, minute):
    page = show("report", minute)
    page.press("ArrowDown", "ArrowDown", "Enter", *"/mail")
    assert page.text("#matched").startswith("Matched 12.00 s (17.4%), outside this view")
    assert list(page.table) == ["mail"]
    page.press("Enter")
    assert (page.details[0], page.text("#matched")) == ("mail", "Matched 12.00 s (17.4%)")


def test_the_table_cuts_no_name(show):
    name = "shop::orders::Repository<Order>::load_with_customer_and_all_of_its_items"
    page = show("diff", f"{name} 1\n", f"{name} 2\n")
    ((width, needed),) = page.each("td.function", "[e.clientWidth, e.scrollWidth]")
    assert needed <= width > 250


def hostile_profile():
    return timeless([("</script>t", "<!--u")],
                    [(["main", name], [1], {"</script>k": name}) for name in HOSTILE])


def test_hostile_text_stays_text_in_the_page(show):
    page = show("report", hostile_profile(), name="<!--<script>\x1b")
    shown = {escaped or name for name, escaped in HOSTILE.items()}
    assert set(page.table) == shown | {"main"}
    assert set(page.each("#filter optgroup option", "e.text")) == {f"{s} (1)" for s in shown}
    assert page.text("#summary") == "</script>t: 7"
    assert r"<!--<script>\x1b" in page.text("#title")
    page.press("g", "ArrowDown")
    assert page.details[0] == "</script>k=<!--<script>"
    assert page.evaluate("[window.ran, document.scripts.length, document.images.length]") == [
        None, 2, 0]


def test_policy_forbids_requests_and_markup(browser, draw, server):
    browser.open(draw("report", SERVICE))
    assert browser.evaluate(f"""new Promise(done => {{
        onsecuritypolicyviolation = event => done(event.effectiveDirective);
        fetch({server.url!r}, {{mode: 'no-cors'}}).then(() => done('sent'), () => {{}});
    }})""") == "connect-src"
    with pytest.raises(RuntimeError, match="TrustedHTML"):
        browser.evaluate("document.body.innerHTML = '<b>'")


def signed_profile():
    return timeless([("delta", "bytes")], [("main;up", [3 << 60]), ("main;down", [-1 << 62]),
                                           ("main;rest", [1 << 60])])


def test_negative_and_huge_values_keep_their_widths(show):
    page = show("report", signed_profile())
    assert page.text("#summary") == "delta: 0 B"
    page.click_frame(0.49, 2)
    assert page.details[0] == "down" and page.table["down"][0] == "-4096.0 PiB"


def test_profile_without_samples_says_so(show):
    page = show("report", cpu_profile())
    page.press("ArrowDown", "Enter", "i", "f", "n")
    assert (page.text("#summary"), page.table) == ("cpu: no samples", {})


def many_stacks(count):
    return "".join(f"main;a{n % 500};b{n // 500};leaf{n % 2} 1\n" for n in range(count))


@pytest.mark.parametrize("command", ["report", "diff"])
def test_huge_profile_is_thinned_and_says_so(show, command):
    page = show(command, *[many_stacks(210_000)] * (2 if command == "diff" else 1))
    assert re.search(r"only the [\d,]+ heaviest stacks are whole", page.text("#notice"))
    page.press(*"/leaf1")
    assert "105,000" in page.table["leaf1"] and "210,000" in page.text("#summary")


def test_label_with_too_many_values_is_left_out(show):
    page = show("report", timeless([("hits", "count")], [
        (["main"], [1], {"span": str(n), "route": f"/{n % 2}"}) for n in range(50_002)]))
    assert page.text("#notice").endswith("left out: span.")
    assert page.each("#filter optgroup option", "e.text") == ["/0 (25,001)", "/1 (25,001)"]


def boxes_of(path):
    """Each frame's name, the rest of its tooltip, and the attributes of its rectangle."""
    root = ElementTree.parse(path).getroot()
    assert {each.tag for each in root.iter()} == {
        SVG + tag for tag in ("svg", "g", "title", "rect", "text")}
    return [(*group.find(SVG + "title").text.split("\n"), group.find(SVG + "rect").attrib)
            for group in root.iter(SVG + "g")]


def legend_of(path):
    top = list(ElementTree.parse(path).getroot())
    return {rect.get("fill"): text.text for rect, text in zip(top, top[1:])
            if rect.get("width") == "12"}


def span_of(rect):
    return round((float(rect["x"]) - 10) / 1180, 2), round(float(rect["width"]) / 1180, 2)


def test_svg_has_widths_tooltips_and_a_legend(draw):
    path = draw("report", SERVICE, suffix="svg", flags=ALL)
    boxes = [(name, figures, span_of(rect), legend_of(path)[rect["fill"]])
             for name, figures, rect in boxes_of(path)]
    assert len(boxes) == 12
    assert ("serve", "7.00 s, 70.00%", (0, 0.7), "native") in boxes
    assert ("sys_read", "2.00 s, 20.00%", (0.4, 0.2), "kernel") in boxes
    assert ("script", "2.50 s, 25.00%", (0.7, 0.25), "interpreted or JIT") in boxes


def test_svg_of_a_diff(draw):
    path = draw("diff", BEFORE, AFTER, suffix="svg")
    boxes = {name: (figures, span_of(rect)[1], legend_of(path)[rect["fill"]])
             for name, figures, rect in boxes_of(path)}
    assert boxes["grows"] == ("1,000 before, 3,500 after, +2,500", 0.32, "grew")
    assert boxes["vanishes"] == ("1,000 before, 0 after, -1,000", 0.07, "shrank")
    assert (boxes["steady"][2], boxes["main"][2]) == ("grew", "same; faint colours are noise")
    opacities = {name: float(rect.get("fill-opacity", 1)) for name, _, rect in boxes_of(path)}
    assert opacities["steady"] < 0.2 < 0.5 < opacities["grows"]


def test_svg_is_well_formed_whatever_the_names(draw):
    boxes = boxes_of(draw("report", hostile_profile(), suffix="svg", name="<&\x1b"))
    assert {box[0] for box in boxes[2:]} == {escaped or name for name, escaped in HOSTILE.items()}
    boxes = boxes_of(draw("report", f"a\uffffb;{'é&' * 9000} 1\n", suffix="svg"))
    assert [box[0] for box in boxes[1:]] == ["a\ufffdb", ("é&" * 100)[:199] + "…"]


def test_svg_keeps_values_that_cancel_apart(draw):
    boxes = boxes_of(draw("report", signed_profile(), suffix="svg"))
    assert [(name, span_of(rect)[1]) for name, _, rect in boxes] == [
        ("all", 1), ("main", 1), ("down", 0.5), ("up", 0.37), ("rest", 0.12)]


def test_svg_is_bounded(draw):
    wide = "".join(f"f{n}{';g' * 20} 1\n" for n in range(2000)) + f"deep{';g' * 1000} 500\n"
    path = draw("report", wide, suffix="svg")
    assert len(boxes_of(path)) <= 5000 and "Frames below row 256 are left out" in path.read_text()
