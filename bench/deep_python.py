"""A Python load whose stacks are 80 calls deep and seldom the same, as in a web application."""
import random
import sys
import time
from typing import Any

DEPTH = 80
MODULES = 20
FUNCTIONS = 20  # in each module
RUN = 4  # calls in a row that stay in one module
FILLER = "".join(f"    if depth < -{n}:\n        path = [item for item in (depth, {n})]\n"
                 for n in range(1, 9))
SOURCE = """
def handle_request_{number}(path, depth):
{filler}    if depth == len(path):
        return sum(range(20_000))
    return path[depth](path, depth + 1)
"""


def make_module(nth: int) -> list[Any]:
    numbers = range(nth * FUNCTIONS, (nth + 1) * FUNCTIONS)
    source = "".join(SOURCE.format(number=number, filler=FILLER) for number in numbers)
    names: dict[str, Any] = {}
    exec(compile(source, f"/srv/shop/lib/python3/site-packages/shop/module_{nth}.py", "exec"),
         names)
    return [names[f"handle_request_{number}"] for number in numbers]


def main(seconds: float) -> None:
    choose = random.Random(1).choice
    modules = [make_module(nth) for nth in range(MODULES)]
    paths = [[choose(module) for module in (choose(modules) for _ in range(DEPTH // RUN))
              for _ in range(RUN)] for _ in range(2000)]
    while time.process_time() < seconds:
        path = choose(paths)
        path[0](path, 1)


if __name__ == "__main__":
    main(float(sys.argv[1]))
