"""Programs whose every true stack is known, for runtimes that cannot be asked at any moment.

A ladder has two functions on each of its steps, `aN` and `bN`, and each calls either one on the
next step, from a line of its own. So a stack is right only if it has every step in order, and each
caller's line is that of its call. The runtime is free to inline any of it.
"""
import re
from collections import Counter

import stacks

STEPS = 12
GENERATED = ("[runtime:", "[anon")
NAME = re.compile(r"(?:^|\.)([ab])(\d+)$")


def index_ahead(smolder, *command):
    """Names come from the live process, which a short test would end before it was indexed."""
    smolder.capture("--frequency=999", "--lines-wait=1ms", "--", *command)


class Ladder:
    """@function has the fields name, step, a and b, and @last has name."""

    def __init__(self, head, function, last, tail):
        lines = head.splitlines()
        self.call_lines = {}
        for step in range(STEPS):
            for side in "ab":
                text = (function if step < STEPS - 1 else last).format(
                    name=f"{side}{step}", step=step, a=f"a{step + 1}", b=f"b{step + 1}")
                for line in text.strip("\n").splitlines():
                    lines.append(line)
                    for callee in re.findall(rf"\b([ab]{step + 1})\(", line):
                        self.call_lines[f"{side}{step}", callee] = len(lines)
        self.source = "\n".join(lines) + tail

    def fault(self, sample, root):
        """What is wrong with the sample, or None."""
        frames = sample.frames[::-1]
        # A frame whose code was gone before it could be named stands for any number of steps.
        unread = [i for i, frame in enumerate(frames) if frame.name.startswith("[runtime:")]
        frames = frames[unread[-1] + 1:] if unread else frames
        steps = [(frame, match) for frame in frames if (match := NAME.search(frame.name))]
        numbers = [int(match[2]) for _, match in steps]
        is_whole = stacks.TRUNCATED not in sample.names and not unread
        if not steps:
            return None
        if numbers != list(range(numbers[0], numbers[0] + len(steps))):
            return "a step is missing"
        if is_whole and (numbers[0] or not any(name.endswith(root) for name in sample.names)):
            return "it is whole, but lacks its root"
        for (caller, match), (_, callee) in zip(steps, steps[1:]):
            known = self.call_lines[match[1] + match[2], callee[1] + callee[2]]
            if caller.line not in (known, 0, caller.start_line):
                return "a line is wrong"
        return None

    def judge(self, profile, root):
        """Counts the samples that are on the ladder, and lists the wrong ones."""
        counts, wrong = Counter(), []
        for sample in profile.samples:
            steps = [frame for frame in sample.frames if NAME.search(frame.name)]
            has_runtime = any(frame.mapping and frame.mapping.filename.startswith(GENERATED)
                              for frame in sample.frames)
            if fault := self.fault(sample, root):
                wrong.append(f"{fault}: " + " ".join(
                    f"{frame.name}:{frame.line}" for frame in stacks.user_frames(sample)[:-21:-1]))
            is_good = (stacks.TRUNCATED not in sample.names
                       and not any(name.startswith("[runtime:") for name in sample.names))
            has_lines = all(frame.line > frame.start_line for frame in steps[1:])
            for key, holds in [("ladder", steps), ("all", has_runtime),
                               ("good", has_runtime and is_good), ("lined", steps and has_lines)]:
                counts[key] += sample.values["samples"] if holds else 0
        return counts, wrong


