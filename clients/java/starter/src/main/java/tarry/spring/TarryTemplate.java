package tarry.spring;

import java.time.Duration;
import java.time.Instant;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.Optional;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ExecutionException;
import org.apache.kafka.clients.producer.ProducerConfig;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.clients.producer.RecordMetadata;
import org.apache.kafka.common.errors.TimeoutException;
import org.apache.kafka.common.utils.Utils;
import org.jspecify.annotations.Nullable;
import org.springframework.beans.factory.DisposableBean;
import org.springframework.kafka.KafkaException;
import org.springframework.kafka.core.KafkaTemplate;
import org.springframework.kafka.core.ProducerFactory;
import org.springframework.kafka.support.SendResult;
import org.springframework.transaction.support.TransactionSynchronizationManager;

/**
 * Sends messages for later, and cancels or moves them, through the application's {@link KafkaTemplate}.
 *
 * <p>A call joins the Kafka transaction that is under way, if any. It returns once Kafka has the record, and otherwise
 * throws, so a cancel never overtakes the message that was sent before it. It does not wait for Tarry.
 */
public class TarryTemplate implements DisposableBean {
    private final KafkaTemplate<Object, Object> kafka;
    private final boolean hasOwnProducer;
    private final String inbox;

    /** A template for the deployment of this name, whose inbox is {@code <name>.inbox}. */
    @SuppressWarnings("unchecked")
    public TarryTemplate(KafkaTemplate<?, ?> kafka, String name) {
        TemplateSerializer.install(kafka.getProducerFactory());
        Object acks = kafka.getProducerFactory().getConfigurationProperties().get(ProducerConfig.ACKS_CONFIG);
        this.hasOwnProducer = acks != null && List.of("0", "1").contains(acks.toString().strip());
        this.kafka = (KafkaTemplate<Object, Object>) (hasOwnProducer ? withAllAcks(kafka) : kafka);
        this.inbox = name + ".inbox";
    }

    /** With fewer acks a producer has no transactions to join, and can lose a record without saying so. */
    @SuppressWarnings("unchecked")
    private static KafkaTemplate<?, ?> withAllAcks(KafkaTemplate<?, ?> kafka) {
        var factory = (ProducerFactory<Object, Object>) kafka.getProducerFactory();
        Map<String, Object> overrides = new HashMap<>(Map.of(ProducerConfig.ACKS_CONFIG, "all"));
        if (factory.getConfigurationProperties().get(ProducerConfig.CLIENT_ID_CONFIG) instanceof String id) {
            overrides.put(ProducerConfig.CLIENT_ID_CONFIG, id + "-tarry-template");
        }
        KafkaTemplate<Object, Object> copy = new KafkaTemplate<>(factory, overrides);
        Optional.ofNullable(SpringInternals.interceptor(kafka)).ifPresent(copy::setProducerInterceptor);
        return copy;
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
            throw notTaken(e.getCause());
        } catch (KafkaException | TimeoutException e) {
            throw Answer.causes(e).stream().anyMatch(TimeoutException.class::isInstance) ? notTaken(e) : e;
        } catch (InterruptedException e) {
            Thread.currentThread().interrupt();
            throw new KafkaException("Interrupted; Kafka may or may not have taken a record for Tarry", e);
        }
    }

    private KafkaException notTaken(@Nullable Throwable cause) {
        return new KafkaException("Kafka did not take a record for Tarry. If " + inbox
            + " is missing, check tarry.name, and that Tarry has run on this cluster.", cause);
    }

    /** Does not wait for Kafka, for sending many. Await the result before anything else is sent with the same id. */
    public CompletableFuture<RecordMetadata> sendAsync(TarryMessage message) {
        ProducerRecord<Object, Object> record = message.toRecord(inbox);
        return kafka.isTransactional() ? writeInTransaction(record) : write(record);
    }

    /** Closes the producer that it has if the application's does not wait for all replicas. */
    @Override
    public void destroy() {
        if (hasOwnProducer) {
            kafka.getProducerFactory().reset();
        }
    }

    /**
     * Hides a database transaction that has ended, as in a {@code @TransactionalEventListener}. Spring still calls it
     * active, and would join it with a Kafka transaction that nothing commits.
     */
    private CompletableFuture<RecordMetadata> writeInTransaction(ProducerRecord<Object, Object> record) {
        Object factory = kafka.getProducerFactory();
        Object committed = SpringInternals.hasCommitted(TransactionSynchronizationManager.getResource(factory))
            ? TransactionSynchronizationManager.unbindResource(factory) : null;
        boolean active = TransactionSynchronizationManager.isActualTransactionActive();
        TransactionSynchronizationManager.setActualTransactionActive(
            active && committed == null && TransactionSynchronizationManager.isSynchronizationActive());
        try {
            return kafka.inTransaction() || kafka.isAllowNonTransactional() ? write(record)
                : Objects.requireNonNull(kafka.executeInTransaction(same -> write(record)));
        } finally {
            TransactionSynchronizationManager.setActualTransactionActive(active);
            if (committed != null) {
                TransactionSynchronizationManager.bindResource(factory, committed);
            }
        }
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
