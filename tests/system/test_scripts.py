"""The frames of PHP, Ruby and Perl, against the stacks that each interpreter itself reports."""
import itertools
import json
import re
import shutil
import subprocess

import pytest

import interpreters
import stacks
from harness import BINARY, need
from interpreters import Interpreter
from test_python import assert_has_row, during, is_whole

SCENES = {"php": ["generator", "fiber", "forked"], "ruby": ["thread", "fiber", "forked"],
          "perl": ["evaluated", "thread", "forked"]}
SYSTEM = [pytest.param(Interpreter(language), id=language) for language in SCENES]
PLAIN = {"php": ["{main}", "plain", "Cart::total", "spin"],
         "perl": ["(main)", "main::plain", "Shop::Cart::total", "main::spin"],
         "ruby": ["<main>", "Array#each", "block in <main>", "Object#plain", "Shop::Cart.checkout",
                  "Shop::Cart#total", "Array#map", "block in Shop::Cart#total", "Object#spin"]}
CALLBACK = {"php": ["callback", "array_map", "{closure", "c_call", "native_call", "{closure",
                    "spin"],
            "perl": ["main::callback", "main::compare", "native_call", "main::__ANON__",
                     "native_call", "main::__ANON__", "main::spin"],
            "ruby": ["Object#callback", "Array#map", "block in Object#callback", "Kernel#c_call",
                     "native_call", "block (2 levels) in Object#callback", "Object#spin"]}


def is_call(frame):
    return frame.mapping is not None and frame.mapping.filename.startswith("[runtime:")


def calls_of(sample):
    return [frame for frame in stacks.user_frames(sample) if is_call(frame)]


def comparable(calls):
    """Ruby's backtraces have classes only from 3.4, and give a C method its caller's place."""
    return [(re.sub(r"[\w:]+[#.](?=\w+$)", "", name), file, line) for name, file, line in calls]


def is_true(sample, truth, interpreter):
    ours = [(frame.name, frame.file, frame.line) for frame in calls_of(sample)]
    while len(ours) > len(truth) and not ours[-1][1]:
        ours.pop()
    if len(ours) != len(truth):
        return False
    if interpreter.jit and ours[-1][2] == 0:
        ours[-1] = (*ours[-1][:2], truth[-1][2])
    ours = [(call[0], *true[1:]) if interpreter.language == "ruby" and call[1][:1] in "<" else call
            for call, true in zip(ours, truth)]
    return comparable(ours) == comparable(truth)


def outline(sample):
    """The calls and the extension's frames, in order. PHP 8.4 names a closure by its place."""
    return [re.sub(r"(?<={closure).*", "", frame.name) for frame in stacks.user_frames(sample)
            if frame.name not in ("Kernel#c_cpu_ms", "c_cpu_ms", "Integer#<", "Integer#+")
            and (is_call(frame) or frame.name.startswith("native_"))]


def is_named(sample):
    """From the first call on. A stripped extension's or library's frames are as in any program."""
    frames = itertools.dropwhile(lambda frame: not is_call(frame), stacks.user_frames(sample))
    return not any(re.match(r"\[(runtime:|anon|php|libruby|perl|libperl|renamed)", frame.name)
                   for frame in frames)


def assert_nearly_all(samples, is_right):
    wrong = [sample for sample in samples if not is_right(sample)]
    print(f"{stacks.count(samples) - stacks.count(wrong)} of {stacks.count(samples)} are right")

    assert stacks.count(samples) > 100
    # A scene has its name for a moment before and after its work.
    assert stacks.count(wrong) <= 5, " ".join(
        f"{frame.name}:{frame.line}" for frame in stacks.user_frames(
            max(wrong, key=lambda sample: sample.values["samples"])))


@pytest.fixture
def play(smolder, build):
    """Runs scenes of the workload. Gives the capture, and each scene's true stack."""
    def run(interpreter, scenes, *flags, ms=100, prefix=(), kinds=("cpu",)):
        command = [*prefix, *interpreter.command(build, "work")]
        # Frames are read once the interpreter has an index, which this leaves in the cache.
        smolder.capture("--frequency=999", "--lines-wait=1ms", "--", *command, 0)
        capture = smolder.capture("--frequency=1999", "--lines-wait=1ms", *flags, "--", *command,
                                  ms, *scenes, kinds=kinds)
        return capture, {scene: [tuple(call) for call in stack]
                         for scene, stack in map(json.loads, capture.stdout.splitlines())}
    return run


