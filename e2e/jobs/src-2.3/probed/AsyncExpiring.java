package probed;

import counter.Options;
import java.util.List;
import org.apache.flink.api.common.functions.OpenContext;
import org.apache.flink.api.common.state.v2.ListState;
import org.apache.flink.api.common.state.v2.ListStateDescriptor;
import org.apache.flink.api.common.state.v2.MapState;
import org.apache.flink.api.common.state.v2.MapStateDescriptor;
import org.apache.flink.api.common.state.v2.ValueState;
import org.apache.flink.api.common.state.v2.ValueStateDescriptor;
import org.apache.flink.api.common.typeinfo.Types;
import org.apache.flink.streaming.api.environment.StreamExecutionEnvironment;
import org.apache.flink.streaming.api.functions.KeyedProcessFunction;
import org.apache.flink.util.Collector;

/** {@link Expiring}, through the asynchronous state API. */
public final class AsyncExpiring extends KeyedProcessFunction<Long, Long, Long> {
    private static final long serialVersionUID = 1L;

    private final boolean expires;
    private transient ValueState<Long> value;
    private transient ListState<Long> list;
    private transient MapState<Long, Long> map;

    private AsyncExpiring(boolean expires) {
        this.expires = expires;
    }

    public static void main(String[] args) throws Exception {
        Options options = new Options(args);
        StreamExecutionEnvironment env = StreamExecutionEnvironment.getExecutionEnvironment();
        Expiring.numbers(env).enableAsyncState().process(new AsyncExpiring(options.has("ttl"))).uid("states");
        env.execute(options.require("name"));
    }

    @Override
    public void open(OpenContext context) {
        var ofValue = new ValueStateDescriptor<>("value", Types.LONG);
        var ofList = new ListStateDescriptor<>("list", Types.LONG);
        var ofMap = new MapStateDescriptor<>("map", Types.LONG, Types.LONG);
        if (expires) {
            List.of(ofValue, ofList, ofMap).forEach(descriptor -> descriptor.enableTimeToLive(Expiring.ttl()));
        }
        value = getRuntimeContext().getState(ofValue);
        list = getRuntimeContext().getListState(ofList);
        map = getRuntimeContext().getMapState(ofMap);
    }

    @Override
    public void processElement(Long number, Context context, Collector<Long> out) {
        value.asyncUpdate(number);
        list.asyncAdd(number);
        map.asyncPut(number, number);
    }
}
