package table;

import org.apache.flink.api.connector.sink2.Sink;

/** The interfaces that Flink 2 moved or changed. */
@SuppressWarnings("deprecation")
final class Compat {
    private Compat() {}

    interface LegacySource<T> extends org.apache.flink.streaming.api.functions.source.legacy.SourceFunction<T> {}

    interface LegacySink<T> extends org.apache.flink.streaming.api.functions.sink.legacy.SinkFunction<T> {}

    interface ModernSink<T> extends Sink<T> {}
}
