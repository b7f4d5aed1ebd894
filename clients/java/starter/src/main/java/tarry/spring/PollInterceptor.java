package tarry.spring;

import java.util.List;
import java.util.Map;
import java.util.Set;
import org.apache.kafka.clients.consumer.Consumer;
import org.apache.kafka.clients.consumer.ConsumerRecord;
import org.apache.kafka.clients.consumer.OffsetAndMetadata;
import org.apache.kafka.common.TopicPartition;
import org.jspecify.annotations.Nullable;
import org.springframework.kafka.listener.RecordInterceptor;
import org.springframework.kafka.listener.ThreadStateProcessor;

/**
 * Takes a consumer back to its commits if its container has dropped the rest of a poll, which the next commit would
 * skip. It does so when its producer is fenced, and when the code for its metrics or observations throws.
 */
final class PollInterceptor implements RecordInterceptor<Object, Object> {
    private final @Nullable ThreadStateProcessor application;
    private final Set<Consumer<?, ?>> inMidRecord;

    PollInterceptor(@Nullable ThreadStateProcessor application, QueueErrorHandler errors) {
        this.application = application;
        this.inMidRecord = errors.inMidRecord();
    }

    @Override
    public ConsumerRecord<Object, Object> intercept(
            ConsumerRecord<Object, Object> record, Consumer<Object, Object> consumer) {
        inMidRecord.add(consumer);
        return record;
    }

    @Override
    public void afterRecord(ConsumerRecord<Object, Object> record, Consumer<Object, Object> consumer) {
        inMidRecord.remove(consumer);
    }

    /** Comes before each poll, which does not happen if this throws. */
    @Override
    public void setupThreadState(Consumer<?, ?> consumer) {
        if (inMidRecord.contains(consumer)) {
            Map<TopicPartition, OffsetAndMetadata> commits = consumer.committed(consumer.assignment());
            for (TopicPartition partition : consumer.assignment()) {
                OffsetAndMetadata commit = commits.get(partition);
                if (commit == null) {
                    consumer.seekToBeginning(List.of(partition));
                } else {
                    consumer.seek(partition, commit);
                }
            }
            inMidRecord.remove(consumer);
        }
        if (application != null) {
            application.setupThreadState(consumer);
        }
    }

    @Override
    public void clearThreadState(Consumer<?, ?> consumer) {
        if (application != null) {
            application.clearThreadState(consumer);
        }
    }
}