def assert_true_stacks(profile, truth, interpreter):
    for scene, stack in truth.items():
        print(scene, end=": ")
        assert_nearly_all(during(profile, scene), lambda sample: is_whole(sample)
                          and is_named(sample) and is_true(sample, stack, interpreter))


def assert_in_true_order(profile, language):
    wanted = CALLBACK[language]
    assert_nearly_all(during(profile, "callback"),
                      lambda sample: outline(sample)[-len(wanted):] == wanted)


@pytest.mark.parametrize("interpreter", interpreters.releases() + interpreters.COMPILERS)
def test_stacks_are_the_interpreters_own(play, interpreter):
    language = interpreter.language
    scenes = ["plain", "callback", "native", "deep", *SCENES[language]]
    if language == "php":
        scenes = [scene for scene in scenes if (scene != "fiber" or interpreter.version >= (8, 1))
                  and (scene != "forked" or interpreter.has_pcntl)]
    capture, truth = play(interpreter, scenes + ["too_deep"])
    profile, too_deep = capture.profile, truth.pop("too_deep")

    assert list(truth) == scenes
    assert_true_stacks(profile, truth, interpreter)
    assert_in_true_order(profile, language)
    assert_nearly_all(during(profile, "plain"), lambda sample: outline(sample) == PLAIN[language])
    assert_nearly_all(during(profile, "native"),
                      lambda sample: outline(sample)[-1] == "native_spin")
    assert_nearly_all(during(profile, "too_deep"), lambda sample: not is_whole(sample)
                      and {frame.line for frame in calls_of(sample)[:150]} == {too_deep[-2][2]})


@pytest.mark.parametrize("interpreter", [*SYSTEM, Interpreter("php", jit="tracing"),
                                         Interpreter("ruby", jit="yjit")], ids=str)
def test_a_copied_stack_in_a_container(play, interpreter):
    capture, truth = play(interpreter, ["callback", "forked"], "--unwinder=copy",
                          prefix=[need("unshare"), "--pid", "--fork", "--mount-proc"])

    assert_true_stacks(capture.profile, truth, interpreter)
    assert_in_true_order(capture.profile, interpreter.language)


@pytest.mark.parametrize("interpreter", SYSTEM)
def test_other_kinds_of_profile(play, interpreter):
    capture, truth = play(interpreter, ["allocate"], kinds=["cpu", "memory", "offcpu"])

    for kind in "memory", "offcpu":
        samples = [sample for sample in capture.profiles[kind].samples
                   if "native_allocate_and_sleep" in sample.names]
        assert samples
        assert all(is_true(sample, truth["allocate"], interpreter) for sample in samples)


@pytest.mark.parametrize("interpreter", SYSTEM)
def test_a_thread_that_stays_blocked(smolder, spawn, build, interpreter):
    target = spawn(*interpreter.command(build, "work"), 300_000, "allocate").expect("]]")
    _, truth = json.loads(bytes(target.stdout))
    profile = smolder.capture("--duration=1500ms", "--lines-wait=1ms", "--pid", target.pid,
                              kinds=["offcpu"]).profile
    sample = max(during(profile, "allocate"), key=lambda sample: sample.values["offcpu"])

    assert is_whole(sample) and is_true(sample, list(map(tuple, truth)), interpreter)


def test_a_thread_that_runs_no_php_has_no_calls(play):
    capture, _ = play(Interpreter("php"), ["aside"])

    assert_nearly_all(during(capture.profile, "aside"),
                      lambda sample: is_whole(sample) and not calls_of(sample))


