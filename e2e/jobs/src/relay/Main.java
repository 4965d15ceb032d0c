package relay;

import counter.Options;
import org.apache.flink.api.common.eventtime.WatermarkStrategy;
import org.apache.flink.api.common.serialization.SimpleStringSchema;
import org.apache.flink.api.common.typeinfo.Types;
import org.apache.flink.connector.base.DeliveryGuarantee;
import org.apache.flink.connector.kafka.sink.KafkaRecordSerializationSchema;
import org.apache.flink.connector.kafka.sink.KafkaSink;
import org.apache.flink.connector.kafka.source.KafkaSource;
import org.apache.flink.streaming.api.datastream.DataStream;

/** The counting job from the topic "in" to the topic "out", exactly once. It takes --servers in the place of --output. */
public final class Main {
    private Main() {}

    public static void main(String[] args) throws Exception {
        Options options = new Options(args);
        counter.Main job = new counter.Main(options);
        String servers = options.require("servers");
        String name = options.get("name", "counter");
        KafkaSource<String> source = KafkaSource.<String>builder()
                .setBootstrapServers(servers)
                .setTopics("in")
                .setValueOnlyDeserializer(new SimpleStringSchema())
                .build();
        KafkaSink<String> sink = KafkaSink.<String>builder()
                .setBootstrapServers(servers)
                .setRecordSerializer(KafkaRecordSerializationSchema.builder()
                        .setTopic("out")
                        .setValueSerializationSchema(new SimpleStringSchema())
                        .build())
                .setDeliveryGuarantee(DeliveryGuarantee.EXACTLY_ONCE)
                .setTransactionalIdPrefix("out")
                .setProperty("transaction.timeout.ms", "900000")
                .build();
        DataStream<Long> numbers = job.env
                .fromSource(source, WatermarkStrategy.noWatermarks(), "In")
                .uid("source")
                .map(Long::valueOf, Types.LONG)
                .uid("parse");
        job.process(numbers).sinkTo(sink).name("Out").uid("out");
        options.rejectUnread();
        job.env.execute(name);
    }
}
