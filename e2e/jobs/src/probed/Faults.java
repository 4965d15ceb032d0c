package probed;

import counter.Options;
import java.io.File;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import org.apache.flink.api.common.functions.OpenContext;
import org.apache.flink.api.common.functions.RichMapFunction;
import org.apache.flink.api.common.state.ValueStateDescriptor;
import org.apache.flink.api.common.typeinfo.Types;
import org.apache.flink.configuration.Configuration;
import org.apache.flink.streaming.api.datastream.DataStream;
import org.apache.flink.streaming.api.environment.StreamExecutionEnvironment;

/**
 * A program that misbehaves. It is only ever probed, as running it would end the cluster.
 *
 * <pre>
 * --main FAULT           exit, halt, hang, throw or hoard, before the graph is built
 * --open FAULT           adds an operator with that uid and fault; may be repeated
 * --own-environment      would run the job in its own JVM
 * --after FILE           creates this file after execute(), however that ends
 * </pre>
 */
public final class Faults {
    private Faults() {}

    public static void main(String[] args) throws Exception {
        Options options = new Options(args);
        System.out.println("savegate-report:{\"outcome\":\"printed by the job\"}");
        commit(options.get("main", "none"));
        StreamExecutionEnvironment env = options.has("own-environment")
                ? new StreamExecutionEnvironment(Configuration.fromMap(Map.of("execution.target", "local")))
                : StreamExecutionEnvironment.getExecutionEnvironment();
        DataStream<Long> numbers = env.fromSequence(0, 9).uid("source");
        for (String fault : options.all("open")) {
            numbers = numbers.keyBy(n -> n, Types.LONG).map(new Faulty(fault)).uid(fault);
        }
        numbers.print().uid("out");
        try {
            env.executeAsync("faults");
        } finally {
            for (String file : options.all("after")) {
                new File(file).createNewFile();
            }
        }
    }

    private static void commit(String fault) throws InterruptedException {
        switch (fault) {
            case "exit" -> System.exit(3);
            case "halt" -> Runtime.getRuntime().halt(4);
            case "hang" -> Thread.sleep(Long.MAX_VALUE);
            case "throw" -> throw new IllegalStateException("told to throw");
            case "hoard" -> {
                for (List<byte[]> hoard = new ArrayList<>(); ; ) {
                    hoard.add(new byte[1 << 24]);
                }
            }
            default -> {}
        }
    }

    private static final class Faulty extends RichMapFunction<Long, Long> {
        private static final long serialVersionUID = 1L;
        private final String fault;

        Faulty(String fault) {
            this.fault = fault;
        }

        @Override
        public void open(OpenContext context) throws InterruptedException {
            commit(fault);
            getRuntimeContext().getState(new ValueStateDescriptor<>("count", Types.LONG));
        }

        @Override
        public Long map(Long number) {
            return number;
        }
    }
}
