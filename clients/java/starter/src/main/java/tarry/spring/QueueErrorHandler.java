package tarry.spring;

import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.function.BooleanSupplier;
import java.util.function.Predicate;
import org.apache.kafka.clients.consumer.CommitFailedException;
import org.apache.kafka.clients.consumer.Consumer;
import org.apache.kafka.clients.consumer.ConsumerRecord;
import org.apache.kafka.clients.consumer.OffsetAndMetadata;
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

/** Nacks or rejects a record that has failed. The container moves past it only once Kafka has that answer. */
record QueueErrorHandler(Queue queue, AnswerWriter writer, Predicate<Throwable> retries, BooleanSupplier running)
        implements CommonErrorHandler, AfterRollbackProcessor<Object, Object> {
    private static final LogAccessor LOG = new LogAccessor(QueueErrorHandler.class);
    private static final long KAFKA_FAULT_BACKOFF_MS = 1_000;

    /** The listener has not failed, but the record is left for the partition's next owner. */
    static final class UnansweredException extends RuntimeException {
        private static final long serialVersionUID = 1;

        UnansweredException() {
            super("The container stopped before Kafka had the record's answer");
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

    @Override
    public void process(List<ConsumerRecord<Object, Object>> records, Consumer<Object, Object> consumer,
            MessageListenerContainer container, Exception failure, boolean recoverable, EOSMode mode) {
        seekBack(records, consumer); // first, since the container has dropped them whatever happens here
        ConsumerRecord<?, ?> failed = records.get(0);
        if (isFaultOfKafka(failure)) {
            try {
                ListenerUtils.stoppableSleep(container, KAFKA_FAULT_BACKOFF_MS);
            } catch (InterruptedException e) {
                Thread.currentThread().interrupt();
            }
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
        return !(failure instanceof ListenerExecutionFailedException) && Answer.causes(failure).stream().anyMatch(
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

    private static void seekBack(List<? extends ConsumerRecord<?, ?>> records, Consumer<?, ?> consumer) {
        Map<TopicPartition, Long> firsts = new HashMap<>();
        for (ConsumerRecord<?, ?> record : records) {
            firsts.putIfAbsent(new TopicPartition(record.topic(), record.partition()), record.offset());
        }
        firsts.keySet().retainAll(consumer.assignment());
        firsts.forEach(consumer::seek);
    }
}
