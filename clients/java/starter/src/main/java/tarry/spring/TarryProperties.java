package tarry.spring;

import java.util.Map;
import org.jspecify.annotations.Nullable;
import org.springframework.boot.context.properties.ConfigurationProperties;
import org.springframework.boot.context.properties.bind.DefaultValue;

/**
 * What the application must know of Tarry's configuration. Kafka's settings are those of {@code spring.kafka}.
 *
 * @param name Name of the Tarry deployment, whose inbox is the topic of this name and ".inbox".
 * @param queues Queues by name. One whose topic and group both have its name needs no entry.
 */
// A typo, or a dotted name without its brackets, would otherwise leave a listener with no retries.
@ConfigurationProperties(prefix = "tarry", ignoreUnknownFields = false)
public record TarryProperties(@DefaultValue("tarry") String name, @DefaultValue Map<String, QueueProperties> queues) {
    /**
     * A queue, as Tarry's configuration has it.
     *
     * @param enabled Whether this is a queue. If not, a listener whose topic and group have this name is left alone.
     * @param topic Topic of the queue, if it shares one. By default the queue's name.
     * @param group Consumer group of the queue. By default the queue's name.
     * @param lanes The min_priority of each lane, by the lane's name.
     * @param deadLetterTopic Topic for failed messages that are too large for the inbox. By default the queue's name
     *     and ".dlq".
     */
    public record QueueProperties(@DefaultValue("true") boolean enabled, @Nullable String topic, @Nullable String group,
            @DefaultValue Map<String, Integer> lanes, @Nullable String deadLetterTopic) {
    }
}
