package tarry.spring;

import org.jspecify.annotations.Nullable;

/** Thrown by a queue's listener for a failure that no retry will cure. The message becomes a dead letter. */
public class RejectException extends RuntimeException {
    private static final long serialVersionUID = 1;

    /** The message becomes the dead letter's error. */
    public RejectException(String message) {
        super(message);
    }

    /** The message and the cause become the dead letter's error. */
    public RejectException(String message, @Nullable Throwable cause) {
        super(message, cause);
    }
}
