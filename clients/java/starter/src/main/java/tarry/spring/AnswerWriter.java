package tarry.spring;

import java.time.Duration;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.ExecutionException;
import java.util.function.BooleanSupplier;
import org.apache.kafka.clients.admin.Admin;
import org.apache.kafka.clients.consumer.ConsumerConfig;
import org.apache.kafka.clients.producer.ProducerConfig;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.errors.RecordBatchTooLargeException;
import org.apache.kafka.common.errors.RecordTooLargeException;
import org.apache.kafka.common.errors.RetriableException;
import org.apache.kafka.common.serialization.ByteArraySerializer;
import org.jspecify.annotations.Nullable;
import org.springframework.core.log.LogAccessor;
import org.springframework.kafka.core.DefaultKafkaProducerFactory;
import org.springframework.kafka.core.ProducerFactory;
import org.springframework.kafka.core.ProducerFactoryUtils;
import org.springframework.util.backoff.BackOffExecution;
import org.springframework.util.backoff.ExponentialBackOff;

/** Writes answers on the listener's own thread, so that its container cannot commit before Kafka has them. */
final class AnswerWriter {
    private static final LogAccessor LOG = new LogAccessor(AnswerWriter.class);
    private static final int MAX_RECORD_BYTES = 100 << 20;
    private static final int TIMEOUT_MS = 10_000;
    private static final int MAX_BACKOFF_MS = 2_000;

    private final DefaultKafkaProducerFactory<Object, Object> producers;
    private final String inbox;
    private final String lastDeadLetterTopic;

    AnswerWriter(Map<String, Object> settings, String deployment) {
        producers = new DefaultKafkaProducerFactory<>(settings);
        TemplateSerializer.install(producers);
        inbox = deployment + ".inbox";
        lastDeadLetterTopic = deployment + ".dlq";
    }

    /** Logs in as the application's producer does, or as its consumer if the producer is for another cluster. */
    static Map<String, Object> settings(Map<String, Object> consumer, @Nullable ProducerFactory<?, ?> producers) {
        Map<String, Object> settings = new HashMap<>(consumer);
        settings.keySet().removeIf(
            name -> ConsumerConfig.configNames().contains(name) && !ProducerConfig.configNames().contains(name));
        if (producers != null && servers(producers.getConfigurationProperties()).equals(servers(consumer))) {
            settings = new HashMap<>(producers.getConfigurationProperties());
        }
        settings.keySet().removeAll(List.of(ProducerConfig.TRANSACTIONAL_ID_CONFIG,
            ProducerConfig.INTERCEPTOR_CLASSES_CONFIG, ProducerConfig.PARTITIONER_CLASS_CONFIG));
        settings.computeIfPresent(ProducerConfig.CLIENT_ID_CONFIG, (name, id) -> id + "-tarry");
        settings.put(ProducerConfig.KEY_SERIALIZER_CLASS_CONFIG, ByteArraySerializer.class);
        settings.put(ProducerConfig.VALUE_SERIALIZER_CLASS_CONFIG, ByteArraySerializer.class);
        settings.put(ProducerConfig.ACKS_CONFIG, "all");
        settings.put(ProducerConfig.ENABLE_IDEMPOTENCE_CONFIG, false); // Tarry knows a repeat by its receipt
        settings.put(ProducerConfig.LINGER_MS_CONFIG, 0);
        // A message may have fitted its topic only compressed. Whether it fits the inbox is for the broker to say.
        settings.put(ProducerConfig.COMPRESSION_TYPE_CONFIG, "gzip");
        settings.put(ProducerConfig.MAX_REQUEST_SIZE_CONFIG, MAX_RECORD_BYTES);
        settings.put(ProducerConfig.BUFFER_MEMORY_CONFIG, MAX_RECORD_BYTES);
        // Short tries, between which a container that is stopping can give up.
        settings.put(ProducerConfig.MAX_BLOCK_MS_CONFIG, TIMEOUT_MS);
        settings.put(ProducerConfig.REQUEST_TIMEOUT_MS_CONFIG, TIMEOUT_MS);
        settings.put(ProducerConfig.DELIVERY_TIMEOUT_MS_CONFIG, TIMEOUT_MS);
        return settings;
    }

