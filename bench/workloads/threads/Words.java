// A pool fills maps with strings, which keeps the compilers and the collector busy.
import java.util.ArrayList;
import java.util.HashMap;
import java.util.concurrent.Executors;
import java.util.concurrent.Future;

public class Words {
    static int distinct(int seed) {
        var counts = new HashMap<String, Integer>();
        for (int i = 0; i < 100_000; i++) {
            counts.merge(Integer.toString((i * 31 + seed) % 20_011, 36), 1, Integer::sum);
        }
        return counts.size();
    }

    public static void main(String[] arguments) throws Exception {
        var pool = Executors.newFixedThreadPool(4);
        var results = new ArrayList<Future<Integer>>();
        for (int job = 0; job < 60; job++) {
            int seed = job;
            results.add(pool.submit(() -> distinct(seed)));
        }
        int total = 0;
        for (var result : results) {
            total += result.get();
        }
        pool.shutdown();
        System.out.println(total);
    }
}
