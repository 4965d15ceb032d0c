package counter;

import org.apache.flink.api.common.functions.RichMapFunction;
import org.apache.flink.api.common.state.ValueState;
import org.apache.flink.api.common.state.ValueStateDescriptor;
import org.apache.flink.api.common.typeinfo.Types;

/** Counts by key. Each subclass spells out one state name, as a real job's code would. */
abstract class Counter extends RichMapFunction<Long, String> {
    private static final long serialVersionUID = 1;

    private final String version;
    private transient ValueState<Long> state;

    Counter(String version) {
        this.version = version;
    }

    void register(String stateName) {
        state = getRuntimeContext().getState(new ValueStateDescriptor<>(stateName, Types.LONG));
    }

    @Override
    public String map(Long number) throws Exception {
        Long before = state.value();
        long after = before == null ? 1 : before + 1;
        state.update(after);
        return Numbers.line(version, number, after);
    }
}
