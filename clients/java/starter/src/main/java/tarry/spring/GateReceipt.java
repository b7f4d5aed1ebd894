package tarry.spring;

import static java.nio.charset.StandardCharsets.UTF_8;

import java.util.regex.Matcher;
import java.util.regex.Pattern;
import java.util.zip.CRC32;
import org.apache.kafka.clients.consumer.ConsumerRecord;
import org.jspecify.annotations.Nullable;

/**
 * The {@code tarry-gate} of a delivery from a gated queue.
 *
 * @param home the inbox's partition at which an answer takes no further hop
 */
record GateReceipt(String text, long home) {
    /** The home, a serial, a check, and a hash of the queue and the topic that the message was released to. */
    private static final Pattern FORM =
        Pattern.compile("gate:([0-9]{1,9})\\.(?!0+\\.)[0-9a-z]{1,13}\\.[0-9a-z]{1,7}(?:\\.([0-9a-z]{1,7}))?");

    /** Gives null also for a copy that an application has made in another topic, or for another queue. */
    static @Nullable GateReceipt of(ConsumerRecord<?, ?> record) {
        String text = TarryHeaders.text(record, TarryHeaders.GATE);
        Matcher parts = FORM.matcher(text);
        if (!parts.matches()) {
            return null;
        }
        long destination = parts.group(2) == null ? 0 : Long.parseLong(parts.group(2), 36);
        long here = halfHash(TarryHeaders.text(record, TarryHeaders.QUEUE)) << 16 | halfHash(record.topic());
        return destination == 0 || destination == here ? new GateReceipt(text, Long.parseLong(parts.group(1))) : null;
    }

    static long crc32(String text) {
        CRC32 crc = new CRC32();
        crc.update(text.getBytes(UTF_8));
        return crc.getValue();
    }

    private static long halfHash(String name) {
        return Math.max((crc32(name) ^ 0xffffffffL) >> 16, 1);
    }
}
