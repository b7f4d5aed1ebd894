package tarry.spring;

import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import java.util.function.BooleanSupplier;
import java.util.function.Predicate;
import org.apache.kafka.clients.consumer.CommitFailedException;
import org.apache.kafka.clients.consumer.Consumer;
import org.apache.kafka.clients.consumer.ConsumerRecord;
import org.apache.kafka.clients.consumer.OffsetAndMetadata;
import org.apache.kafka.common.KafkaException;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.errors.RetriableException;
import org.springframework.core.log.LogAccessor;
import org.springframework.kafka.listener.AfterRollbackProcessor;
import org.springframework.kafka.listener.CommonErrorHandler;
import org.springframework.kafka.listener.ContainerProperties.EOSMode;
import org.springframework.kafka.listener.ListenerExecutionFailedException;
import org.springframework.kafka.listener.ListenerUtils;
import org.springframework.kafka.listener.MessageListenerContainer;
import org.springframework.transaction.CannotCreateTransactionException;

/**
 * Nacks or rejects a record that has failed. The container moves past it only once Kafka has that answer.
 *
 * @param inMidRecord the consumers that {@link PollInterceptor} takes back to their commits, if they poll now
 */
record QueueErrorHandler(Queue queue, AnswerWriter writer, Predicate<Throwable> retries, BooleanSupplier running,
        Set<Consumer<?, ?>> inMidRecord) implements CommonErrorHandler, AfterRollbackProcessor<Object, Object> {
    private static final LogAccessor LOG = new LogAccessor(QueueErrorHandler.class);
    private static final long BACKOFF_MS = 1_000;

    QueueErrorHandler(Queue queue, AnswerWriter writer, Predicate<Throwable> retries, BooleanSupplier running) {
        this(queue, writer, retries, running, ConcurrentHashMap.newKeySet());
    }

    /** The listener has not failed, but Kafka lacks the answer, so the record must come again. */
    static final class UnansweredException extends RuntimeException {
        private static final long serialVersionUID = 1;

        UnansweredException() {
            super("The container stopped before Kafka had the record's answer");
        }

        UnansweredException(Throwable outage) {
            super("Kafka did not take the record's ack", outage);
        }
    }

    @Override
    public boolean handleOne(Exception failure, ConsumerRecord<?, ?> record, Consumer<?, ?> consumer,
            MessageListenerContainer container) {
        if (failure instanceof ListenerExecutionFailedException) {
            return answer(record, failure);
        }
        LOG.warn(failure, () -> "Cannot commit " + TarryHeaders.place(record) + ", which has been handled");
        return true;
    }

    /** Follows a commit that a rebalance has refused. */
    @Override
    public void handleRemaining(Exception failure, List<ConsumerRecord<?, ?>> records, Consumer<?, ?> consumer,
            MessageListenerContainer container) {
        seekBack(records, consumer);
    }

    /** Kafka's own exceptions come from a poll or a commit. Any other may have ended the work on a poll's records. */
    @Override
    public void handleOtherException(Exception failure, Consumer<?, ?> consumer, MessageListenerContainer container,
            boolean batchListener) {
        LOG.error(failure, () -> "The consumer of queue " + queue.name() + " failed outside its listener");
        if (!(failure instanceof KafkaException)) {
            inMidRecord.add(consumer);
            backOff(container);
        }
    }

    @Override
    public void process(List<ConsumerRecord<Object, Object>> records, Consumer<Object, Object> consumer,
            MessageListenerContainer container, Exception failure, boolean recoverable, EOSMode mode) {
        seekBack(records, consumer); // first, since the container has dropped them whatever happens here
        ConsumerRecord<?, ?> failed = records.get(0);
        if (isFaultOfKafka(failure)) {
            backOff(container);
        } else if (answer(failed, failure)) {
            TopicPartition partition = new TopicPartition(failed.topic(), failed.partition());
            consumer.seek(partition, failed.offset() + 1);
            consumer.commitSync(Map.of(partition, new OffsetAndMetadata(failed.offset() + 1)));
        }
    }

    @Override
    public void clearThreadState() {
        // There is none, but both interfaces have a default.
    }

    /** A transaction that could not begin, or lost its partition or its broker, spends no attempt. */
    private static boolean isFaultOfKafka(Exception failure) {
        if (failure instanceof ListenerExecutionFailedException) {
            return failure.getCause() instanceof UnansweredException;
        }
        return Answer.causes(failure).stream().anyMatch(
            cause -> cause instanceof CannotCreateTransactionException || cause instanceof CommitFailedException
                || cause instanceof RetriableException);
    }

    boolean answer(ConsumerRecord<?, ?> record, Throwable failure) {
        if (failure.getCause() instanceof UnansweredException) {
            return false;
        }
        Answer answer = Answer.to(failure, retries);
        LOG.warn(failure, () -> "Queue " + queue.name() + ": " + answer.op() + " of " + TarryHeaders.place(record)
            + " at attempt " + TarryHeaders.attempt(record));
        return writer.write(new Delivery(queue, record), answer, running);
    }

    private static void backOff(MessageListenerContainer container) {
        try {
            ListenerUtils.stoppableSleep(container, BACKOFF_MS);
        } catch (InterruptedException e) {
            Thread.currentThread().interrupt();
        }
    }

    private static void seekBack(List<? extends ConsumerRecord<?, ?>> records, Consumer<?, ?> consumer) {
        Map<TopicPartition, Long> firsts = new HashMap<>();
        for (ConsumerRecord<?, ?> record : records) {
            firsts.putIfAbsent(new TopicPartition(record.topic(), record.partition()), record.offset());
        }
        firsts.keySet().retainAll(consumer.assignment());
        firsts.forEach(consumer::seek);
    }
}
