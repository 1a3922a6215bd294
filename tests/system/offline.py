"""Runs report, diff and merge, and writes inputs for them without smolder's help."""
import gzip
import json
import subprocess
import zlib

import window_file
from harness import BINARY, SECOND, TIMEOUT, clean_environment
from pprof_file import RawProfile

CPU = [("samples", "count"), ("cpu", "nanoseconds")]
MEMORY = [("alloc_objects", "count"), ("alloc_space", "bytes"), ("inuse_objects", "count"),
          ("inuse_space", "bytes")]
LIVES = [("alive", "nanoseconds"), ("samples", "count")]
START = 1_900_000_800  # 2030-03-17 18:00:00 UTC


def run(*args, status=0, input=b"", env=None, **options):
    env = clean_environment() | {"TZ": "UTC", "XDG_CACHE_HOME": "/dev/null"} | (env or {})
    done = subprocess.run([BINARY, *map(str, args)], input=input, capture_output=True,
                          timeout=TIMEOUT, env=env, **options)
    assert done.returncode == status, done.stderr.decode() + done.stdout.decode(errors="replace")
    return done


def error(*args, **options):
    (line,) = run(*args, status=2, **options).stderr.decode().splitlines()
    return line


def answer(*args, **options):
    return json.loads(run(*args, "--json", **options).stdout)


def top(*args, **options):
    """Each function's self and total values."""
    return {row["name"]: (row["self"], row["total"])
            for row in answer("report", *args, **options)["functions"]}


def folded(*args, **options):
    text = run("report", *args, "--format=folded", **options).stdout.decode()
    return {line.rpartition(" ")[0]: int(line.rpartition(" ")[2]) for line in text.splitlines()}


def pprof(types, rows, start=START, seconds=10, period=1):
    """`rows` has ("root;leaf@FILE", values) or (stack, values, labels). A stack may be a list of
    frames. "name@" has no file, and "name@FILE@SOURCE:LINE" has a line. "FILE#ID" has a build-id.
    """
    profile = RawProfile(time_nanos=start * SECOND, duration_nanos=seconds * SECOND, period=period)
    strings, locations, mappings = {"": 0}, {}, {"": 0}

    def string(text):
        return strings.setdefault(text, len(strings))

    def location(frame):
        if frame not in locations:
            number = locations[frame] = len(locations) + 1
            name, file, *place = frame.split("@") if "@" in frame else (frame, "/bin/app")
            source, _, line = "".join(place).rpartition(":")
            if file not in mappings:
                mappings[file] = len(mappings)
                path, _, build_id = file.partition("#")
                profile.mapping.add(id=mappings[file], filename=string(path), has_functions=True,
                                    build_id=string(build_id))
            profile.function.add(id=number, name=string(name), filename=string(source))
            profile.location.add(id=number, mapping_id=mappings[file]).line.add(
                function_id=number, line=int(line or 0))
        return locations[frame]

    for name, unit in types:
        profile.sample_type.add(type=string(name), unit=string(unit))
    for stack, values, *labels in rows:
        frames = stack.split(";") if isinstance(stack, str) else stack
        sample = profile.sample.add(location_id=map(location, frames[::-1]), value=values)
        for key, value in dict(*labels).items():
            sample.label.add(key=string(key), **{"num": value} if isinstance(value, int)
                             else {"str": string(value)})
    profile.string_table.extend(text.encode() for text in strings)
    return gzip.compress(profile.SerializeToString(), 1)


def python_service(root="/srv/shop", orders=90, users=8):
    """Two views called handle, below a framework and above libraries. Values are in seconds."""
    def python(name, place):
        return f"{name}@[runtime:python]@{place};PyObject_Call@/usr/bin/python3.11"

    server = ";".join(["main@/usr/bin/python3.11", python("<module>", f"{root}/app.py:9"),
                       python("wsgi_app", "/venv/lib/python3.11/site-packages/flask/app.py:7")])
    dumps = ";".join([python("dumps", "/usr/lib/python3.11/json/__init__.py:231").split(";")[0],
                      "encode@/usr/lib/python3.11/lib-dynload/_json.so",
                      "malloc@/usr/lib/libc.so.6", "page_fault@[kernel]"])
    rows = [(f"{server};{python('handle', f'{root}/orders.py:3')};{dumps}", orders * 2 // 3),
            (f"{server};{python('handle', f'{root}/orders.py:2')}", orders - orders * 2 // 3),
            (f"{server};{python('handle', f'{root}/users.py:5')}", users), (server, 1),
            ("start_thread@/usr/lib/libc.so.6;flush@/usr/lib/libc.so.6", 1)]
    return pprof(CPU, [(stack, [100 * cost, cost * SECOND]) for stack, cost in rows])


PYTHON_SERVICE = python_service()


def add_window(state_dir, number, labels=None, first_start=START, **rows_by_kind):
    """Window `number` covers ten seconds, and the first starts at `first_start`."""
    start = first_start + 10 * (number - 1)
    return write_window(state_dir, number, start, 10, labels, **rows_by_kind)


def write_window(state_dir, number, start, seconds, labels=None, lives=None, **rows_by_kind):
    """`lives` has rows by kind too."""
    records = [(window_file.LABEL, key, value.encode()) for key, value in (labels or {}).items()]
    for kind, rows in rows_by_kind.items():
        records.append((window_file.PROFILE, kind,
                        pprof(CPU if kind == "cpu" else MEMORY, rows, start, seconds)))
        if lives and kind in lives:
            records.append((window_file.LIVES, kind, pprof(LIVES, lives[kind], 0, 0)))
    body = window_file.HEADER.pack(b"SMOLDWIN", 1, start * SECOND, seconds * SECOND)
    for kind, name, data in records:
        body += window_file.RECORD.pack(kind, len(name) + 1 + len(data))
        body += name.encode() + b"\0" + data
    path = state_dir / f"windows/{number:010}-{start * SECOND}-{seconds * SECOND}.window"
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(body + zlib.crc32(body).to_bytes(4, "little"))
    return path
