"""What the mixed load runs: the distribution's own programs, and one in Go."""
import os
import random
import shlex
import shutil
import subprocess
from pathlib import Path

PATH = "/usr/bin:/bin"
PROCESSES = 200
SHORT_LIVED_PER_SECOND = 20
REQUESTS_PER_SECOND = 200
REQUEST_BYTES = 32 << 10
ENDLESS = ["text"] * 5000

PYTHON = """
import ast, difflib, json, re
source = open(difflib.__file__).read()
parts = [ast.unparse(node) for node in ast.parse(source).body if isinstance(node, ast.FunctionDef)]
while True:
    for part in parts:
        words = re.findall(r"\\w+", ast.unparse(ast.parse(part)))
        difflib.SequenceMatcher(None, words, json.loads(json.dumps(words, indent=1))[::-1]).ratio()
        print(part, flush=True)
"""
PERL = r"""$| = 1; for (;;) { my %h; $h{$_} = s/(\d)/<$1>/gr for 1 .. 300;
    my @sorted = sort { $a cmp $b } values %h; print "\n" }"""
SQL = """WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n)
SELECT (WITH RECURSIVE m(j) AS (SELECT i UNION ALL SELECT j + 1 FROM m LIMIT 20)
        SELECT group_concat(name) FROM (SELECT printf('customer-%d', j * 7919 % 13) AS name
                                        FROM m GROUP BY name ORDER BY sum(j))) FROM n"""
AWK = """BEGIN { for (;;) { for (i = 0; i < 500; i++) seen[sprintf("%x", i * 7919)] += sin(i)
    for (key in seen) if (key ~ /a.*[0-9]$/) print key, seen[key] } }"""
JQ = "range(1e15) | [range(20) | {id: ., name: tostring}] | group_by(.id % 3) | tojson | fromjson"
BASH = 'f() { (($1)) && f $(($1 - 1)) "${2//a/b}a"; }; while :; do f 12 a; echo; done'
CXX = """template <int N> struct Tree { static int sum(int x) {
    int total = 0;
    for (int i = 0; i < x; i++) total += i % (N + 2) ? Tree<N - 1>::sum(i) : x * N;
    return total; } };
template <> struct Tree<0> { static int sum(int x) { return x; } };
int sum(int x) { return Tree<300>::sum(x); }
"""

# Each waits on a pipe, as a quiet service does, and handles a request now and then.
WAITING = """b2sum; base32; base64; basenc --base16; busybox md5sum; cat -n; cksum; colrm 5 20;
    cut -c3-30; dd conv=ucase; grep -c a.*q.*z; expand; fmt; fold -sw30; hexdump -C;
    iconv -f utf-8 -t ucs-4; md5sum; nl; od -x; openssl sha3-256; paste - -; pr -2; rev;
    sed s/[aeiou]/_/g; sha1sum; sha224sum; sha256sum; sha384sum; sha512sum; strings; sum;
    tr a-z A-Z; unexpand -a; uniq -c; wc"""
SHORT_LIVED = """date; ls -l /usr/bin; sort short; find /usr/lib/python3 -maxdepth 2; stat text;
    tar -cf - short; diff short tree.cc; readelf -a /bin/ls; du /etc; perl -e 1; shuf short;
    sh -c :"""


def _commands(table: str) -> list[list[str]]:
    return [shlex.split(command) for command in table.split(";")]


def waiting() -> list[list[str]]:
    return _commands(WAITING)


def short_lived() -> list[list[str]]:
    return _commands(SHORT_LIVED)


def find(program: str) -> str:
    if not (path := shutil.which(program, path=PATH)):
        raise SystemExit(f"the load needs {program}; run scripts/install-deps bench")
    return path


def libraries(program: str) -> list[str]:
    listing = subprocess.run(["ldd", program], capture_output=True, text=True).stdout
    return [word for word in listing.split() if word.startswith("/")]


def counted(build: Path) -> dict[str, list[str]]:
    """Each computes without end, and reads or writes in step with its work."""
    return {
        "python": ["python3", "-c", PYTHON],
        "go": [str(build / "go-service")],
        "llvm": ["llvm-objdump", "--disassemble", *[find("perl")] * 5000],
        "perl": ["perl", "-e", PERL],
        "sqlite": ["sqlite3", ":memory:", SQL],
        "awk": ["mawk", AWK],
        "jq": ["jq", "-n", JQ],
        "bash": ["bash", "-c", BASH],
        "xz": ["xz", "-T1", "-2", "-c", *ENDLESS],
        "gzip": ["gzip", "-9", "-c", *ENDLESS],
        "bzip2": ["bzip2", "-1", "-c", *ENDLESS],
    }


def compiler() -> list[str]:
    """It runs for a second or so, with deep stacks, and is started again."""
    found = sorted(Path("/usr/lib/gcc").glob(f"{os.uname().machine}-*/*/cc1plus"))
    return [str(found[-1]) if found else find("cc1plus"), "-quiet", "-O2", "-nostdinc", "tree.cc",
            "-o", "/dev/null"]


def everything(build: Path) -> set[str]:
    return {find(argv[0])
            for argv in (*counted(build).values(), compiler(), *waiting(), *short_lived())}


def write_inputs() -> None:
    """Into the working directory, and the same each time."""
    draw = random.Random(1)
    words = ["".join(draw.choices("etaoinshrdlucmfqz", k=draw.randint(2, 9))) for _ in range(3000)]
    lines = [" ".join(draw.choices(words, k=9)) + "\n" for _ in range(4000)]
    Path("short").write_text("".join(lines[:2000]))
    Path("text").write_text("".join(draw.choices(lines, k=200_000)))
    Path("tree.cc").write_text(CXX)
