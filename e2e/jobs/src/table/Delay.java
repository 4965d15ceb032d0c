package table;

import org.apache.flink.api.common.functions.OpenContext;
import org.apache.flink.api.common.state.MapState;
import org.apache.flink.api.common.state.MapStateDescriptor;
import org.apache.flink.streaming.api.functions.KeyedProcessFunction;
import org.apache.flink.util.Collector;

/** Holds each record back until its timer fires, so that a lost timer is a gap in the output. */
final class Delay<K> extends KeyedProcessFunction<K, Tick, Tick> {
    private static final long serialVersionUID = 1;

    private transient MapState<Long, Tick> waiting;
    private transient long lastDue;

    @Override
    public void open(OpenContext context) {
        waiting = getRuntimeContext().getMapState(new MapStateDescriptor<>("waiting", Long.class, Tick.class));
    }

    @Override
    public void processElement(Tick tick, Context context, Collector<Tick> out) throws Exception {
        lastDue = Math.max(lastDue + 1, context.timerService().currentProcessingTime() + 1500);
        waiting.put(lastDue, tick);
        context.timerService().registerProcessingTimeTimer(lastDue);
    }

    @Override
    public void onTimer(long due, OnTimerContext context, Collector<Tick> out) throws Exception {
        out.collect(waiting.get(due));
        waiting.remove(due);
    }
}
