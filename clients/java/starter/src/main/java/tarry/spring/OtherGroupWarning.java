package tarry.spring;

import java.util.concurrent.atomic.AtomicBoolean;
import org.apache.kafka.clients.consumer.Consumer;
import org.apache.kafka.clients.consumer.ConsumerRecord;
import org.springframework.core.log.LogAccessor;
import org.springframework.kafka.listener.AbstractMessageListenerContainer;
import org.springframework.kafka.listener.CompositeRecordInterceptor;
import org.springframework.kafka.listener.RecordInterceptor;

/** Says once that a listener which consumes no queue gets a queue's messages, as one in the wrong group does. */
final class OtherGroupWarning implements RecordInterceptor<Object, Object> {
    private static final LogAccessor LOG = new LogAccessor(OtherGroupWarning.class);

    private final AtomicBoolean given = new AtomicBoolean();
    private final String listener;
    private final String group;

    private OtherGroupWarning(String listener, String group) {
        this.listener = listener;
        this.group = group;
    }

    @SuppressWarnings("unchecked")
    static void addTo(AbstractMessageListenerContainer<?, ?> container, String listener, String group) {
        RecordInterceptor<Object, Object> warning = new OtherGroupWarning(listener, group);
        RecordInterceptor<Object, Object> own = SpringInternals.interceptor(container);
        ((AbstractMessageListenerContainer<Object, Object>) container)
            .setRecordInterceptor(own == null ? warning : new CompositeRecordInterceptor<>(warning, own));
    }

    @Override
    public ConsumerRecord<Object, Object> intercept(
            ConsumerRecord<Object, Object> record, Consumer<Object, Object> consumer) {
        String queue = given.get() ? "" : TarryHeaders.text(record, TarryHeaders.QUEUE);
        if (!queue.isEmpty() && !given.getAndSet(true)) {
            LOG.warn(() -> "Listener " + listener + " reads messages of Tarry's queue " + queue + " in the group "
                + group + ", so Tarry retries none of its failures and gets no acks from it. If it is meant to consume"
                + " the queue, give it the queue's groupId, or set tarry.queues." + queue + ".group and .topic.");
        }
        return record;
    }
}
