"""The PHPs, Rubies and Perls that the tests try. `make test-scripts` fetches conda-forge's."""
import subprocess
from dataclasses import dataclass
from functools import cached_property

import pytest

from harness import BINARY, HERE, need

FETCHED = BINARY.parent / "runtimes"
SCRIPTS = HERE / "programs/scripts"
RELEASES = {"php": ["7.4", "8.0", "8.1", "8.5"], "ruby": ["3.2", "3.3", "3.4", "4.0"],
            "perl": ["5.30", "5.32", "5.44"]}
SUFFIXES = {"php": "php", "ruby": "rb", "perl": "pl"}
PHP_JIT = ["-dopcache.enable_cli=1", "-dopcache.jit_buffer_size=16M",
           "-dopcache.file_update_protection=0", "-dopcache.optimization_level=0"]


@dataclass
class Interpreter:
    language: str
    release: str = "system"
    jit: str = ""

    def __str__(self):
        return "-".join(filter(None, [self.language, self.release, self.jit]))

    @cached_property
    def path(self):
        if self.release == "system":
            return need(self.language)
        path = FETCHED / f"{self.language}-{self.release}/bin/{self.language}"
        return path if path.exists() else pytest.skip(f"needs {path}, which micromamba fetches")

    def _ask(self, *args):
        return subprocess.check_output([self.path, *args], text=True)

    @cached_property
    def version(self):
        code = {"php": ["-nr", "echo PHP_MAJOR_VERSION, '.', PHP_MINOR_VERSION;"],
                "ruby": ["-e", "print RUBY_VERSION"], "perl": ["-e", "printf '%vd', $^V"]}
        return tuple(map(int, self._ask(*code[self.language]).split(".")[:2]))

    @cached_property
    def has_pcntl(self):
        return "pcntl" in self._ask("-nm").split()

    @cached_property
    def include_flags(self):
        if self.language == "php":
            return subprocess.check_output([f"{self.path}-config", "--includes"], text=True).split()
        if self.language == "ruby":
            return self._ask("-e", "%w[rubyhdrdir rubyarchhdrdir].each "
                             "{ puts '-I' + RbConfig::CONFIG[_1] }").split()
        return ["-I" + self._ask("-MConfig", "-e", "print $Config{archlibexp}") + "/CORE",
                f"-I{SCRIPTS}/include"]

    def command(self, build, script):
        """Runs scripts/SCRIPT.* with the test's extension."""
        extension = build(f"scripts/{self.language}_extension", "-shared", "-fPIC", "-w",
                          *self.include_flags)
        library = extension.with_suffix(".so")
        if not library.exists():
            library.symlink_to(extension)
        start = [self.path]
        if self.language == "php":
            start += ["-n", f"-dextension={library}"]
            if self.jit:
                start += ["-dzend_extension=opcache"] * (self.version < (8, 5))
                start += [*PHP_JIT, f"-dopcache.jit={self.jit}"]
        elif self.language == "ruby":
            start += ["--disable-gems", f"-r{library}"]
            start += [f"--{self.jit}", f"--{self.jit}-call-threshold=1"] * bool(self.jit)
            start += ["--yjit-exec-mem-size=8"] * (self.jit == "yjit")
        else:
            start += [f"-I{SCRIPTS}", f"-MExtension={library}"]
        return [*start, SCRIPTS / f"{script}.{SUFFIXES[self.language]}"]


def _param(*args):
    interpreter = Interpreter(*args)
    marks = [] if interpreter.release == "system" else [pytest.mark.all_scripts]
    return pytest.param(interpreter, id=str(interpreter), marks=marks)


def releases(*languages):
    return [_param(language, release) for language in languages or RELEASES
            for release in ["system", *RELEASES[language]]]


COMPILERS = [*(_param("php", release, "tracing") for release in ["system", "8.0", "8.1", "8.5"]),
             *(_param("php", release, "function") for release in ["8.1", "8.5"]),
             *(_param("ruby", release, "yjit") for release in ["system", "3.3", "3.4", "4.0"]),
             _param("ruby", "4.0", "zjit")]
