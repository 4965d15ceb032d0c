package probed;

import java.time.Duration;
import java.util.List;
import java.util.function.Supplier;
import org.apache.flink.api.common.functions.MapFunction;
import org.apache.flink.api.common.functions.OpenContext;
import org.apache.flink.api.common.functions.RichMapFunction;
import org.apache.flink.api.common.functions.RuntimeContext;
import org.apache.flink.api.common.state.ListStateDescriptor;
import org.apache.flink.api.common.state.MapStateDescriptor;
import org.apache.flink.api.common.state.StateTtlConfig;
import org.apache.flink.api.common.state.ValueState;
import org.apache.flink.api.common.state.ValueStateDescriptor;
import org.apache.flink.api.common.typeinfo.Types;
import org.apache.flink.runtime.state.FunctionInitializationContext;
import org.apache.flink.runtime.state.FunctionSnapshotContext;
import org.apache.flink.streaming.api.checkpoint.CheckpointedFunction;
import org.apache.flink.streaming.api.datastream.KeyedStream;

/** The ways in which functions register state: at start-up, or on a record. */
final class Registrations {
    private Registrations() {}

    static void addTo(KeyedStream<Long, Long> keyed, boolean migrating) {
        keyed.map(new Early()).uid("early");
        keyed.map(new InField()).uid("late-in-field");
        keyed.map(new InStatic()).uid("late-in-static");
        keyed.map(new InHelper()).uid("late-in-helper");
        keyed.map(new InSupplier()).uid("late-in-supplier");
        keyed.map(new OnRestore(migrating)).uid("on-restore");
    }

    private static ValueState<Long> register(RuntimeContext context, String name) {
        return context.getState(new ValueStateDescriptor<>(name, Types.LONG));
    }

    /** Uses a lambda and a public helper, but only from open(). */
    private static final class Early extends RichMapFunction<Long, Long> {
        private static final long serialVersionUID = 1L;

        @Override
        public void open(OpenContext context) {
            List.of("a", "b").forEach(name -> register(getRuntimeContext(), name));
            registerExpiring();
        }

        public void registerExpiring() {
            StateTtlConfig ttl = StateTtlConfig.newBuilder(Duration.ofHours(1)).build();
            var list = new ListStateDescriptor<>("list", Types.STRING);
            var map = new MapStateDescriptor<>("map", Types.STRING, Types.LIST(Types.LONG));
            list.enableTimeToLive(ttl);
            map.enableTimeToLive(ttl);
            getRuntimeContext().getListState(list);
            getRuntimeContext().getMapState(map);
        }

        @Override
        public Long map(Long number) {
            return number;
        }
    }

    private static final class OnRestore implements MapFunction<Long, Long>, CheckpointedFunction {
        private static final long serialVersionUID = 1L;
        private final boolean onlyThen;

        OnRestore(boolean onlyThen) {
            this.onlyThen = onlyThen;
        }

        @Override
        public void initializeState(FunctionInitializationContext context) throws Exception {
            if (context.isRestored() || !onlyThen) {
                context.getOperatorStateStore().getListState(new ListStateDescriptor<>("legacy", Types.LONG));
            }
        }

        @Override
        public void snapshotState(FunctionSnapshotContext context) {}

        @Override
        public Long map(Long number) {
            return number;
        }
    }

    private static final class InField extends RichMapFunction<Long, Long> {
        private static final long serialVersionUID = 1L;
        private transient ValueStateDescriptor<Long> descriptor;

        @Override
        public void open(OpenContext context) {
            descriptor = new ValueStateDescriptor<>("field", Long.class);
        }

        @Override
        public Long map(Long number) throws Exception {
            getRuntimeContext().getState(descriptor).update(number);
            return number;
        }
    }

    private static final class InStatic extends RichMapFunction<Long, Long> {
        private static final long serialVersionUID = 1L;
        private static final ValueStateDescriptor<Long> USED = new ValueStateDescriptor<>("static", Types.LONG);
        static final ValueStateDescriptor<Long> UNUSED = new ValueStateDescriptor<>("unused", Types.LONG);

        @Override
        public Long map(Long number) throws Exception {
            getRuntimeContext().getState(USED).update(number);
            return number;
        }
    }

    private static final class InHelper extends RichMapFunction<Long, Long> {
        private static final long serialVersionUID = 1L;

        @Override
        public Long map(Long number) throws Exception {
            register(getRuntimeContext(), "helper").update(number);
            return number;
        }
    }

    private static final class InSupplier extends RichMapFunction<Long, Long> {
        private static final long serialVersionUID = 1L;
        private transient Supplier<ValueState<Long>> state;

        @Override
        public void open(OpenContext context) {
            state = () -> register(getRuntimeContext(), "supplier");
        }

        @Override
        public Long map(Long number) throws Exception {
            state.get().update(number);
            return number;
        }
    }
}
