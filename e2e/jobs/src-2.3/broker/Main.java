package broker;

import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.io.OutputStream;
import java.io.PrintStream;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Properties;
import java.util.concurrent.Executors;
import java.util.concurrent.TimeUnit;
import java.util.stream.IntStream;
import kafka.server.KafkaConfig;
import kafka.server.KafkaRaftServer;
import kafka.tools.StorageTool;
import org.apache.kafka.clients.admin.Admin;
import org.apache.kafka.clients.admin.NewTopic;
import org.apache.kafka.clients.admin.RecordsToDelete;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.Uuid;
import org.apache.kafka.common.serialization.StringDeserializer;
import org.apache.kafka.common.serialization.StringSerializer;
import org.apache.kafka.common.utils.Time;

/**
 * A real Kafka broker and Kafka's own clients, in one JVM. It takes a command on each line of its input,
 * answers each with one line, and ends with its input. Number N goes to offset N / 4 of partition N % 4.
 *
 * <p>Its argument is a file of broker settings, whose first listener is a plain one.
 */
public final class Main {
    private static final int PARTITIONS = 4;

    private final Map<String, Object> client;
    private final Admin admin;
    private final KafkaProducer<String, String> producer;
    private final Map<String, KafkaConsumer<String, String>> consumers = new HashMap<>();
    private String loaded;
    private long next;

    private Main(String servers) {
        client = Map.of("bootstrap.servers", servers);
        admin = Admin.create(client);
        // A new partition can turn the first batch down and take the second, which loses the first.
        Map<String, Object> oneAtATime = Map.of("bootstrap.servers", servers, "max.in.flight.requests.per.connection", 1);
        producer = new KafkaProducer<>(oneAtATime, new StringSerializer(), new StringSerializer());
        Executors.newScheduledThreadPool(1).scheduleWithFixedDelay(this::produce, 0, 20, TimeUnit.MILLISECONDS);
    }

    public static void main(String[] args) throws Exception {
        Properties settings = new Properties();
        settings.load(Files.newBufferedReader(Path.of(args[0])));
        String[] format = {
            "format", "--config", args[0], "--cluster-id=" + Uuid.randomUuid(),
            "--add-scram", "SCRAM-SHA-512=[name=reader,password=scram-secret]",
        };
        StorageTool.execute(format, new PrintStream(OutputStream.nullOutputStream()));
        new KafkaRaftServer(KafkaConfig.fromProps(settings, false), Time.SYSTEM).startup();

        Main tool = new Main(settings.getProperty("listeners").split("//|,")[1]);
        BufferedReader input = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
        try {
            for (String line; (line = input.readLine()) != null; ) {
                System.out.println(tool.answer(line.split(" ")));
            }
        } catch (Exception failed) {
            failed.printStackTrace();
        }
        Runtime.getRuntime().halt(0);
    }

    private Object answer(String[] words) throws Exception {
        String topic = words[1];
        switch (words[0]) {
            case "create" -> admin.createTopics(List.of(new NewTopic(topic, PARTITIONS, (short) 1))).all().get();
            case "delete" -> admin.deleteTopics(List.of(topic)).all().get();
            case "load" -> load(topic);
            case "halt" -> load(null);
            case "truncate" -> admin.deleteRecords(Map.of(new TopicPartition(topic, 0), RecordsToDelete.beforeOffset(-1)))
                    .all()
                    .get();
            case "ends" -> {
                return partitions(topic).stream().map(consumer("uncommitted").endOffsets(partitions(topic))::get).toList();
            }
            case "committed", "uncommitted" -> {
                return read(consumer(words[0]), partitions(topic));
            }
            default -> throw new IllegalArgumentException(words[0]);
        }
        return "";
    }

    private synchronized void load(String topic) {
        loaded = topic;
        producer.flush();
    }

    private synchronized void produce() {
        if (loaded != null) {
            producer.send(new ProducerRecord<>(loaded, (int) (next % PARTITIONS), null, Long.toString(next++)));
        }
    }

    private static List<TopicPartition> partitions(String topic) {
        return IntStream.range(0, PARTITIONS).mapToObj(number -> new TopicPartition(topic, number)).toList();
    }

    private KafkaConsumer<String, String> consumer(String isolation) {
        Map<String, Object> settings = new HashMap<>(client);
        settings.putAll(Map.of("isolation.level", "read_" + isolation, "fetch.max.wait.ms", 20));
        return consumers.computeIfAbsent(
                isolation, key -> new KafkaConsumer<>(settings, new StringDeserializer(), new StringDeserializer()));
    }

    private static String read(KafkaConsumer<String, String> consumer, List<TopicPartition> partitions) {
        consumer.assign(partitions);
        consumer.seekToBeginning(partitions);
        Map<TopicPartition, Long> ends = consumer.endOffsets(partitions);
        List<String> values = new ArrayList<>();
        while (partitions.stream().anyMatch(partition -> consumer.position(partition) < ends.get(partition))) {
            consumer.poll(Duration.ofMillis(50)).forEach(record -> values.add(record.value()));
        }
        return String.join(",", values);
    }
}
