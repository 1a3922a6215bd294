"""The second load: a service in each runtime, which handles a request for each line on stdin.

A request goes down STEPS calls. Each step has WAYS functions, and the request chooses among them,
so nearly every stack is a new one.
"""
import subprocess
from dataclasses import dataclass
from pathlib import Path

from comparison.programs import find

STEPS, WAYS = 70, 2
BUSY_NS = 8_000_000  # for each request


@dataclass
class Language:
    file: str
    command: list[str]
    step: str  # has the fields name, a and b
    last: str  # has name
    program: str  # has functions and busy_ns

    def source(self) -> str:
        functions = [(self.step if step < STEPS else self.last).format(
            name=f"f{step}_{way}", a=f"f{step + 1}_0", b=f"f{step + 1}_1")
            for step in range(STEPS + 1) for way in range(WAYS)]
        return self.program.format(functions="\n".join(functions), busy_ns=BUSY_NS)


LANGUAGES = {
    "java": Language(
        "Service.java", ["java", "Service"],
        "static long {name}(long x) {{ x = x * 75 % 65537; "
        "return (x % 8 > 0 ? {a}(x) : {b}(x)) + 1; }}",
        "static long {name}(long x) {{ return String.format(\"%x\", x).length(); }}",
        """public class Service {{ {functions}
        public static void main(String[] args) throws Exception {{
            var in = new java.io.BufferedReader(new java.io.InputStreamReader(System.in));
            for (long x = 1, sum = 0; in.readLine() != null; System.out.println(sum))
                for (long end = System.nanoTime() + {busy_ns}; System.nanoTime() < end;)
                    sum += f0_0(x++);
        }} }}"""),
    "node": Language(
        "service.js", ["node", "service.js"],
        "function {name}(x) {{ x = x * 75 % 65537; return (x % 8 ? {a}(x) : {b}(x)) + 1; }}",
        "function {name}(x) {{ return JSON.stringify([x]).length; }}",
        """{functions}
        let x = 1, sum = 0;
        require("readline").createInterface({{ input: process.stdin }}).on("line", () => {{
            for (const end = performance.now() + {busy_ns} / 1e6; performance.now() < end;)
                sum += f0_0(x++);
            console.log(sum);
        }});"""),
    "python": Language(
        "service.py", ["python3", "service.py"],
        "def {name}(x): x = x * 75 % 65537; return ({a}(x) if x % 8 else {b}(x)) + 1",
        "def {name}(x): return len(json.dumps([x]))",
        """import json, sys, time\n{functions}\nx = 1
for line in sys.stdin:
    end = time.monotonic_ns() + {busy_ns}
    while time.monotonic_ns() < end:
        x += f0_0(x)
    print(x, flush=True)"""),
    "ruby": Language(
        "service.rb", ["ruby", "--disable-gems", "service.rb"],
        "def {name}(x); x = x * 75 % 65537; (x % 8 > 0 ? {a}(x) : {b}(x)) + 1; end",
        "def {name}(x); format('%x', x).size; end",
        """{functions}
        def now = Process.clock_gettime(Process::CLOCK_MONOTONIC, :nanosecond)
        x, $stdout.sync = 1, true
        $stdin.each_line {{ stop = now + {busy_ns}; x += f0_0(x) while now < stop; puts x }}"""),
    "php": Language(
        "service.php", ["php", "-n", "service.php"],
        "function {name}($x) {{ $x = $x * 75 % 65537; return ($x % 8 ? {a}($x) : {b}($x)) + 1; }}",
        "function {name}($x) {{ return strlen(json_encode([$x])); }}",
        """<?php {functions}
        for ($x = 1; fgets(STDIN) !== false; print "$x\\n")
            for ($end = hrtime(true) + {busy_ns}; hrtime(true) < $end;)
                $x += f0_0($x);"""),
}


def everything() -> set[str]:
    return {find(each.command[0]) for each in LANGUAGES.values()}


def trees() -> list[Path]:
    """What the runtimes read, beside their libraries."""
    home = Path(find("java")).resolve().parents[1]
    return [home / "bin", home / "lib", home / "conf", Path("/usr/share/nodejs/cjs-module-lexer"),
            Path("/usr/share/nodejs/undici"), Path("/usr/share/zoneinfo/Etc")]


def write_inputs() -> None:
    """Into the working directory."""
    for language in LANGUAGES.values():
        Path(language.file).write_text(language.source())
    subprocess.run([find("java"), "com.sun.tools.javac.Main", "Service.java"], check=True)
