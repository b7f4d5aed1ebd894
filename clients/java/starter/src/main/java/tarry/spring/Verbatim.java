package tarry.spring;

import java.util.concurrent.CompletableFuture;
import org.apache.kafka.clients.producer.Producer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.clients.producer.RecordMetadata;
import org.jspecify.annotations.Nullable;

/** A key or a value that {@link TemplateSerializer} writes as it is, whatever the application's serializers take. */
record Verbatim(byte @Nullable [] bytes) {
    /** Sends to a given partition, since the application's partitioner may expect keys of its own type. */
    static CompletableFuture<RecordMetadata> send(
            Producer<Object, Object> producer, ProducerRecord<?, ?> record, long hash) {
        int partition = (int) (hash % producer.partitionsFor(record.topic()).size());
        CompletableFuture<RecordMetadata> sent = new CompletableFuture<>();
        producer.send(
            new ProducerRecord<>(record.topic(), partition, of(record.key()), of(record.value()), record.headers()),
            (metadata, failure) -> {
                if (failure == null) {
                    sent.complete(metadata);
                } else {
                    sent.completeExceptionally(failure);
                }
            });
        return sent;
    }

    private static Object of(@Nullable Object part) {
        return part == null || part instanceof byte[] ? new Verbatim((byte[]) part) : part;
    }
}