JAVA = Ladder("""package com.shop;
import java.net.*;
public class Ladder {
    static volatile Object sink;
    static volatile boolean yields;
""", """
    static long {name}(long x) {{
        x = x * 6364136223846793005L + {step};
        if ((x & (1L << 40)) == 0)
            return {a}(x) + 1;
        return {b}(x) + 2;
    }}
""", """
    static long {name}(long x) {{
        for (int i = 0; i < (x >>> 58); i++)
            x ^= x << 7 | i;
        if ((x & 63) == 0)
            sink = new byte[512];
        if (yields && (x & 1023) == 0)
            Thread.yield();
        return x;
    }}
""", """
    static long climb(long seed, long rounds) {
        long sum = 0;
        for (long i = 0; i < rounds; i++)
            sum += a0(seed + i * 0x9e3779b97f4a7c15L);
        return sum;
    }
    static long cpuTime() {
        return ((com.sun.management.OperatingSystemMXBean)
            java.lang.management.ManagementFactory.getOperatingSystemMXBean()).getProcessCpuTime();
    }
    static void work(long end, boolean churns) throws Exception {
        URL[] path = { Ladder.class.getProtectionDomain().getCodeSource().getLocation() };
        for (long round = 0; cpuTime() < end; round++) {
            if (!churns) {
                climb(round, 20000);
                continue;
            }
            /* Each copy of the class is interpreted, compiled, deoptimized and unloaded. */
            try (URLClassLoader loader = new URLClassLoader(path, null)) {
                java.lang.reflect.Method climb = loader.loadClass("com.shop.Ladder")
                    .getDeclaredMethod("climb", long.class, long.class);
                climb.setAccessible(true);
                climb.invoke(null, round, 100000);
            }
            System.gc();
        }
    }
    static void handle(int depth, long end) {
        try {
            if (depth > 0)
                handle(depth - 1, end);
            else
                work(end, false);
        } catch (Exception e) {
            throw new RuntimeException(e);
        }
    }
    public static void main(String[] args) throws Exception {
        long end = cpuTime() + (long) (Double.parseDouble(args[0]) * 1e9);
        if (!args[1].equals("virtual")) {
            work(end, args[1].equals("churn"));
            return;
        }
        yields = true;
        Runnable handler = () -> handle(29, end);
        ((Thread) Thread.class.getMethod("startVirtualThread", Runnable.class)
            .invoke(null, handler)).join();
    }
}
""")

JAVASCRIPT = Ladder("""let sink;
""", """
function {name}(x) {{
    x = (Math.imul(x, 1103515245) + {step}) | 0;
    if (x & 65536)
        return {a}(x) + 1;
    return {b}(x) + 2;
}}
""", """
function {name}(x) {{
    for (let i = 0; i < x >>> 26; i++)
        x ^= x << 7 | i;
    if ((x & 7) == 0)
        sink = [x, `${{x}}`];
    return x & 255;
}}
""", """
function climb(seed, rounds) {
    let sum = 0;
    for (let i = 0; i < rounds; i++)
        sum += a0(i % 30011 ? seed + i * 40503 | 0 : 0.5);
    return sum;
}
climb;
""")

# .NET keeps no record of what it inlines. Its a-steps and b-steps get no frame pointer.
CSHARP = Ladder("""using System;
using System.Diagnostics;
using System.Runtime.CompilerServices;
namespace Shop;
public static class Ladder {
    static object sink;
""", """
    [MethodImpl(MethodImplOptions.NoInlining)] static long {name}(long x) {{
        x = x * 6364136223846793005L + {step};
        if ((x & (1L << 40)) == 0)
            return {a}(x) + 1;
        return {b}(x) + 2;
    }}
""", """
    [MethodImpl(MethodImplOptions.NoInlining)] static unsafe long {name}(long x) {{
        byte* room = stackalloc byte[(int)(x & 48) + 1];
        for (int i = 0; i < (x >>> 58); i++)
            x ^= x << 7 | room[0];
        if ((x & 63) == 0)
            sink = new byte[512];
        if ((x & 0x3ffff) == 0)
            Fail();
        return x;
    }}
""", """
    static void Fail() {
        try { throw new Exception(); } catch (Exception e) { sink = e.ToString(); }
    }
    public static long Climb(long seed, long rounds) {
        long sum = 0;
        for (long i = 0; i < rounds; i++)
            sum += a0(seed + i * 0x1e3779b97f4a7c15L);
        return sum;
    }
    /* Each copy of the assembly is compiled and unloaded, and the next gets its addresses. */
    [MethodImpl(MethodImplOptions.NoInlining)] static void ClimbCopy(long round) {
        var context = new System.Runtime.Loader.AssemblyLoadContext(null, true);
        context.LoadFromAssemblyPath(typeof(Ladder).Assembly.Location).GetType("Shop.Ladder")
            .GetMethod("Climb").Invoke(null, new object[] { round, 500000L });
        context.Unload();
    }
    static void Main(string[] args) {
        var end = TimeSpan.FromSeconds(double.Parse(args[0]));
        for (long round = 0; Process.GetCurrentProcess().TotalProcessorTime < end; round++) {
            if (args[1] != "churn") {
                Climb(round, 200000);
                continue;
            }
            ClimbCopy(round);
            GC.Collect();
            GC.WaitForPendingFinalizers();
        }
    }
}
""")
