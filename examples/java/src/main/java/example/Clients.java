package example;

import static java.nio.charset.StandardCharsets.UTF_8;

import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.ExecutionException;
import org.apache.kafka.clients.consumer.Consumer;
import org.apache.kafka.clients.consumer.ConsumerRecord;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.clients.consumer.KafkaShareConsumer;
import org.apache.kafka.clients.consumer.ShareConsumer;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.Producer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.clients.producer.RecordMetadata;
import org.apache.kafka.common.KafkaException;
import org.apache.kafka.common.errors.InterruptException;
import org.apache.kafka.common.header.Header;
import org.apache.kafka.common.header.internals.RecordHeader;
import org.apache.kafka.common.serialization.ByteArrayDeserializer;
import org.apache.kafka.common.serialization.ByteArraySerializer;

/** Ordinary Kafka clients, with the settings that Tarry's promises rest on. */
final class Clients {
    private static final String BROKERS = System.getenv().getOrDefault("BROKERS", "127.0.0.1:9092");
    private static final String INBOX = System.getenv().getOrDefault("INBOX", "tarry.inbox");

    private Clients() {}

    static Producer<byte[], byte[]> newProducer() {
        // A nack carries a whole message, so the limit is the inbox's.
        Map<String, Object> config =
                Map.of("bootstrap.servers", BROKERS, "enable.idempotence", true, "max.request.size", 16 << 20);
        return new KafkaProducer<>(config, new ByteArraySerializer(), new ByteArraySerializer());
    }

    /** The group is null for a consumer that assigns itself partitions. */
    static Consumer<byte[], byte[]> newConsumer(String group) {
        Map<String, Object> config = new HashMap<>();
        config.put("bootstrap.servers", BROKERS);
        config.put("group.id", group);
        config.put("group.protocol", System.getenv().getOrDefault("GROUP_PROTOCOL", "classic"));
        // Java's default also shows the releases that Tarry aborted and then made again.
        config.put("isolation.level", "read_committed");
        config.put("enable.auto.commit", false);
        config.put("auto.offset.reset", "earliest");
        // With one record a poll, a commit covers just the record in hand.
        config.put("max.poll.records", 1);
        return new KafkaConsumer<>(config, new ByteArrayDeserializer(), new ByteArrayDeserializer());
    }

    /** The isolation level and the first offsets are settings of the group, which Tarry sees to. */
    static ShareConsumer<byte[], byte[]> newShareConsumer(String group) {
        Map<String, Object> config = new HashMap<>();
        config.put("bootstrap.servers", BROKERS);
        config.put("group.id", group);
        // By default the next poll accepts a record, whatever became of it.
        config.put("share.acknowledgement.mode", "explicit");
        // A record that waits its turn in this process would use up its lock, and one of its deliveries.
        config.put("share.acquire.mode", "record_limit");
        config.put("max.poll.records", 1);
        return new KafkaShareConsumer<>(config, new ByteArrayDeserializer(), new ByteArrayDeserializer());
    }

    /** Produces to Tarry's inbox. Returns the record's topic/partition/offset once Kafka has it, or throws. */
    static String send(Producer<byte[], byte[]> producer, byte[] key, byte[] value, List<Header> headers) {
        try {
            RecordMetadata sent = producer.send(new ProducerRecord<>(INBOX, null, key, value, headers)).get();
            return sent.topic() + "/" + sent.partition() + "/" + sent.offset();
        } catch (ExecutionException e) {
            throw new KafkaException("cannot send to " + INBOX, e);
        } catch (InterruptedException e) {
            throw new InterruptException(e);
        }
    }

    static Header header(String name, String value) {
        return new RecordHeader(name, value.getBytes(UTF_8));
    }

    /** Returns a header's value, or null. */
    static String headerOf(ConsumerRecord<?, ?> record, String name) {
        Header header = record.headers().lastHeader(name);
        return header == null || header.value() == null ? null : new String(header.value(), UTF_8);
    }
}
