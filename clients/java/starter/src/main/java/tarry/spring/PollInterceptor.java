package tarry.spring;

import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import org.apache.kafka.clients.consumer.Consumer;
import org.apache.kafka.clients.consumer.ConsumerRecord;
import org.apache.kafka.clients.consumer.OffsetAndMetadata;
import org.apache.kafka.common.TopicPartition;
import org.jspecify.annotations.Nullable;
import org.springframework.kafka.listener.RecordInterceptor;
import org.springframework.kafka.listener.ThreadStateProcessor;

/**
 * Takes a consumer back to its commits after its producer was fenced. The container then drops the rest of its poll,
 * expecting a rebalance. If the transaction had merely timed out, none comes, and the next commit would skip them.
 */
final class PollInterceptor implements RecordInterceptor<Object, Object> {
    private final @Nullable ThreadStateProcessor application;
    private final boolean transactional;
    private final Set<Consumer<?, ?>> inMidRecord = ConcurrentHashMap.newKeySet();

    PollInterceptor(@Nullable ThreadStateProcessor application, boolean transactional) {
        this.application = application;
        this.transactional = transactional;
    }

    @Override
    public ConsumerRecord<Object, Object> intercept(
            ConsumerRecord<Object, Object> record, Consumer<Object, Object> consumer) {
        if (transactional) {
            inMidRecord.add(consumer);
        }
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
