package tarry.spring;

import static java.nio.charset.StandardCharsets.UTF_8;

import java.net.SocketException;
import java.net.SocketTimeoutException;
import java.net.UnknownHostException;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.function.Predicate;
import org.apache.kafka.common.errors.RetriableException;
import org.jspecify.annotations.Nullable;
import org.springframework.kafka.listener.ListenerExecutionFailedException;
import org.springframework.kafka.support.serializer.DeserializationException;

/** What Tarry is told about a delivery: a {@code tarry-op}, why it failed, and when to try again. */
record Answer(String op, String error, @Nullable Duration delay) {
    static final String NACK = "nack";
    static final String REJECT = "reject";
    static final Answer ACK = new Answer("ack", "", null);
    /** It has no error, which would hide the last attempt's. */
    static final Answer EXPIRED = new Answer(NACK, "", null);

    private static final int MAX_ERROR_BYTES = 1024;
    private static final int MAX_CAUSES = 32;

    static Answer to(Throwable failure, Predicate<Throwable> retries) {
        List<Throwable> causes = causes(failure);
        while (causes.size() > 1 && causes.get(0) instanceof ListenerExecutionFailedException) {
            causes.remove(0);
        }
        String error = describe(causes.get(0), causes.get(causes.size() - 1));
        for (Throwable cause : causes) {
            if (cause instanceof RejectException) {
                return new Answer(REJECT, error, null);
            } else if (cause instanceof RetryAfterException retry) {
                return new Answer(NACK, error, retry.getDelay());
            }
        }
        // A deserializer that cannot reach its schema registry has found no fault in the message.
        boolean retry = causes.get(0) instanceof DeserializationException
            ? causes.stream().anyMatch(Answer::isOutage) : retries.test(causes.get(0));
        return new Answer(retry ? NACK : REJECT, error, null);
    }

    /** The failure and its causes, which may form a cycle. */
    static List<Throwable> causes(Throwable failure) {
        List<Throwable> causes = new ArrayList<>();
        for (Throwable cause = failure; cause != null && causes.size() < MAX_CAUSES; cause = cause.getCause()) {
            causes.add(cause);
        }
        return causes;
    }

    /** Cuts an error to Tarry's limit, between two characters. */
    static String clip(String error) {
        byte[] bytes = error.getBytes(UTF_8);
        int end = Math.min(bytes.length, MAX_ERROR_BYTES);
        while (end < bytes.length && (bytes[end] & 0xc0) == 0x80) {
            end--;
        }
        return new String(bytes, 0, end, UTF_8);
    }

    private static String describe(Throwable failure, Throwable root) {
        boolean plain = failure instanceof RejectException || failure instanceof RetryAfterException
            || failure instanceof DeserializationException;
        String text = plain ? String.valueOf(failure.getMessage()) : failure.toString();
        boolean told = root.getMessage() != null && text.contains(root.getMessage());
        return clip(root == failure || told ? text : text + ": " + root);
    }

    private static boolean isOutage(Throwable cause) {
        return cause instanceof RetriableException || cause instanceof SocketException
            || cause instanceof SocketTimeoutException || cause instanceof UnknownHostException;
    }
}
