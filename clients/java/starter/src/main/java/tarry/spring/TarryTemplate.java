package tarry.spring;

import java.time.Duration;
import java.time.Instant;
import java.util.Objects;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ExecutionException;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.clients.producer.RecordMetadata;
import org.apache.kafka.common.utils.Utils;
import org.jspecify.annotations.Nullable;
import org.springframework.kafka.KafkaException;
import org.springframework.kafka.core.KafkaTemplate;
import org.springframework.kafka.support.SendResult;

/**
 * Sends messages for later, and cancels or moves them, through the application's {@link KafkaTemplate}.
 *
 * <p>A call joins the Kafka transaction that is under way, if any. It returns once Kafka has the record, and otherwise
 * throws, so a cancel never overtakes the message that was sent before it. It does not wait for Tarry.
 */
public class TarryTemplate {
    private final KafkaTemplate<Object, Object> kafka;
    private final String inbox;

    /** A template for the deployment of this name, whose inbox is {@code <name>.inbox}. */
    @SuppressWarnings("unchecked")
    public TarryTemplate(KafkaTemplate<?, ?> kafka, String name) {
        TemplateSerializer.install(kafka.getProducerFactory());
        this.kafka = (KafkaTemplate<Object, Object>) kafka;
        this.inbox = name + ".inbox";
    }

    /** Sends a value to a queue or a topic after a delay. */
    public void sendAfter(String target, @Nullable Object value, Duration delay) {
        send(TarryMessage.of(value).target(target).delay(delay));
    }

    /** Sends a value to a queue or a topic at a time. */
    public void sendAt(String target, @Nullable Object value, Instant time) {
        send(TarryMessage.of(value).target(target).at(time));
    }

    /** Drops the message with this id, if it is still pending. */
    public void cancel(String id) {
        send(TarryMessage.cancel(id));
    }

    /** Makes the message with this id due after a delay from now, if it is still pending. */
    public void reschedule(String id, Duration delay) {
        send(TarryMessage.reschedule(id).delay(delay));
    }

    /** Makes the message with this id due at a time, if it is still pending. */
    public void reschedule(String id, Instant time) {
        send(TarryMessage.reschedule(id).at(time));
    }

    /** Makes the message with this id due now, if it is still pending. */
    public void fire(String id) {
        send(TarryMessage.fire(id));
    }

    /** Sends a message or an operation with any options. */
    public void send(TarryMessage message) {
        try {
            sendAsync(message).get();
        } catch (ExecutionException e) {
            throw new KafkaException("Kafka did not take a record for Tarry", e.getCause());
        } catch (InterruptedException e) {
            Thread.currentThread().interrupt();
            throw new KafkaException("Interrupted; Kafka may or may not have taken a record for Tarry", e);
        }
    }

    /** Does not wait for Kafka, for sending many. Await the result before anything else is sent with the same id. */
    public CompletableFuture<RecordMetadata> sendAsync(TarryMessage message) {
        ProducerRecord<Object, Object> record = message.toRecord(inbox);
        if (kafka.isTransactional() && !kafka.inTransaction() && !kafka.isAllowNonTransactional()) {
            return Objects.requireNonNull(kafka.executeInTransaction(same -> write(record)));
        }
        return write(record);
    }

    private CompletableFuture<RecordMetadata> write(ProducerRecord<Object, Object> record) {
        if (record.key() instanceof Verbatim id) {
            // Past the template's interceptor and listener, which may expect the application's types.
            int hash = Utils.toPositive(Utils.murmur2(id.bytes()));
            return kafka.execute(producer -> Verbatim.send(producer, record, hash));
        }
        return kafka.send(record).thenApply(SendResult::getRecordMetadata);
    }
}
