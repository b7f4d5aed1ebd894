package tarry.spring;

import java.nio.ByteBuffer;
import java.time.Clock;
import java.util.Collection;
import java.util.Map;
import java.util.Objects;
import java.util.function.BooleanSupplier;
import org.apache.kafka.clients.consumer.Consumer;
import org.apache.kafka.clients.consumer.ConsumerRecord;
import org.apache.kafka.common.TopicPartition;
import org.jspecify.annotations.Nullable;
import org.springframework.core.log.LogAccessor;
import org.springframework.kafka.core.ProducerFactory;
import org.springframework.kafka.listener.AbstractMessageListenerContainer;
import org.springframework.kafka.listener.ConsumerAwareMessageListener;
import org.springframework.kafka.listener.ConsumerSeekAware;
import org.springframework.kafka.listener.ListenerExecutionFailedException;
import org.springframework.kafka.listener.ListenerUtils;
import org.springframework.kafka.listener.MessageListener;
import org.springframework.kafka.listener.RecordInterceptor;
import org.springframework.kafka.support.Acknowledgment;
import org.springframework.kafka.support.KafkaHeaders;

/**
 * Hands the application's interceptor and listener a deserialized copy of each record, and acks it if its queue has a
 * gate. A failure goes on through the container, for its metrics and its rollback, to {@link QueueErrorHandler}.
 */
final class QueueListener implements ConsumerAwareMessageListener<Object, Object>, ConsumerSeekAware {
    private static final LogAccessor LOG = new LogAccessor(QueueListener.class);

    private final Queue queue;
    private final AnswerWriter writer;
    private final @Nullable ProducerFactory<?, ?> transactions;
    private final Clock clock;
    private final BooleanSupplier running;
    private final MessageListener<Object, Object> listener;
    private final ConsumerSeekAware seeker;
    private final RecordInterceptor<Object, Object> interceptor;
    private final byte @Nullable [] listenerInfo;
    private final boolean tellsAttempt;

    /** Takes over what the application has set on the container. */
    @SuppressWarnings("unchecked")
    QueueListener(AbstractMessageListenerContainer<?, ?> container, Queue queue, AnswerWriter writer,
            @Nullable ProducerFactory<?, ?> transactions, Clock clock) {
        this.queue = queue;
        this.writer = writer;
        this.transactions = transactions;
        this.clock = clock;
        running = container::isRunning;
        listener = (MessageListener<Object, Object>)
            Objects.requireNonNull(container.getContainerProperties().getMessageListener());
        seeker = listener instanceof ConsumerSeekAware aware ? aware : new ConsumerSeekAware() { };
        interceptor = Objects.requireNonNullElse(SpringInternals.interceptor(container), (record, consumer) -> record);
        listenerInfo = container.getListenerInfo();
        tellsAttempt = container.getContainerProperties().isDeliveryAttemptHeader();
    }

    @Override
    @SuppressWarnings("unchecked")
    public void onMessage(ConsumerRecord<Object, Object> original, @Nullable Consumer<?, ?> consumer) {
        Delivery delivery = new Delivery(queue, original);
        if (delivery.isForAnotherQueue()) {
            return;
        } else if (delivery.hasExpired(clock)) {
            answer(delivery, Answer.EXPIRED);
            return;
        }
        try {
            handle(deserialize(original), (Consumer<Object, Object>) Objects.requireNonNull(consumer));
        } catch (Error e) {
            // The container would stop, and meet the same record at every start.
            throw new ListenerExecutionFailedException("Listener failed", e);
        }
        if (delivery.gate() != null && transactions != null) {
            writer.ackInTransaction(delivery, transactions);
        } else if (delivery.gate() != null) {
            answer(delivery, Answer.ACK);
        }
    }

    private void answer(Delivery delivery, Answer answer) {
        if (!writer.write(delivery, answer, running)) {
            throw new QueueErrorHandler.UnansweredException();
        }
    }

    private void handle(ConsumerRecord<Object, Object> record, Consumer<Object, Object> consumer) {
        try {
            ConsumerRecord<Object, Object> intercepted = interceptor.intercept(record, consumer);
            if (intercepted != null) {
                switch (ListenerUtils.determineListenerType(listener)) {
                    case ACKNOWLEDGING_CONSUMER_AWARE -> listener.onMessage(intercepted, null, consumer);
                    case ACKNOWLEDGING -> listener.onMessage(intercepted, (Acknowledgment) null);
                    case CONSUMER_AWARE -> listener.onMessage(intercepted, consumer);
                    default -> listener.onMessage(intercepted);
                }
            }
            tellInterceptor(() -> interceptor.success(record, consumer));
        } catch (RuntimeException e) {
            tellInterceptor(() -> interceptor.failure(record, e, consumer));
            throw e;
        } finally {
            tellInterceptor(() -> interceptor.afterRecord(record, consumer));
        }
    }

    private static void tellInterceptor(Runnable call) {
        try {
            call.run();
        } catch (RuntimeException e) {
            LOG.error(e, "The record interceptor failed after the listener had run");
        }
    }

    private ConsumerRecord<Object, Object> deserialize(ConsumerRecord<?, ?> original) {
        ConsumerRecord<Object, Object> copy = Serialized.deserialize(original);
        if (tellsAttempt) {
            copy.headers().add(KafkaHeaders.DELIVERY_ATTEMPT,
                ByteBuffer.allocate(Integer.BYTES).putInt(TarryHeaders.attempt(original)).array());
        }
        if (listenerInfo != null) {
            copy.headers().add(KafkaHeaders.LISTENER_INFO, listenerInfo);
        }
        return copy;
    }

    @Override
    public void registerSeekCallback(ConsumerSeekCallback callback) {
        seeker.registerSeekCallback(callback);
    }

    @Override
    public void onPartitionsAssigned(Map<TopicPartition, Long> assignments, ConsumerSeekCallback callback) {
        seeker.onPartitionsAssigned(assignments, callback);
    }

    @Override
    public void onPartitionsRevoked(@Nullable Collection<TopicPartition> partitions) {
        seeker.onPartitionsRevoked(partitions);
    }

    @Override
    public void onIdleContainer(Map<TopicPartition, Long> assignments, ConsumerSeekCallback callback) {
        seeker.onIdleContainer(assignments, callback);
    }

    @Override
    public void unregisterSeekCallback() {
        seeker.unregisterSeekCallback();
    }
}
