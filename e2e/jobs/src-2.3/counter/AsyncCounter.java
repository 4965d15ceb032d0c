package counter;

import org.apache.flink.api.common.functions.OpenContext;
import org.apache.flink.api.common.state.v2.ValueState;
import org.apache.flink.api.common.state.v2.ValueStateDescriptor;
import org.apache.flink.api.common.typeinfo.Types;
import org.apache.flink.streaming.api.datastream.KeyedStream;
import org.apache.flink.streaming.api.datastream.SingleOutputStreamOperator;
import org.apache.flink.streaming.api.functions.KeyedProcessFunction;
import org.apache.flink.util.Collector;

/** Counts by key through the asynchronous state API. */
final class AsyncCounter extends KeyedProcessFunction<Long, Long, String> {
    private static final long serialVersionUID = 1;

    private final String version;
    private transient ValueState<Long> state;

    private AsyncCounter(String version) {
        this.version = version;
    }

    static SingleOutputStreamOperator<String> apply(KeyedStream<Long, Long> numbers, String version) {
        return numbers.enableAsyncState().process(new AsyncCounter(version));
    }

    @Override
    public void open(OpenContext context) {
        state = getRuntimeContext().getState(new ValueStateDescriptor<>("count", Types.LONG));
    }

    @Override
    public void processElement(Long number, Context context, Collector<String> out) {
        state.asyncValue()
                .thenAccept(
                        before -> {
                            long after = before == null ? 1 : before + 1;
                            state.asyncUpdate(after);
                            out.collect(Numbers.line(version, number, after));
                        });
    }
}
