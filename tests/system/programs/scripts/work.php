<?php
// work.php MS SCENE...: burns CPU in stacks that it reports itself.
// While a thread is in a scene, it has the scene's name. For each, a line of JSON gives the stack.

// The caller is about to work on the next line.
function report($scene) {
    $frames = debug_backtrace(DEBUG_BACKTRACE_IGNORE_ARGS);
    $stack = [];
    foreach ($frames as $nth => $frame) {
        $in = $frames[$nth + 1] ?? ["function" => "{main}"];
        $name = (isset($in["class"]) ? "$in[class]::" : "") . $in["function"];
        if ($name == "Fiber::start") {
            break;
        }
        $stack[] = [$name, $frame["file"] ?? "", ($frame["line"] ?? 0) + ($nth ? 0 : 1)];
    }
    echo json_encode([$scene, array_reverse($stack)]), "\n";
    return $scene;
}

function spin($scene) {
    $end = c_cpu_ms() + MS;
    c_name_thread(report($scene));
    while (c_cpu_ms() < $end) for ($i = 0; $i < 200000; $i++);
    c_name_thread("between");
}

class Cart {
    public function total() {
        spin("plain");
    }
}

function plain() {
    (new Cart())->total();
}

function callback() {
    array_map(function () {
        c_call(function () { spin("callback"); });
    }, [1]);
}

function native() {
    c_name_thread(report("native"));
    c_spin(MS);
    c_name_thread("between");
}

function delegate($depth) {
    if ($depth) {
        yield from delegate($depth - 1);
    }
    yield;
    $depth || spin("generator");
}

function generator() {
    iterator_to_array(delegate(3));
}

function fiber() {
    (new Fiber(function () { spin("fiber"); }))->start();
}

function forked() {
    if (!pcntl_fork()) {
        spin("forked");
        exit;
    }
    pcntl_wait($status);
}

function descend($depth, $scene) {
    $depth ? descend($depth - 1, $scene) : spin($scene);
}

function deep() {
    descend(80, "deep");
}

function too_deep() {
    descend(600, "too_deep");
}

function aside() {
    c_spin_aside(MS);
}

function allocate() {
    c_name_thread(report("allocate"));
    c_allocate_and_sleep(MS);
    c_name_thread("between");
}

define("MS", (int)$argv[1]);
// A process's first samples are native.
for ($i = 0; $i < 5; $i++) {
    c_spin(6);
    usleep(30000);
}
foreach (array_slice($argv, 2) as $scene) {
    $scene();
}
