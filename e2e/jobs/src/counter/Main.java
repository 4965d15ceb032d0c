package counter;

import java.io.FileOutputStream;
import org.apache.flink.api.common.eventtime.WatermarkStrategy;
import org.apache.flink.api.common.serialization.SimpleStringEncoder;
import org.apache.flink.api.common.typeinfo.Types;
import org.apache.flink.configuration.CheckpointingOptions;
import org.apache.flink.configuration.Configuration;
import org.apache.flink.connector.file.sink.FileSink;
import org.apache.flink.core.fs.Path;
import org.apache.flink.streaming.api.datastream.DataStream;
import org.apache.flink.streaming.api.datastream.DataStreamSink;
import org.apache.flink.streaming.api.datastream.KeyedStream;
import org.apache.flink.streaming.api.datastream.SingleOutputStreamOperator;
import org.apache.flink.streaming.api.environment.StreamExecutionEnvironment;
import org.apache.flink.streaming.api.functions.sink.filesystem.bucketassigners.BasePathBucketAssigner;
import org.apache.flink.streaming.api.functions.sink.filesystem.rollingpolicies.OnCheckpointRollingPolicy;
import org.apache.flink.streaming.api.functions.sink.v2.DiscardingSink;

/**
 * Counts the numbers 0, 1, 2, ... by key and commits a line for each, exactly once: "VERSION KEY
 * NUMBER COUNT". The output alone shows any gap, duplicate or reset.
 *
 * <pre>
 * source -> keyBy -> count -> tally -> [extra] -> crash -> [stop-faults] -> out
 *
 * --output DIR               required
 * --name NAME                the job's name (counter)
 * --version LABEL            the first word of each line ($JOB_VERSION, else v1)
 * --uid UID                  of the keyed counter (count)
 * --tally-uid UID            of the stateful operator chained to it (tally)
 * --no-uids                  lets Flink generate every operator ID
 * --state count|seen         the name of the counter's state (count); count+last and seen+last add a second one
 * --max-parallelism N        of the counter
 * --extra UID                adds one more stateful operator
 * --unrelated                runs another graph, which shares no operator and writes nothing
 * --backend TYPE             hashmap, rocksdb, or forst with asynchronous state (Flink 2 only)
 * --checkpoints MILLIS|off   (1000)
 * --checkpoint-dir URI       (the cluster's)
 * --restarts N               how often the job restarts before it fails (without end)
 * --bare                     sets no Flink option in code, so that those of the submission hold
 * --set KEY=VALUE            sets any Flink option in code; may be repeated
 * --crash WHEN               first-record, or after-checkpoint
 * --crash-if FILE            crashes on each record while this file exists, and quotes it
 * --hang-if FILE             takes no record and no barrier while this file exists
 * --throw-in-main
 * --require-property NAME    throws in main() unless the JVM has this system property
 * --sleep-in-main SECONDS
 * --mark-main FILE           writes this file when main() begins
 * --hold-main-if FILE        waits in main() while this file exists
 * --hold-stop-if FILE        holds the snapshot of a stop up while this file exists
 * --fail-stop-if FILE        fails the snapshot of a stop while this file exists
 * --fail-after-stop          throws when told that the savepoint of a stop is complete
 * </pre>
 */
public final class Main {
    private final Options options;
    public final StreamExecutionEnvironment env;

    public Main(Options options) {
        this.options = options;
        this.env = StreamExecutionEnvironment.getExecutionEnvironment(configuration(options));
    }

    public static void main(String[] args) throws Exception {
        Options options = new Options(args);
        for (String file : options.all("mark-main")) {
            new FileOutputStream(file).close();
        }
        Thread.sleep(1000 * Long.parseLong(options.get("sleep-in-main", "0")));
        StopFaults.waitWhileExists(options.get("hold-main-if", null));
        if (options.has("throw-in-main")) {
            throw new IllegalStateException("main() was told to throw");
        }
        for (String property : options.all("require-property")) {
            if (System.getProperty(property) == null) {
                throw new IllegalStateException("the JVM has no " + property);
            }
        }
        Main job = new Main(options);
        String name = options.get("name", "counter");
        if (options.has("unrelated")) {
            job.numbers("other-source").sinkTo(new DiscardingSink<>()).uid("other-out");
        } else {
            job.write(job.process(job.numbers("source")));
            options.rejectUnread();
        }
        job.env.execute(name);
    }

