package counter;

import org.apache.flink.api.common.functions.OpenContext;
import org.apache.flink.api.common.state.ValueState;
import org.apache.flink.api.common.state.ValueStateDescriptor;
import org.apache.flink.api.common.typeinfo.Types;

/** A counter with a second state beside its count. */
final class GrownCounter extends Counter {
    private static final long serialVersionUID = 1;

    private final String stateName;
    private transient ValueState<Long> last;

    GrownCounter(String version, String stateName) {
        super(version);
        this.stateName = stateName;
    }

    @Override
    public void open(OpenContext context) {
        register(stateName);
        last = getRuntimeContext().getState(new ValueStateDescriptor<>("last", Types.LONG));
    }

    @Override
    public String map(Long number) throws Exception {
        last.update(number);
        return super.map(number);
    }
}
