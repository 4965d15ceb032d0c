package counter;

import java.util.List;
import org.apache.flink.api.common.functions.MapFunction;
import org.apache.flink.api.common.state.ListState;
import org.apache.flink.api.common.state.ListStateDescriptor;
import org.apache.flink.api.common.typeinfo.Types;
import org.apache.flink.runtime.state.FunctionInitializationContext;
import org.apache.flink.runtime.state.FunctionSnapshotContext;
import org.apache.flink.streaming.api.checkpoint.CheckpointedFunction;

/** Keeps the number of lines in operator state: a stateful operator that is not the head of its chain. */
final class Tally implements MapFunction<String, String>, CheckpointedFunction {
    private static final long serialVersionUID = 1;

    private transient ListState<Long> state;
    private transient long total;

    @Override
    public void initializeState(FunctionInitializationContext context) throws Exception {
        state = context.getOperatorStateStore().getListState(new ListStateDescriptor<>("lines", Types.LONG));
        for (long part : state.get()) {
            total += part;
        }
    }

    @Override
    public String map(String line) {
        total++;
        return line;
    }

    @Override
    public void snapshotState(FunctionSnapshotContext context) throws Exception {
        state.update(List.of(total));
    }
}