    private static String servers(Map<String, Object> settings) {
        return String.valueOf(settings.get(ProducerConfig.BOOTSTRAP_SERVERS_CONFIG)).replaceAll("[\\[\\] ]", "");
    }

    /** Tries until Kafka has the answer. It returns false only if the container stops, or on an interrupt. */
    boolean write(Delivery delivery, Answer answer, BooleanSupplier running) {
        ExponentialBackOff policy = new ExponentialBackOff(100, 2);
        policy.setMaxInterval(MAX_BACKOFF_MS);
        BackOffExecution backOff = policy.start();
        try {
            while (true) {
                try {
                    writeOnce(delivery, answer);
                    return true;
                } catch (ExecutionException | RuntimeException e) {
                    LOG.error(() -> "Cannot write the " + answer.op() + " of " + TarryHeaders.place(delivery.record())
                        + " to " + inbox + ", the inbox of tarry.name, so nothing is committed past it: " + e);
                }
                if (!running.getAsBoolean()) {
                    return false;
                }
                Thread.sleep(backOff.nextBackOff());
            }
        } catch (InterruptedException e) {
            Thread.currentThread().interrupt();
            return false;
        }
    }

    /** Joins the container's transaction, so that a gate lets the next message out only if this one's work commits. */
    @SuppressWarnings("unchecked")
    void ackInTransaction(Delivery delivery, ProducerFactory<?, ?> transactions) {
        var factory = (ProducerFactory<Object, Object>) transactions;
        var holder = ProducerFactoryUtils.getTransactionalResourceHolder(factory);
        try {
            Verbatim.send(holder.getProducer(), delivery.answer(inbox, Answer.ACK), delivery.home()).join();
        } catch (RuntimeException e) {
            boolean outage = Answer.causes(e).stream().anyMatch(RetriableException.class::isInstance);
            throw outage ? new QueueErrorHandler.UnansweredException(e) : e;
        }
    }

    private void writeOnce(Delivery delivery, Answer answer) throws ExecutionException, InterruptedException {
        try {
            send(delivery.answer(inbox, answer), delivery.home());
        } catch (ExecutionException e) {
            boolean tooLarge =
                e.getCause() instanceof RecordTooLargeException || e.getCause() instanceof RecordBatchTooLargeException;
            if (!tooLarge || delivery.gate() != null || !deadLetter(delivery, answer)) {
                throw e;
            }
        }
    }

    private boolean deadLetter(Delivery delivery, Answer answer) throws InterruptedException {
        String place = TarryHeaders.place(delivery.record());
        for (String topic : List.of(delivery.queue().deadLetterTopic(), lastDeadLetterTopic)) {
            Admin admin = Admin.create(producers.getConfigurationProperties());
            try {
                // The producer might have the broker create a missing topic, where nobody would look for the letter.
                admin.describeTopics(List.of(topic)).allTopicNames().get();
                send(delivery.deadLetter(topic, inbox, answer), delivery.record().partition());
                LOG.warn(() -> place + " is too large for " + inbox + ", and became a dead letter in " + topic);
                return true;
            } catch (ExecutionException e) {
                LOG.error(() -> place + " is too large for " + inbox + ", and " + topic + " did not take it: " + e);
            } finally {
                admin.close(Duration.ZERO);
            }
        }
        return false;
    }

    private void send(ProducerRecord<?, ?> record, long hash) throws ExecutionException, InterruptedException {
        Verbatim.send(producers.createProducer(), record, hash).get();
    }

    void close() {
        producers.destroy();
    }
}
