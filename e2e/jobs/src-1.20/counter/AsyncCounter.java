package counter;

import org.apache.flink.streaming.api.datastream.KeyedStream;
import org.apache.flink.streaming.api.datastream.SingleOutputStreamOperator;

final class AsyncCounter {
    private AsyncCounter() {}

    static SingleOutputStreamOperator<String> apply(KeyedStream<Long, Long> numbers, String version) {
        throw new IllegalArgumentException("ForSt and asynchronous state need Flink 2");
    }
}
