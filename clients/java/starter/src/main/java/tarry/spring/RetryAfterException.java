package tarry.spring;

import java.time.Duration;
import java.util.Objects;
import org.jspecify.annotations.Nullable;

/** Thrown by a queue's listener to give the wait before the next attempt, in place of the queue's backoff. */
public class RetryAfterException extends RuntimeException {
    private static final long serialVersionUID = 1;

    private final Duration delay;

    /** The message becomes the retry's {@code tarry-error}. */
    public RetryAfterException(Duration delay, String message) {
        this(delay, message, null);
    }

    /** The message and the cause become the retry's {@code tarry-error}. */
    public RetryAfterException(Duration delay, String message, @Nullable Throwable cause) {
        super(message, cause);
        this.delay = Objects.requireNonNull(delay, "delay");
    }

    /** The wait before the next attempt. */
    public Duration getDelay() {
        return delay;
    }
}
