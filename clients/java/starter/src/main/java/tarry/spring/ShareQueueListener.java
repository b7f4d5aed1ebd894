package tarry.spring;

import java.time.Clock;
import java.util.Collection;
import java.util.Map;
import java.util.Objects;
import java.util.function.Function;
import org.apache.kafka.clients.consumer.ConsumerRecord;
import org.apache.kafka.clients.consumer.ShareConsumer;
import org.jspecify.annotations.Nullable;
import org.springframework.beans.BeanUtils;
import org.springframework.kafka.core.DefaultShareConsumerFactory;
import org.springframework.kafka.core.ShareConsumerFactory;
import org.springframework.kafka.listener.AcknowledgingShareConsumerAwareMessageListener;
import org.springframework.kafka.listener.ContainerProperties;
import org.springframework.kafka.listener.ContainerProperties.ShareAckMode;
import org.springframework.kafka.listener.DefaultErrorHandler;
import org.springframework.kafka.listener.MessageListenerContainer;
import org.springframework.kafka.listener.ShareConsumerRecordRecoverer;
import org.springframework.kafka.listener.ShareKafkaMessageListenerContainer;
import org.springframework.kafka.support.ShareAcknowledgment;
import tarry.spring.QueueErrorHandler.UnansweredException;

/**
 * Answers for a listener in a share group. Its container accepts a record when this returns, which is once Kafka has
 * the answer, and otherwise releases it. No other class names what only spring-kafka 4.1 and later have.
 */
record ShareQueueListener(AcknowledgingShareConsumerAwareMessageListener<Object, Object> listener,
        QueueErrorHandler errors, Clock clock)
        implements AcknowledgingShareConsumerAwareMessageListener<Object, Object> {

    /** Makes a container like the application's, since the consumer factory of that one cannot be changed. */
    @SuppressWarnings("unchecked")
    static MessageListenerContainer replace(MessageListenerContainer any, Refusals refusals, Collection<String> topics,
            Function<Map<String, Object>, AnswerWriter> writers, Clock clock) {
        var plain = (ShareKafkaMessageListenerContainer<Object, Object>) any;
        refusals.refuseIf(plain.getContainerProperties().getShareAckMode() != ShareAckMode.EXPLICIT,
            "its ShareAckMode is not EXPLICIT, in which the container accepts a record once it has been answered");
        ContainerProperties properties = new ContainerProperties(topics.toArray(String[]::new));
        BeanUtils.copyProperties(plain.getContainerProperties(), properties, "topics");

        var application = (ShareConsumerFactory<Object, Object>) SpringInternals.field(plain, "shareConsumerFactory");
        boolean configures = SpringInternals.configuresDeserializers(application);
        var consumers = new DefaultShareConsumerFactory<Object, Object>(application.getConfigurationProperties(),
            () -> new Serialized.Deferring(application.getKeyDeserializer(), configures),
            () -> new Serialized.Deferring(application.getValueDeserializer(), configures));
        application.getListeners().forEach(consumers::addListener);

        var container = new ShareKafkaMessageListenerContainer<Object, Object>(consumers, properties);
        container.setBeanName(plain.getBeanName());
        container.setConcurrency((Integer) SpringInternals.field(plain, "concurrency"));
        container.setAutoStartup(plain.isAutoStartup());
        container.setPhase(plain.getPhase());
        container.setApplicationContext(Objects.requireNonNull(plain.getApplicationContext()));
        container.setApplicationEventPublisher(Objects.requireNonNull(plain.getApplicationEventPublisher()));
        container.setShareConsumerRecordRecoverer(ShareConsumerRecordRecoverer.RELEASING);
        var listener = (AcknowledgingShareConsumerAwareMessageListener<Object, Object>) properties.getMessageListener();
        var errors = new QueueErrorHandler(refusals.queue(), writers.apply(application.getConfigurationProperties()),
            SpringInternals.retries(new DefaultErrorHandler()), container::isRunning);
        container.setupMessageListener(new ShareQueueListener(Objects.requireNonNull(listener), errors, clock));
        return container;
    }

    @Override
    public void onShareRecord(ConsumerRecord<Object, Object> original, @Nullable ShareAcknowledgment none,
            ShareConsumer<?, ?> consumer) {
        Delivery delivery = new Delivery(errors.queue(), original);
        if (!delivery.isForAnotherQueue() && !(errors.running().getAsBoolean() && answer(delivery, consumer))) {
            throw new UnansweredException();
        }
    }

    private boolean answer(Delivery delivery, ShareConsumer<?, ?> consumer) {
        if (delivery.hasExpired(clock)) {
            return errors.writer().write(delivery, Answer.EXPIRED, errors.running());
        }
        try {
            listener.onShareRecord(Serialized.deserialize(delivery.record()), null, consumer);
        } catch (Exception | Error e) {
            return errors.answer(delivery.record(), e);
        }
        return delivery.gate() == null || errors.writer().write(delivery, Answer.ACK, errors.running());
    }
}
