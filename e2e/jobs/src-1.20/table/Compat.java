package table;

import org.apache.flink.api.connector.sink2.Sink;
import org.apache.flink.api.connector.sink2.SinkWriter;

/** The interfaces that Flink 2 moved or changed. */
@SuppressWarnings("deprecation")
final class Compat {
    private Compat() {}

    interface LegacySource<T> extends org.apache.flink.streaming.api.functions.source.SourceFunction<T> {}

    interface LegacySink<T> extends org.apache.flink.streaming.api.functions.sink.SinkFunction<T> {}

    interface ModernSink<T> extends Sink<T> {
        @Override
        default SinkWriter<T> createWriter(InitContext context) {
            throw new UnsupportedOperationException("Flink calls the overload with WriterInitContext");
        }
    }
}
