import java.nio.ByteBuffer;
import java.util.ArrayList;
import java.util.List;

/** Threads that contend for a lock, sleep, and take memory outside the Java heap. */
public class Monitors {
    static final Object lock = new Object();
    static final List<ByteBuffer> kept = new ArrayList<>();
    static long sum;

    static void nap() throws InterruptedException {
        Thread.sleep(20);
    }

    static void reserve() {
        kept.add(ByteBuffer.allocateDirect(2 << 20));
    }

    static void contend() {
        for (int i = 0; i < 3_000_000; i++) {
            synchronized (lock) {
                sum += i;
            }
        }
    }

    public static void main(String[] args) throws InterruptedException {
        for (int i = 0; i < 2; i++)
            new Thread(() -> contend()).start();
        for (int i = 0; i < 50; i++) {
            nap();
            reserve();
        }
    }
}
