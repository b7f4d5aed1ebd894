package tarry.spring;

import static java.nio.charset.StandardCharsets.UTF_8;

import java.time.Duration;
import java.time.Instant;
import java.time.ZoneId;
import java.time.ZoneOffset;
import java.time.format.DateTimeFormatter;
import java.util.ArrayList;
import java.util.List;
import java.util.Locale;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.header.Header;
import org.apache.kafka.common.header.internals.RecordHeader;
import org.jspecify.annotations.Nullable;
import org.springframework.util.Assert;

/**
 * A message for {@link TarryTemplate}, or an operation on a pending one. It is immutable: each option returns a copy,
 * without the headers that the option contradicts.
 */
public final class TarryMessage {
    private static final String AT = "tarry-at";
    private static final String CRON = "tarry-cron";
    private static final String CATCH_UP = "tarry-catch-up";
    private static final String EXCHANGE = "tarry-exchange";
    private static final String DELAY_LEVEL = "tarry-delay-level";
    private static final String X_DELAY = "x-delay";
    private static final int MAX_ID_BYTES = 256;
    private static final DateTimeFormatter TIME =
        DateTimeFormatter.ofPattern("uuuu-MM-dd'T'HH:mm:ss.SSS'Z'", Locale.ROOT).withZone(ZoneOffset.UTC);

    /** What a recurring message does about the occurrences that were missed. */
    public enum CatchUp {
        /** One release for all of them, which is the default. */
        ONCE,
        /** No release. */
        SKIP,
        /** A release for each. */
        ALL
    }

    private final @Nullable String source;
    private final @Nullable Object key;
    private final @Nullable Object value;
    private final List<Header> headers;

    private TarryMessage(@Nullable String source, @Nullable Object key, @Nullable Object value, List<Header> headers) {
        this.source = source;
        this.key = key;
        this.value = value;
        this.headers = headers;
    }

    /** A message with a value for the application's value serializer. */
    public static TarryMessage of(@Nullable Object value) {
        return new TarryMessage(null, null, value, List.of());
    }

    /** Drops the pending message with this id. */
    public static TarryMessage cancel(String id) {
        return operation("cancel", id);
    }

    /** Gives the pending message with this id the time of {@link #delay}, {@link #at} or {@link #cron}. */
    public static TarryMessage reschedule(String id) {
        return operation("reschedule", id);
    }

    /** Makes the pending message with this id due now. */
    public static TarryMessage fire(String id) {
        return operation("fire", id);
    }

    private static TarryMessage operation(String op, String id) {
        // A compacted source would take a null value for a deletion.
        return of(new Verbatim(new byte[0])).id(id).key(new Verbatim(id.getBytes(UTF_8))).set(TarryHeaders.OP, op);
    }

    /** The key, for the application's key serializer. */
    public TarryMessage key(@Nullable Object newKey) {
        return new TarryMessage(source, newKey, value, headers);
    }

    /** Adds a header of the application's own. */
    public TarryMessage header(String name, byte @Nullable [] bytes) {
        return with(new RecordHeader(name, bytes == null ? null : bytes.clone()), List.of());
    }

    /** Adds a header of the application's own, in UTF-8. */
    public TarryMessage header(String name, String text) {
        return header(name, text.getBytes(UTF_8));
    }

    /** Writes to this source of Tarry's, in place of the inbox. An id is known only in its source. */
    public TarryMessage source(String topic) {
        Assert.hasText(topic, "The source must not be blank");
        return new TarryMessage(topic, key, value, headers);
    }

    /** Sends the message to the queue of this name, or else the topic. */
    public TarryMessage target(String name) {
        Assert.hasText(name, "The target must not be blank");
        return with(new TemplateSerializer.Target(name), List.of(TarryHeaders.TARGET, EXCHANGE));
    }

    /** Routes the message through an exchange when it is due. */
    public TarryMessage exchange(String name, String routingKey) {
        Assert.hasText(name, "The exchange must not be blank");
        return set(EXCHANGE, name, TarryHeaders.TARGET).set("tarry-routing-key", routingKey);
    }

