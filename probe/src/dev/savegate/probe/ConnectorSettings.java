package dev.savegate.probe;

import java.util.ArrayList;
import java.util.Collection;
import java.util.List;
import java.util.Map;
import java.util.Properties;

/** What a Kafka source or sink is set up to do, read from its fields. No credential is among it. */
final class ConnectorSettings {
    private ConnectorSettings() {}

    /** Null for any other operator. */
    static Map<String, Object> of(Operator operator) {
        for (Object held : operator.contents) {
            if (Classes.isFlinks(held.getClass(), "KafkaSource")) {
                return source(Classes.field(held, "props"), Classes.field(held, "subscriber"), "topics");
            } else if (Classes.isFlinks(held.getClass(), "FlinkKafkaConsumer")) {
                return source(
                        Classes.field(held, "properties"), Classes.field(held, "topicsDescriptor"), "fixedTopics");
            } else if (Classes.isFlinks(held.getClass(), "KafkaSink")) {
                return sink(held);
            }
        }
        return null;
    }

    private static Map<String, Object> source(Object properties, Object subscriber, String field) {
        Object topics = subscriber == null ? null : Classes.field(subscriber, field);
        return Json.object("servers", property(properties, "bootstrap.servers"), "topics", strings(topics));
    }

    private static Map<String, Object> sink(Object sink) {
        Object properties = Classes.field(sink, "kafkaProducerConfig");
        Object guarantee = Classes.field(sink, "deliveryGuarantee");
        String name = guarantee instanceof Enum ? ((Enum<?>) guarantee).name() : null;
        String timeout = property(properties, "transaction.timeout.ms");
        boolean times = "EXACTLY_ONCE".equals(name) && timeout != null && timeout.matches("[0-9]{1,15}");
        return Json.object(
                "servers", property(properties, "bootstrap.servers"),
                "topics", sinkTopics(Classes.field(sink, "recordSerializer")),
                "guarantee", name,
                "transactionTimeoutMillis", times ? Long.valueOf(timeout) : null);
    }

    /** Null where each record chooses its own. */
    private static List<String> sinkTopics(Object serializer) {
        Object selector = serializer == null ? null : Classes.field(serializer, "topicSelector");
        Object fixed = selector == null ? null : Classes.field(selector, "topic");
        if (fixed instanceof String) {
            return strings(java.util.Collections.singleton(fixed));
        }
        return serializer == null ? null : strings(Classes.field(serializer, "topics"));
    }

    private static List<String> strings(Object collection) {
        if (!(collection instanceof Collection)) {
            return null;
        }
        List<String> strings = new ArrayList<>();
        ((Collection<?>) collection).forEach(item -> strings.add(String.valueOf(item)));
        return strings;
    }

    private static String property(Object properties, String key) {
        Object value = properties instanceof Properties ? ((Properties) properties).get(key) : null;
        return value == null ? null : value.toString().trim();
    }
}
