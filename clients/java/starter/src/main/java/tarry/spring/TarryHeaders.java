package tarry.spring;

import static java.nio.charset.StandardCharsets.UTF_8;

import java.time.Duration;
import java.util.Locale;
import java.util.Set;
import org.apache.kafka.clients.consumer.ConsumerRecord;
import org.apache.kafka.common.header.Header;
import org.apache.kafka.common.header.internals.RecordHeader;

/** Reads what Tarry has written on a record. */
public final class TarryHeaders {
    static final String DELAY = "tarry-delay";
    static final String TARGET = "tarry-target";
    static final String PRIORITY = "tarry-priority";
    static final String ID = "tarry-id";
    static final String OP = "tarry-op";
    static final String RECEIPT = "tarry-receipt";
    static final String ORIGIN = "tarry-origin";
    static final String QUEUE = "tarry-queue";
    static final String ATTEMPT = "tarry-attempt";
    static final String GATE = "tarry-gate";
    static final String EXPIRES = "tarry-expires";
    static final String ERROR = "tarry-error";
    static final String DEATH_PREFIX = "tarry-death-";

    private static final Set<String> RELEASED = Set.of(PRIORITY, ORIGIN, QUEUE, ATTEMPT, GATE, EXPIRES, ERROR,
        "tarry-routing-key", "tarry-occurrence", "tarry-due", "tarry-asked-for", "tarry-held-by", "tarry-origin-id",
        "tarry-id-source", "tarry-result", "tarry-origin-cluster", "tarry-via", "tarry-hops");

    private TarryHeaders() {
    }

    /** Counts the deliveries of a message, from 1. */
    public static int attempt(ConsumerRecord<?, ?> record) {
        return (int) Math.min(Math.max(whole(record, ATTEMPT), 1), Integer.MAX_VALUE);
    }

    /**
     * The {@code topic/partition/offset} of the record that first brought the message. It is the same on every
     * attempt, so it serves to detect repeats.
     */
    public static String origin(ConsumerRecord<?, ?> record) {
        String origin = text(record, ORIGIN);
        return origin.isEmpty() ? place(record) : origin;
    }

    static String place(ConsumerRecord<?, ?> record) {
        return record.topic() + "/" + record.partition() + "/" + record.offset();
    }

    /** Reads as Tarry does: the last of a name in any letter case, trimmed, and empty if there is none. */
    static String text(ConsumerRecord<?, ?> record, String name) {
        byte[] value = null;
        for (Header header : record.headers()) {
            if (name(header).equals(name)) {
                value = header.value();
            }
        }
        return value == null ? "" : new String(value, UTF_8).strip();
    }

    /** Gives -1 unless the header is a whole number. */
    static long whole(ConsumerRecord<?, ?> record, String name) {
        String text = text(record, name);
        boolean digits = !text.isEmpty() && text.length() <= 18 && text.chars().allMatch(c -> c >= '0' && c <= '9');
        return digits ? Long.parseLong(text) : -1;
    }

    static String name(Header header) {
        return header.key().toLowerCase(Locale.ROOT);
    }

    /** Is false for a name that times or addresses a message, or that Tarry would refuse. */
    static boolean mayBeReleased(String name) {
        boolean reserved = name.startsWith("tarry-") || name.startsWith("tarry_") || "x-delay".equals(name);
        return !reserved || RELEASED.contains(name) || name.startsWith(DEATH_PREFIX);
    }

    static Header header(String name, Object value) {
        return new RecordHeader(name, value.toString().getBytes(UTF_8));
    }

    /** Rounds up: never early. */
    static long millis(Duration duration) {
        return duration.isNegative() ? 0 : duration.plusNanos(999_999).toMillis();
    }
}
