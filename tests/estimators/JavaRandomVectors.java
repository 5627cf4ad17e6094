import java.util.Random;
import java.util.StringJoiner;

/** Prints java_random.json. Run: java JavaRandomVectors.java > java_random.json */
public class JavaRandomVectors {
    public static void main(String[] arguments) {
        long[] seeds = {0, 1, 42, 2999, -1, 4294967295L, (1L << 48) + 5, Long.MIN_VALUE};
        // Powers of two take another path, and 2^30 + 1 rejects about half of its draws.
        int[] bounds = {1, 2, 10, 64, 150, (1 << 30) + 1, Integer.MAX_VALUE};
        StringJoiner cases = new StringJoiner(",\n", "[\n", "\n]");
        for (long seed : seeds) {
            for (int bound : bounds) {
                Random random = new Random(seed);
                StringJoiner draws = new StringJoiner(", ", "[", "]");
                for (int i = 0; i < 8; i++) draws.add("" + random.nextInt(bound));
                cases.add("{\"seed\": " + seed + ", \"bound\": " + bound + ", \"draws\": " + draws + "}");
            }
        }
        System.out.println(cases);
    }
}
