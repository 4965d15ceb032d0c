package counter;

import java.io.File;
import java.io.FileOutputStream;
import java.io.IOException;
import java.io.OutputStream;
import java.nio.charset.StandardCharsets;
import java.util.SplittableRandom;
import org.apache.flink.api.common.eventtime.WatermarkStrategy;
import org.apache.flink.api.common.functions.OpenContext;
import org.apache.flink.api.common.functions.RichMapFunction;
import org.apache.flink.api.common.state.MapState;
import org.apache.flink.api.common.state.MapStateDescriptor;
import org.apache.flink.api.common.state.ValueState;
import org.apache.flink.api.common.state.ValueStateDescriptor;
import org.apache.flink.api.common.typeinfo.PrimitiveArrayTypeInfo;
import org.apache.flink.api.common.typeinfo.Types;
import org.apache.flink.api.connector.source.util.ratelimit.RateLimiterStrategy;
import org.apache.flink.configuration.Configuration;
import org.apache.flink.connector.datagen.source.DataGeneratorSource;
import org.apache.flink.streaming.api.environment.StreamExecutionEnvironment;
import org.apache.flink.streaming.api.functions.sink.v2.DiscardingSink;

/**
 * Writes "COUNT MILLIS" for each of 200 records a second, so that its output shows how long it was
 * down. It takes a checkpoint only when asked to.
 *
 * <pre>
 * --output FILE          required
 * --name NAME            the job's name (paced)
 * --mebibytes N          of RocksDB state that the first record of all builds up (0, and then no RocksDB)
 * --checkpoint-dir URI   required
 * --uid UID              of the stateful operator (count)
 * --crash-if FILE        crashes on each record while this file exists
 * --retain               keeps its last checkpoint when it is cancelled
 * </pre>
 */
public final class Paced extends RichMapFunction<Long, Long> {
    private static final long serialVersionUID = 1;
    private static final int ENTRY_BYTES = 16 << 10;

    private final String file;
    private final long entries;
    private final String marker;
    private transient ValueState<Long> count;
    private transient MapState<Long, byte[]> ballast;
    private transient OutputStream output;

    private Paced(String file, long mebibytes, String marker) {
        this.file = file;
        this.marker = marker;
        this.entries = (mebibytes << 20) / ENTRY_BYTES;
    }

    public static void main(String[] args) throws Exception {
        Options options = new Options(args);
        long mebibytes = Long.parseLong(options.get("mebibytes", "0"));
        Configuration config = new Configuration();
        config.setString("state.backend.type", mebibytes == 0 ? "hashmap" : "rocksdb");
        config.setString("execution.checkpointing.dir", options.require("checkpoint-dir"));
        config.setString("execution.checkpointing.incremental", "true");
        config.setString("execution.checkpointing.interval", "1h");
        config.setString("execution.checkpointing.min-pause", "1h");
        if (options.has("retain")) {
            config.setString("execution.checkpointing.externalized-checkpoint-retention", "RETAIN_ON_CANCELLATION");
        }
        StreamExecutionEnvironment env = StreamExecutionEnvironment.getExecutionEnvironment(config);
        var numbers = new DataGeneratorSource<>(
                number -> number, Long.MAX_VALUE, RateLimiterStrategy.perSecond(200), Types.LONG);
        env.setBufferTimeout(0)
                .fromSource(numbers, WatermarkStrategy.noWatermarks(), "Numbers")
                .uid("source")
                .keyBy(number -> 0L, Types.LONG)
                .map(new Paced(options.require("output"), mebibytes, options.get("crash-if", null)))
                .uid(options.get("uid", "count"))
                .sinkTo(new DiscardingSink<>())
                .uid("out");
        env.execute(options.get("name", "paced"));
    }

    @Override
    public void open(OpenContext context) {
        count = getRuntimeContext().getState(new ValueStateDescriptor<>("count", Types.LONG));
        ballast = getRuntimeContext().getMapState(
                new MapStateDescriptor<>("ballast", Types.LONG, PrimitiveArrayTypeInfo.BYTE_PRIMITIVE_ARRAY_TYPE_INFO));
    }

    @Override
    public Long map(Long number) throws Exception {
        if (marker != null && new File(marker).exists()) {
            throw new IllegalStateException("the job was told to crash");
        }
        Long before = count.value();
        if (before == null) {
            fill();
        }
        count.update(before == null ? 1 : before + 1);
        // Not in open(), which a rehearsal runs too.
        if (output == null) {
            output = new FileOutputStream(file, true);
        }
        output.write((count.value() + " " + System.currentTimeMillis() + "\n").getBytes(StandardCharsets.US_ASCII));
        return number;
    }

    private void fill() throws Exception {
        SplittableRandom random = new SplittableRandom(0);
        byte[] incompressible = new byte[ENTRY_BYTES];
        for (long key = 0; key < entries; key++) {
            random.nextBytes(incompressible);
            ballast.put(key, incompressible);
        }
    }

    @Override
    public void close() throws IOException {
        if (output != null) {
            output.close();
        }
    }
}
