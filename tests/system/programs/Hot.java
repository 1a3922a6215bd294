/* Burns CPU in compiled code, in main, outer, inner. */
public class Hot {
	static int inner(int x) {
		for (int i = 0; i < 100000; i++)
			x = x * 31 + i;
		return x;
	}

	static int outer(int x) {
		return inner(x) + 1;
	}

	public static void main(String[] args) {
		int x = 0;

		for (int round = 0; round < 10000; round++)
			x = outer(x);
		System.out.println(x);
	}
}
