"""The applications, from Debian's packages. Each does a fixed amount of work."""
import http.client
import os
import subprocess
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

HERE = Path(__file__).resolve().parent
JARS = ":".join(f"/usr/share/java/{name}.jar" for name in (
    "jetty9-server", "jetty9-servlet", "jetty9-security", "jetty9-util", "jetty9-util-ajax",
    "jetty9-http", "jetty9-io", "servlet-api"))
MODULES = "/usr/share/nodejs"
CLASSES = 300

JAVA_CLASS = """
class C{n}<T extends Comparable<T>> {{
    Map<String, List<T>> group(List<T> items) {{
        return items.stream().filter(x -> x.hashCode() % {n} > 0).sorted()
            .collect(Collectors.groupingBy(x -> x.toString() + {n}));
    }}
    int sum(int[] values) {{ int s = 0; for (int v : values) s += v > {n} ? v : -v; return s; }}
}}"""
TYPESCRIPT_CLASS = """
export class C{n}<T extends {{ id: number }}> {{
    group(items: T[]): Map<string, Partial<T>[]> {{
        return new Map(items.filter(x => x.id % {n} > 0).map(x => [`${{x.id}}`, [{{ ...x }}]]));
    }}
    async sum(values: Promise<number>[]) {{
        return (await Promise.all(values)).reduce((a, b) => a + b);
    }}
}}"""


@dataclass
class Application:
    name: str
    runtime: str
    arguments: list[str]
    requests: int = 0  # for a service, which prints its port

    def command(self, *flags: str) -> list[str]:
        return [self.runtime, *flags, *self.arguments]

    def drive(self, process: "subprocess.Popen[bytes]") -> None:
        """Returns when a service has had its requests."""
        assert process.stdout
        if not self.requests:
            return
        port = int(process.stdout.readline())
        with closing(http.client.HTTPConnection("127.0.0.1", port)) as client:
            for _ in range(self.requests):
                client.request("GET", "/cart?items=300")
                assert b"item-12" in client.getresponse().read()


def prepare() -> list[Application]:
    """Writes their inputs into the working directory."""
    os.environ["NODE_PATH"] = MODULES
    numbers = range(1, CLASSES)
    Path("Big.java").write_text("import java.util.*; import java.util.stream.*;"
                                + "".join(JAVA_CLASS.format(n=n) for n in numbers))
    Path("big.ts").write_text("".join(TYPESCRIPT_CLASS.format(n=n) for n in numbers))
    subprocess.run(["javac", "-cp", JARS, "-d", ".", HERE / "Shop.java"], check=True)
    return [
        Application("javac", "java", ["com.sun.tools.javac.Main", "-d", "classes", "Big.java"]),
        Application("Jetty", "java", ["-cp", f"{JARS}:.", "Shop"], requests=8000),
        Application("tsc", "node", [f"{MODULES}/typescript/lib/tsc.js", "--strict", "--target",
                                    "es2020", "--declaration", "big.ts"]),
        Application("Express", "node", [str(HERE / "shop.js")], requests=6000),
    ]
