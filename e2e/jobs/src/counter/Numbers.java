package counter;

import org.apache.flink.api.common.typeinfo.Types;
import org.apache.flink.api.connector.source.util.ratelimit.RateLimiterStrategy;
import org.apache.flink.connector.datagen.source.DataGeneratorSource;

/** The input, and the form of the output that the tests judge. */
public final class Numbers {
    private static final int KEYS = 4;
    private static final int PER_SECOND = 20;

    private Numbers() {}

    /** 0, 1, 2, ... without end. Its position is part of every snapshot. */
    public static DataGeneratorSource<Long> source() {
        return new DataGeneratorSource<>(
                number -> number, Long.MAX_VALUE, RateLimiterStrategy.perSecond(PER_SECOND), Types.LONG);
    }

    public static long key(long number) {
        return number % KEYS;
    }

    public static String line(String version, long number, long count) {
        return version + " " + key(number) + " " + number + " " + count;
    }
}
