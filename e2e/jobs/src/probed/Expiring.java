package probed;

import counter.Numbers;
import counter.Options;
import java.time.Duration;
import org.apache.flink.api.common.eventtime.WatermarkStrategy;
import org.apache.flink.api.common.functions.OpenContext;
import org.apache.flink.api.common.state.ListStateDescriptor;
import org.apache.flink.api.common.state.MapStateDescriptor;
import org.apache.flink.api.common.state.StateTtlConfig;
import org.apache.flink.api.common.state.ValueStateDescriptor;
import org.apache.flink.api.common.typeinfo.Types;
import org.apache.flink.streaming.api.datastream.KeyedStream;
import org.apache.flink.streaming.api.environment.StreamExecutionEnvironment;
import org.apache.flink.streaming.api.functions.KeyedProcessFunction;
import org.apache.flink.util.Collector;

/** Holds a value, a list and a map. Options: --name NAME, and --ttl to make them expire. */
public final class Expiring extends KeyedProcessFunction<Long, Long, Long> {
    private static final long serialVersionUID = 1L;

    private final ValueStateDescriptor<Long> value = new ValueStateDescriptor<>("value", Types.LONG);
    private final ListStateDescriptor<Long> list = new ListStateDescriptor<>("list", Types.LONG);
    private final MapStateDescriptor<Long, Long> map = new MapStateDescriptor<>("map", Types.LONG, Types.LONG);

    private Expiring(Options options) {
        if (options.has("ttl")) {
            value.enableTimeToLive(ttl());
            list.enableTimeToLive(ttl());
            map.enableTimeToLive(ttl());
        }
    }

    public static void main(String[] args) throws Exception {
        Options options = new Options(args);
        StreamExecutionEnvironment env = StreamExecutionEnvironment.getExecutionEnvironment();
        numbers(env).process(new Expiring(options)).uid("states");
        env.execute(options.require("name"));
    }

    static KeyedStream<Long, Long> numbers(StreamExecutionEnvironment env) {
        return env.fromSource(Numbers.source(), WatermarkStrategy.noWatermarks(), "Numbers")
                .uid("source")
                .keyBy(Numbers::key, Types.LONG);
    }

    static StateTtlConfig ttl() {
        return StateTtlConfig.newBuilder(Duration.ofHours(1)).build();
    }

    @Override
    public void open(OpenContext context) {
        getRuntimeContext().getState(value);
        getRuntimeContext().getListState(list);
        getRuntimeContext().getMapState(map);
    }

    @Override
    public void processElement(Long number, Context context, Collector<Long> out) throws Exception {
        getRuntimeContext().getState(value).update(number);
        getRuntimeContext().getListState(list).add(number);
        getRuntimeContext().getMapState(map).put(number, number);
    }
}
