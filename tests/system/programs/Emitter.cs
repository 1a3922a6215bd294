// Makes dynamic methods of two names in turn, each in the memory of the last. Usage: Emitter ROUNDS
using System;
using System.Reflection.Emit;
using System.Runtime.CompilerServices;

public static class Emitter {
    static void CountDown(string name) {
        var method = new DynamicMethod(name, typeof(void), new[] { typeof(long) });
        var il = method.GetILGenerator();
        var again = il.DefineLabel();
        il.MarkLabel(again);
        il.Emit(OpCodes.Ldarg_0);
        il.Emit(OpCodes.Ldc_I8, 1L);
        il.Emit(OpCodes.Sub);
        il.Emit(OpCodes.Dup);
        il.Emit(OpCodes.Starg_S, (byte)0);
        il.Emit(OpCodes.Brtrue, again);
        il.Emit(OpCodes.Ret);
        method.CreateDelegate<Action<long>>()(50_000_000);
    }

    const MethodImplOptions Plain = MethodImplOptions.NoInlining | MethodImplOptions.NoOptimization;

    [MethodImpl(Plain)] static void Odd() => CountDown("odd");
    [MethodImpl(Plain)] static void Even() => CountDown("even");

    static void Main(string[] args) {
        for (int round = int.Parse(args[0]); round > 0; round--) {
            (round % 2 == 0 ? (Action)Even : Odd)();
            for (int i = 0; i < 3; i++) {
                GC.Collect();
                GC.WaitForPendingFinalizers();
            }
        }
    }
}
