"""For every tier: ends the run with one plain total, and holds CI to running every test."""
import os
import signal

import pytest
from _pytest.runner import runtestprotocol

import lanes
import stalls

pytest.register_assert_rewrite("harness")

# Markers of tests that are too slow for CI, and the targets that run them.
OPTIONAL = {"all_guests": "test-guests", "real_api_server": "test-kubernetes",
            "all_jits": "test-jits",
            "all_pythons": "test-pythons", "all_scripts": "test-scripts", "long": "test-long"}
TIMED_TRIES = 3


def pytest_addoption(parser):
    parser.addoption("--lane", choices=lanes.NAMES, help="only the tests of this lane")
    for marker in OPTIONAL:
        parser.addoption("--" + marker.replace("_", "-"), action="store_true",
                         help=f"also run tests marked {marker}")


def pytest_ignore_collect(collection_path, config):
    """What another lane's folder needs may not be built yet."""
    lane = config.getoption("lane")
    return (lane and lanes.FOLDERS.get(collection_path.name, lane) != lane) or None


def pytest_collection_modifyitems(config, items):
    lane = config.getoption("lane")
    left_out = [item for item in items if (lane and lanes.lane_of(item) != lane) or any(
        item.get_closest_marker(marker) and not config.getoption(marker) for marker in OPTIONAL)]
    config.hook.pytest_deselected(items=left_out)
    items[:] = [item for item in items if item not in left_out]


def pytest_configure(config):
    for marker, target in OPTIONAL.items():
        config.addinivalue_line("markers", f"{marker}: `make {target}` runs it")
    config.addinivalue_line("markers", "may_skip: needs what even a CI machine may not have")
    config.addinivalue_line("markers", "timed: it is run again if the machine stalled meanwhile")
    # A shell's background job ignores SIGINT, and so would every program that a test interrupts.
    signal.signal(signal.SIGINT, signal.default_int_handler)


def pytest_runtest_protocol(item, nextitem):
    """Only a stall that was seen earns another run. The test's own result plays no part in it."""
    if not item.get_closest_marker("timed"):
        return None
    item.ihook.pytest_runtest_logstart(nodeid=item.nodeid, location=item.location)
    for tries_left in reversed(range(TIMED_TRIES)):
        watch = stalls.Watch()
        reports = runtestprotocol(item, log=False, nextitem=nextitem)
        stall = watch.finish()
        if not stall or not tries_left:
            break
        item.warn(pytest.PytestWarning(f"run again, because {stall}"))
    for report in reports:
        item.ihook.pytest_runtest_logreport(report=report)
    item.ihook.pytest_runtest_logfinish(nodeid=item.nodeid, location=item.location)
    return True


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport(item):
    """In CI, a test that did not run has not passed."""
    report = (yield).get_result()
    if (report.skipped and os.environ.get("CI") and not hasattr(report, "wasxfail")
            and not item.get_closest_marker("may_skip")):
        report.outcome = "failed"
        report.longrepr = f"{report.longrepr[2]}, and CI allows no skips"


def pytest_unconfigure(config):
    reporter = config.pluginmanager.get_plugin("terminalreporter")
    if not reporter or not reporter.stats:
        return

    def tests(*outcomes):
        return {report.nodeid for outcome in outcomes for report in reporter.stats.get(outcome, [])}

    failed, skipped = tests("failed", "error"), tests("skipped", "xfailed")
    total = f"{len(tests('passed') - failed)} passed, {len(failed)} failed"
    reporter.write_line(total + (f", {len(skipped)} skipped" if skipped else ""))
