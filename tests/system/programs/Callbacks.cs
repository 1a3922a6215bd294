// Spins under F#'s library, and writes that library's frames as the runtime sees them.
using System.Diagnostics;
using System.IO;
using System.Linq;
using System.Runtime.CompilerServices;
using Microsoft.FSharp.Collections;
using Microsoft.FSharp.Core;

public static class Callbacks {
    [MethodImpl(MethodImplOptions.NoInlining)]
    static string Spin(string text) {
        long x = 1;
        for (int i = 0; i < 300_000_000; i++)
            x = x * 31 + i;
        return text + x;
    }

    static string Visit(string path) {
        File.WriteAllLines(path, new StackTrace(true).GetFrames()
            .Where(frame => frame.GetMethod().DeclaringType.FullName.Contains("FSharp"))
            .Select(frame => $"{frame.GetFileName()}:{frame.GetFileLineNumber()}"));
        return Spin(path);
    }

    static void Main(string[] args) {
        SeqModule.ToArray(SeqModule.Map(FuncConvert.FromFunc<string, string>(Visit), args));
    }
}
