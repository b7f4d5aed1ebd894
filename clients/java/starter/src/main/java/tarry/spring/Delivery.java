package tarry.spring;

import static tarry.spring.TarryHeaders.header;

import java.time.Clock;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import org.apache.kafka.clients.consumer.ConsumerRecord;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.header.Header;
import org.jspecify.annotations.Nullable;

/** A record as it came, which the application never sees, and the records that answer it. */
record Delivery(Queue queue, ConsumerRecord<?, ?> record, @Nullable GateReceipt gate) {
    private static final int MAX_GATED_KEY_BYTES = 1024;

    Delivery(Queue queue, ConsumerRecord<?, ?> record) {
        this(queue, record, GateReceipt.of(record));
    }

    boolean isForAnotherQueue() {
        String named = TarryHeaders.text(record, TarryHeaders.QUEUE);
        return queue.shared() && record.topic().equals(queue.topic()) && !named.isEmpty()
            && !named.equals(queue.name());
    }

    boolean hasExpired(Clock clock) {
        long expiresMs = TarryHeaders.whole(record, TarryHeaders.EXPIRES);
        return expiresMs >= 0 && clock.millis() >= expiresMs;
    }

    /** Modulo the inbox's partitions, this is where Tarry would move an answer to. */
    long home() {
        return gate != null ? gate.home() : GateReceipt.crc32(TarryHeaders.place(record));
    }

    ProducerRecord<byte[], byte[]> answer(String inbox, Answer answer) {
        byte[] key = bytes(record.key());
        List<Header> headers = gate == null ? carriedHeaders() : new ArrayList<>();
        if (gate != null) { // the gate has the message
            key = key == null ? null : Arrays.copyOf(key, Math.min(key.length, MAX_GATED_KEY_BYTES));
            headers.add(header("tarry-record", "omitted"));
        }
        headers.add(header(TarryHeaders.OP, answer.op()));
        headers.add(header(TarryHeaders.QUEUE, queue.name()));
        headers.add(header(TarryHeaders.RECEIPT, gate == null ? TarryHeaders.place(record) : gate.text()));
        if (!answer.error().isEmpty()) {
            headers.add(header(TarryHeaders.ERROR, answer.error()));
        }
        if (answer.delay() != null) {
            headers.add(header(TarryHeaders.DELAY, TarryHeaders.millis(answer.delay())));
        }
        return new ProducerRecord<>(inbox, null, key, gate == null ? bytes(record.value()) : null, headers);
    }

    /** What Tarry would make of a message that is too large for the inbox, except that nothing can retry it. */
    ProducerRecord<byte[], byte[]> deadLetter(String topic, String inbox, Answer answer) {
        String reason = "undeliverable";
        String error = "it is too large for topic " + inbox + ", so it cannot be retried; "
            + "raise that topic's max.message.bytes; before that, " + answer.error();
        if (answer == Answer.EXPIRED) {
            reason = "expired";
            error = "expired before a consumer took it";
        } else if (Answer.REJECT.equals(answer.op())) {
            reason = "rejected";
            error = answer.error();
        }
        List<Header> headers = carriedHeaders();
        headers.removeIf(header -> TarryHeaders.name(header).startsWith(TarryHeaders.DEATH_PREFIX)
            || List.of(TarryHeaders.ERROR, TarryHeaders.EXPIRES).contains(TarryHeaders.name(header)));
        headers.add(header("tarry-death-reason", reason));
        headers.add(header(TarryHeaders.ERROR, Answer.clip(error)));
        headers.add(header("tarry-death-count", Math.max(TarryHeaders.whole(record, "tarry-death-count"), 0) + 1));
        headers.add(header("tarry-death-queue", queue.name()));
        headers.add(header("tarry-death-time", System.currentTimeMillis()));
        return new ProducerRecord<>(topic, null, bytes(record.key()), bytes(record.value()), headers);
    }

    /**
     * A record that was produced straight to the queue's topic may have headers that would make its answer invalid,
     * and lack those that a retry depends on.
     */
    private List<Header> carriedHeaders() {
        long given = TarryHeaders.whole(record, TarryHeaders.PRIORITY);
        long priority = queue.priorityFor(record.topic(), given > 255 ? -1 : given);
        boolean hasOrigin = !TarryHeaders.text(record, TarryHeaders.ORIGIN).isEmpty();
        List<Header> headers = new ArrayList<>();
        for (Header header : record.headers()) {
            String name = TarryHeaders.name(header);
            boolean keep = switch (name) {
                case TarryHeaders.QUEUE, TarryHeaders.GATE -> false;
                case TarryHeaders.PRIORITY -> given >= 0 && priority == given;
                case TarryHeaders.EXPIRES -> TarryHeaders.whole(record, name) >= 0;
                case TarryHeaders.ATTEMPT -> TarryHeaders.whole(record, name) > 0;
                case TarryHeaders.ORIGIN -> hasOrigin;
                default -> TarryHeaders.mayBeReleased(name);
            };
            if (keep) {
                headers.add(header);
            }
        }
        if (priority != given && priority > 0) {
            headers.add(header(TarryHeaders.PRIORITY, priority));
        }
        if (!hasOrigin) {
            headers.add(header(TarryHeaders.ORIGIN, TarryHeaders.place(record)));
        }
        return headers;
    }

    private static byte @Nullable [] bytes(@Nullable Object part) {
        return part == null ? null : ((Serialized) part).bytes();
    }
}