    /** All that is between the source and the sink. */
    public DataStream<String> process(DataStream<Long> numbers) {
        return addFaults(addTallies(count(numbers)));
    }

    private static Configuration configuration(Options options) {
        Configuration config = new Configuration();
        if (options.has("bare")) {
            return config;
        }
        config.setString("state.backend.type", options.get("backend", "hashmap"));
        config.setString("restart-strategy.type", "fixed-delay");
        config.setString("restart-strategy.fixed-delay.delay", "1s");
        config.setString("restart-strategy.fixed-delay.attempts", options.get("restarts", "1000000"));
        String interval = options.get("checkpoints", "1000");
        if (!interval.equals("off")) {
            config.setString("execution.checkpointing.interval", interval + "ms");
        }
        // Flink draws the first checkpoint's delay from between this pause and the interval, and
        // one that overtook the first record would complete.
        if (options.get("crash", "never").equals("first-record") && !interval.equals("off")) {
            config.setString("execution.checkpointing.interval", "1h");
            config.setString("execution.checkpointing.min-pause", "1h");
        }
        for (String directory : options.all("checkpoint-dir")) {
            config.set(CheckpointingOptions.CHECKPOINTS_DIRECTORY, directory);
        }
        for (String setting : options.all("set")) {
            String[] pair = setting.split("=", 2);
            config.setString(pair[0], pair[1]);
        }
        return config;
    }

    private DataStream<Long> numbers(String uid) {
        // One reader, so that each key sees its numbers in order at any parallelism.
        return identify(
                env.fromSource(Numbers.source(), WatermarkStrategy.noWatermarks(), "Numbers").setParallelism(1),
                "Numbers",
                uid);
    }

    private DataStream<String> count(DataStream<Long> numbers) {
        KeyedStream<Long, Long> keyed = numbers.keyBy(Numbers::key, Types.LONG);
        String version = options.get("version", System.getenv().getOrDefault("JOB_VERSION", "v1"));
        SingleOutputStreamOperator<String> lines =
                options.get("backend", "hashmap").equals("forst")
                        ? AsyncCounter.apply(keyed, version)
                        : keyed.map(counterWithState(options.get("state", "count"), version));
        for (String maxParallelism : options.all("max-parallelism")) {
            lines.setMaxParallelism(Integer.parseInt(maxParallelism));
        }
        return identify(lines, "Count", options.get("uid", "count"));
    }

    private static Counter counterWithState(String state, String version) {
        return switch (state) {
            case "count" -> new OriginalCounter(version);
            case "seen" -> new RenamedCounter(version);
            case "count+last" -> new GrownCounter(version, "count");
            case "seen+last" -> new GrownCounter(version, "seen");
            default -> throw new IllegalArgumentException("--state is count or seen, not " + state);
        };
    }

    private DataStream<String> addTallies(DataStream<String> lines) {
        lines = identify(lines.map(new Tally()), "Tally", options.get("tally-uid", "tally"));
        for (String uid : options.all("extra")) {
            lines = identify(lines.map(new Tally()), "Extra", uid);
        }
        return lines;
    }

    private DataStream<String> addFaults(DataStream<String> lines) {
        Crash crash = new Crash(
                options.get("crash", "never"), options.get("crash-if", null), options.get("hang-if", null));
        lines = identify(lines.map(crash), "Crash", "crash");
        String marker = options.get("fail-stop-if", null);
        boolean failAfterStop = options.has("fail-after-stop");
        String hold = options.get("hold-stop-if", null);
        if (marker == null && hold == null && !failAfterStop) {
            return lines;
        }
        StopFaults faults = new StopFaults(marker, hold, failAfterStop);
        return identify(lines.transform("Stop faults", Types.STRING, faults), "Stop faults", "stop-faults");
    }

    private void write(DataStream<String> lines) {
        FileSink<String> files =
                FileSink.forRowFormat(new Path(options.require("output")), new SimpleStringEncoder<String>())
                        .withBucketAssigner(new BasePathBucketAssigner<>())
                        .withRollingPolicy(OnCheckpointRollingPolicy.build())
                        .build();
        DataStreamSink<String> sink = lines.sinkTo(files).name("Out");
        if (!options.has("no-uids")) {
            sink.uid("out");
        }
    }

    private <T> DataStream<T> identify(SingleOutputStreamOperator<T> operator, String name, String uid) {
        operator.name(name);
        return options.has("no-uids") ? operator : operator.uid(uid);
    }
}
