package dev.savegate.probe;

import java.io.IOException;
import java.util.ArrayList;
import java.util.List;
import org.apache.flink.core.memory.DataInputDeserializer;
import org.apache.flink.runtime.state.KeyedBackendSerializationProxy;
import org.apache.flink.runtime.state.OperatorBackendSerializationProxy;
import org.apache.flink.runtime.state.metainfo.StateMetaInfoSnapshot;

/** One operator's saved headers, read as a restore would read them with this version's classes. */
final class SavedStates {
    final List<State> states = new ArrayList<>();
    State.Part key;
    /** The first reason why a restore would fail to read them. */
    String unreadable;

    private interface Reading {
        void run() throws IOException;
    }

    SavedStates(Request request, String operatorId, ClassLoader loader) {
        for (byte[] header : request.headers(operatorId, "keyed")) {
            attempt(() -> {
                KeyedBackendSerializationProxy<?> proxy = new KeyedBackendSerializationProxy<>(loader);
                proxy.read(new DataInputDeserializer(header));
                addAll(proxy.getStateMetaInfoSnapshots());
                key = State.Part.restored(proxy.getKeySerializerSnapshot());
            });
        }
        for (byte[] header : request.headers(operatorId, "operator")) {
            attempt(() -> {
                OperatorBackendSerializationProxy proxy = new OperatorBackendSerializationProxy(loader);
                proxy.read(new DataInputDeserializer(header));
                addAll(proxy.getOperatorStateMetaInfoSnapshots());
                addAll(proxy.getBroadcastStateMetaInfoSnapshots());
            });
        }
    }

    private void addAll(List<StateMetaInfoSnapshot> infos) {
        for (StateMetaInfoSnapshot info : infos) {
            attempt(() -> {
                State state = State.saved(info);
                if (state.namesakeIn(states) == null) {
                    states.add(state);
                }
            });
        }
    }

    private void attempt(Reading reading) {
        try {
            reading.run();
        } catch (IOException | RuntimeException | LinkageError thrown) {
            if (unreadable == null) {
                unreadable = Failure.explain(thrown);
            }
        }
    }
}