@pytest.mark.parametrize("interpreter", interpreters.releases("ruby"))
def test_the_collector_is_a_frame_of_the_thread_that_runs_it(play, interpreter):
    capture, truth = play(interpreter, ["collect"], ms=200)
    samples = during(capture.profile, "collect")
    collecting = [sample for sample in samples
                  if outline(sample)[-2:] == ["GC.start", "[garbage collection]"]]

    assert stacks.count(collecting) > 0.9 * stacks.count(samples) > 100
    assert_true_stacks(capture.profile, truth, interpreter)


@pytest.mark.parametrize("interpreter", interpreters.releases("ruby")[1:])
def test_a_stripped_ruby(play, interpreter, tmp_path):
    """From 3.3, neither its thread's variable nor its loop has a symbol then."""
    for library in (interpreter.path.parents[1] / "lib").glob("libruby.so.*.*.*"):
        subprocess.run([need("strip"), library, "-o", tmp_path / "libruby.so"], check=True)
    capture, truth = play(interpreter, ["plain", "callback"],
                          prefix=[need("env"), f"LD_PRELOAD={tmp_path}/libruby.so"])

    assert str(tmp_path / "libruby.so") in {frame.mapping.filename for sample
                                            in capture.profile.samples
                                            for frame in sample.frames if frame.mapping}
    assert_true_stacks(capture.profile, truth, interpreter)
    assert_in_true_order(capture.profile, "ruby")
    assert_nearly_all(during(capture.profile, "plain"),
                      lambda sample: outline(sample) == PLAIN["ruby"])


def with_variable(source, target, name, value):
    """Copies an ELF file, with other bytes at the start of a constant that it exports."""
    symbols = subprocess.check_output([need("nm"), "-D", source], text=True)
    vaddr = int(re.search(rf"^(\w+) R {name}$", symbols, re.M)[1], 16)
    data = bytearray(open(source, "rb").read())
    data[vaddr:vaddr + len(value)] = value  # read-only data is at its own offset
    target.write_bytes(data)
    shutil.copymode(source, target)
    return target


def renumbered(language, directory, minor):
    """The system's interpreter under another name, claiming to be another release."""
    interpreter, copy = Interpreter(language), directory / "renamed"
    assert interpreter.include_flags and interpreter.version  # while it has its own path
    if language == "perl":
        with_variable(interpreter.path, copy, "PL_version", bytes([minor]))
    else:
        copy.write_bytes(re.sub(rb"(X-Powered-By: PHP/)\d\.\d", rb"\g<1>" + minor.encode(),
                                open(interpreter.path, "rb").read()))
        copy.chmod(0o755)
    interpreter.path = copy
    return interpreter


@pytest.mark.parametrize("language, release", [("php", "9.9"), ("perl", 98)])
def test_a_new_release_is_read_by_its_code(play, tmp_path, language, release):
    interpreter = renumbered(language, tmp_path, release)
    capture, truth = play(interpreter, ["callback"])

    assert_true_stacks(capture.profile, truth, interpreter)


def assert_refused(smolder, spawn, target, reason):
    capture = smolder.capture("--frequency=499", "--pid", target.pid, "--duration=300ms")
    doctor = spawn(BINARY, "doctor", "--config=", "--cache-dir", smolder.cache_dir,
                   "--state-dir", smolder.state_dir, "--pid", target.pid).wait()

    assert capture.stderr.count(reason) == 1
    assert reason in doctor.stdout.decode()
    assert stacks.share(capture.profile, lambda sample: is_whole(sample)
                        and not calls_of(sample)) > 0.95


def test_an_old_php_keeps_native_stacks_and_says_why(smolder, spawn, tmp_path):
    target = spawn(renumbered("php", tmp_path, "7.3").path, "-nr", "echo 'ready'; for (;;);")

    assert_refused(smolder, spawn, target.expect("ready"), "PHP 7.3 is older than 7.4")


def test_an_unknown_ruby_keeps_native_stacks_and_says_why(smolder, spawn, build):
    target = spawn(build("scripts/ruby_unknown"))

    assert_refused(smolder, spawn, target.expect("ready"), "the layout of Ruby 9.9 is unknown")


@pytest.mark.parametrize("interpreter", interpreters.releases("php", "perl"))
def test_layouts_match_the_headers(interpreter):
    assert_has_row(interpreter.language, *interpreter.include_flags)
