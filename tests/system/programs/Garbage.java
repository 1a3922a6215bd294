/** Allocates known amounts at three sites, and prints each site's bytes. */
public class Garbage {
    static class Order {
        long id, price, count;
    }

    static volatile Object sink;

    static void orders() {
        for (int i = 0; i < 20_000; i++)
            sink = new Order();
    }

    static void buffers() {
        for (int i = 0; i < 100; i++)
            sink = new byte[4000];
    }

    static void tables() {
        sink = new String[100_000];
    }

    public static void main(String[] args) throws Exception {
        com.sun.management.ThreadMXBean threads =
            (com.sun.management.ThreadMXBean) java.lang.management.ManagementFactory.getThreadMXBean();
        long self = Thread.currentThread().getId();
        Runnable[] sites = { Garbage::orders, Garbage::buffers, Garbage::tables };
        long[] bytes = new long[sites.length];
        java.util.Random random = new java.util.Random(1);

        Thread.sleep(1000);
        for (int round = 0; round < 6000; round++) {
            int site = random.nextInt(sites.length);
            long before = threads.getThreadAllocatedBytes(self);

            sites[site].run();
            bytes[site] += threads.getThreadAllocatedBytes(self) - before;
        }
        System.out.println(bytes[0] + " " + bytes[1] + " " + bytes[2]);
        Thread.sleep(200);
    }
}