    /** Makes the message due this long after it is sent. */
    public TarryMessage delay(Duration delay) {
        return set(TarryHeaders.DELAY, TarryHeaders.millis(delay), AT, DELAY_LEVEL, X_DELAY, CRON, CATCH_UP);
    }

    /** Makes the message due at this time, rounded up to a millisecond. */
    public TarryMessage at(Instant time) {
        return set(AT, TIME.format(time.plusNanos(999_999)), TarryHeaders.DELAY, DELAY_LEVEL, X_DELAY, CRON, CATCH_UP);
    }

    /** Makes the message recur, by an expression such as {@code 0 0 9 * * MON-FRI}. It needs an {@link #id}. */
    public TarryMessage cron(String expression) {
        Assert.hasText(expression, "The cron expression must not be blank");
        return set(CRON, expression, TarryHeaders.DELAY, AT, DELAY_LEVEL, X_DELAY);
    }

    /** The policy of a message with {@link #cron}. */
    public TarryMessage catchUp(CatchUp policy) {
        return set(CATCH_UP, policy.name().toLowerCase(Locale.ROOT));
    }

    /** Holds the message until hours such as {@code mon-fri 09:00-17:00}, if it is due outside them. */
    public TarryMessage window(String hours) {
        return set("tarry-window", hours);
    }

    /** The zone of {@link #cron} and {@link #window}, which is otherwise UTC. */
    public TarryMessage zone(ZoneId zone) {
        boolean prefixedOffset = zone.getId().matches("(UTC|GMT|UT)[+-].*");
        return set("tarry-tz", (prefixedOffset ? zone.normalized() : zone).getId().replaceFirst("^Z$", "UTC"));
    }

    /** Names the message while it is pending. A later one with this id replaces it. */
    public TarryMessage id(String id) {
        Assert.hasText(id, "The id must not be blank");
        Assert.isTrue(id.getBytes(UTF_8).length <= MAX_ID_BYTES, "The id must not be longer than 256 bytes");
        return set(TarryHeaders.ID, id);
    }

    /** Has repeats skipped, within the source's {@code dedupe_window}. */
    public TarryMessage dedupeId(String id) {
        Assert.hasText(id, "The dedupe id must not be blank");
        return set("tarry-dedupe-id", id);
    }

    /** Puts the message ahead of lower ones, and chooses its lane. From 0, the default, to 255. */
    public TarryMessage priority(int priority) {
        Assert.isTrue(priority >= 0 && priority <= 255, () -> "The priority must be from 0 to 255, not " + priority);
        return set(TarryHeaders.PRIORITY, priority);
    }

    /** Makes the message expire this long after it is due. */
    public TarryMessage ttl(Duration ttl) {
        return set("tarry-ttl", TarryHeaders.millis(ttl));
    }

    /** Names a topic that is told the outcome. */
    public TarryMessage replyTo(String topic) {
        return set("tarry-reply-to", topic);
    }

    /** Has a {@link #cancel} also drop the messages that are sent with its id for this long afterwards. */
    public TarryMessage remember(Duration length) {
        return set("tarry-remember", TarryHeaders.millis(length));
    }

    ProducerRecord<Object, Object> toRecord(String inbox) {
        return new ProducerRecord<>(source == null ? inbox : source, null, key, value, headers);
    }

    private TarryMessage set(String name, Object text, String... rivals) {
        List<String> replaced = new ArrayList<>(List.of(rivals));
        replaced.add(name);
        return with(TarryHeaders.header(name, text), replaced);
    }

    private TarryMessage with(Header header, List<String> replaced) {
        List<Header> kept = new ArrayList<>(headers);
        kept.removeIf(old -> replaced.contains(TarryHeaders.name(old)));
        kept.add(header);
        return new TarryMessage(source, key, value, kept);
    }
}
