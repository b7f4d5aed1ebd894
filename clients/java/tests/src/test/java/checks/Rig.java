package checks;

import static java.nio.charset.StandardCharsets.UTF_8;

import java.io.IOException;
import java.io.InputStream;
import java.io.UncheckedIOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import org.apache.kafka.clients.admin.Admin;
import org.apache.kafka.clients.consumer.ConsumerRecord;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.clients.consumer.OffsetAndMetadata;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.header.Header;
import org.apache.kafka.common.serialization.StringDeserializer;
import org.apache.kafka.common.serialization.StringSerializer;
import org.awaitility.Awaitility;
import org.awaitility.core.ConditionFactory;
import org.springframework.boot.SpringBootVersion;
import org.springframework.boot.test.util.TestPropertyValues;
import org.springframework.context.ConfigurableApplicationContext;
import org.springframework.context.annotation.AnnotationConfigApplicationContext;
import org.springframework.util.ClassUtils;
import tarry.junit.TarryDev;
import tarry.spring.TarryAutoConfiguration;

/** The deployment that BROKERS and NAME give, or else a {@code tarry dev}, with the queues of queues.yaml. */
final class Rig {
    static final String NAME = System.getenv().getOrDefault("NAME", "tarry");
    static final String BROKERS = Objects.requireNonNullElseGet(System.getenv("BROKERS"), Rig::startDev);
    static final boolean BOOT3 = SpringBootVersion.getVersion().startsWith("3.");
    /** With "Serializer" or "Deserializer" added, a class of this version of spring-kafka. */
    static final String JSON = "org.springframework.kafka.support.serializer." + (BOOT3 ? "Json" : "JacksonJson");
    /** Searching for all of Boot's would be most of a start's cost. The package "shop" does that. */
    private static final Class<?> KAFKA_AUTO_CONFIGURATION = ClassUtils.resolveClassName("org.springframework.boot."
        + (BOOT3 ? "autoconfigure.kafka" : "kafka.autoconfigure") + ".KafkaAutoConfiguration", null);

    static class Empty {
    }

    private Rig() {
    }

    private static String startDev() {
        try (InputStream queues = Rig.class.getResourceAsStream("/queues.yaml")) {
            Path config = Files.createTempFile("queues", ".yaml");
            Files.writeString(config, new String(queues.readAllBytes(), UTF_8).replace("NAME", NAME));
            TarryDev dev = TarryDev.start(config.toString());
            Files.delete(config);
            Runtime.getRuntime().addShutdownHook(new Thread(dev::close));
            return dev.broker();
        } catch (IOException e) {
            throw new UncheckedIOException(e);
        }
    }

    /** Starts an application, whose listeners find their queue in the property "q". */
    static ConfigurableApplicationContext start(Class<?> beans, String queue, String... properties) {
        AnnotationConfigApplicationContext context = new AnnotationConfigApplicationContext();
        TestPropertyValues.of("spring.kafka.bootstrap-servers=" + BROKERS, "tarry.name=" + NAME, "q=" + queue)
            .and(properties).applyTo(context);
        context.register(beans, KAFKA_AUTO_CONFIGURATION, TarryAutoConfiguration.class);
        context.refresh();
        return context;
    }

    static String queue(String suffix) {
        return NAME + "-" + suffix;
    }

    static ConditionFactory await() {
        return Awaitility.await().pollInSameThread().atMost(Duration.ofSeconds(90));
    }

    static KafkaProducer<String, String> producer(String transactionalId) {
        Map<String, Object> settings = transactionalId == null ? Map.of("bootstrap.servers", BROKERS)
            : Map.of("bootstrap.servers", BROKERS, "transactional.id", transactionalId);
        return new KafkaProducer<>(settings, new StringSerializer(), new StringSerializer());
    }

    /** Produces to a topic's first partition, past Tarry. */
    static void produce(String topic, String... values) {
        try (KafkaProducer<String, String> producer = producer(null)) {
            for (String value : values) {
                producer.send(new ProducerRecord<>(topic, 0, null, value));
            }
        }
    }

    /** Waits for that many committed records, and returns all that it has read by then. */
    static List<ConsumerRecord<String, String>> read(String topic, int count) {
        Map<String, Object> settings =
            Map.of("bootstrap.servers", BROKERS, "isolation.level", "read_committed", "auto.offset.reset", "earliest");
        List<ConsumerRecord<String, String>> records = new ArrayList<>();
        try (var consumer = new KafkaConsumer<>(settings, new StringDeserializer(), new StringDeserializer())) {
            consumer.assign(
                consumer.partitionsFor(topic).stream().map(p -> new TopicPartition(topic, p.partition())).toList());
            await().alias(count + " records in " + topic).until(() -> {
                consumer.poll(Duration.ofMillis(100)).forEach(records::add);
                return records.size() >= count;
            });
        }
        return records;
    }

    /** The offset of a queue's group in the first partition. */
    static long committed(String queue) throws Exception {
        try (Admin admin = Admin.create(Map.of("bootstrap.servers", BROKERS))) {
            OffsetAndMetadata offset = admin.listConsumerGroupOffsets(queue).partitionsToOffsetAndMetadata().get()
                .get(new TopicPartition(queue, 0));
            return offset == null ? 0 : offset.offset();
        }
    }

    static String header(ConsumerRecord<?, ?> record, String name) {
        Header header = record.headers().lastHeader(name);
        return header == null ? null : new String(header.value(), UTF_8);
    }
}
