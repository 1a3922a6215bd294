/** The interpreter's calls of interfaces borrow registers, and C2's compareTo pushes a word. */
public class Borrowers {
    static Comparable<String> left = "a".concat("b");
    static String right = "a".concat("c");
    static volatile int sink;

    static int compare() {
        return left.compareTo(right);
    }

    public static void main(String[] args) {
        for (long end = System.nanoTime() + 700000000; System.nanoTime() < end;)
            for (int i = 0; i < 10000; i++)
                sink = compare();
    }
}
