"""Compiles and runs C# with the SDKs that `make test-jits` installs. It needs no NuGet."""
import json
import shutil
import subprocess

import pytest

from harness import BINARY, HERE

RELEASES = ["8", "9", "10"]
ENV = ["env", "DOTNET_CLI_TELEMETRY_OPTOUT=1", "DOTNET_SYSTEM_GLOBALIZATION_INVARIANT=1",
       "DOTNET_EnableDiagnostics_IPC=0", "DOTNET_EnableDiagnostics_Debugger=0"]


class Sdk:
    def __init__(self, release):
        self.release = release
        self.root = BINARY.parent / f"runtimes/dotnet-{release}/lib/dotnet"
        if not self.root.exists():
            pytest.skip(f"needs {self.root}, which micromamba fetches")
        self.framework = self.find("shared/Microsoft.NETCore.App/*")

    def find(self, pattern):
        return next(self.root.glob(pattern))

    def command(self, assembly, *settings):
        return [*ENV, *settings, self.root / "dotnet", assembly]

    def compile(self, source, assembly, *flags, framework="Microsoft.NETCore.App"):
        references = [f"-r:{path}" for name in {framework, "Microsoft.NETCore.App"}
                      for path in self.root.glob(f"packs/{name}.Ref/*/ref/*/*.dll")]
        subprocess.run([*self.command(self.find("sdk/*/Roslyn/bincore/csc.dll")), "-nologo",
                        "-optimize", "-unsafe", "-deterministic", f"-out:{assembly}", *references,
                        *flags, source], check=True)
        assembly.with_suffix(".runtimeconfig.json").write_text(json.dumps({"runtimeOptions": {
            "framework": {"name": framework, "version": f"{self.release}.0.0"}}}))
        return assembly

    def publish(self, assembly, directory, host="apphost"):
        """Makes it self-contained, as `dotnet publish` does. Returns the program."""
        shutil.copytree(self.framework, directory, ignore=shutil.ignore_patterns("*.json"))
        shutil.copy(self.find("host/fxr/*/libhostfxr.so"), directory)
        for path in assembly, assembly.with_suffix(".pdb"):
            shutil.copy(path, directory)
        (directory / f"{assembly.stem}.runtimeconfig.json").write_text(json.dumps({
            "runtimeOptions": {"includedFrameworks": [
                {"name": "Microsoft.NETCore.App", "version": self.framework.name}]}}))
        # The SDK writes the assembly's name over the SHA-256 of "foobar".
        mark = b"c3ab8ff13720e8ad9047dd39466b3c8974e592c2fa383d4a3960714caef0c4f2"
        program = directory / assembly.stem
        program.write_bytes(self.find(f"packs/*Host*/*/runtimes/*/native/{host}").read_bytes()
                            .replace(mark, assembly.name.encode().ljust(len(mark), b"\0")))
        program.chmod(0o755)
        return program

    def bundle(self, assembly, directory):
        """The same in a single file, by the SDK's own bundler."""
        directory.mkdir()
        host = self.publish(assembly, directory / "parts", "singlefilehost")
        model = shutil.copy(self.find("sdk/*/Microsoft.NET.HostModel.dll"), directory)
        bundler = self.compile(HERE / "programs/Bundle.cs", directory / "Bundle.dll", f"-r:{model}")
        subprocess.run([*self.command(bundler), host, directory / "one"], check=True)
        shutil.rmtree(host.parent)
        return directory / "one" / host.name
