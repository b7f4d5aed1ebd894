/**
 * Tarry for Spring Boot. {@link tarry.spring.TarryTemplate} sends messages for later, and a {@code @KafkaListener} in
 * a queue's group answers each of its records.
 *
 * <p>To follow a record, read {@code QueueListenerRegistry}, {@code QueueListener} and {@code QueueErrorHandler}.
 */
@NullMarked
package tarry.spring;

import org.jspecify.annotations.NullMarked;
