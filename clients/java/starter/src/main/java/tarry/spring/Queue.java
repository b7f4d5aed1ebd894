package tarry.spring;

import java.util.ArrayList;
import java.util.Collection;
import java.util.Comparator;
import java.util.LinkedHashSet;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.Set;
import org.springframework.util.Assert;
import tarry.spring.TarryProperties.QueueProperties;

/**
 * A queue's names, by Tarry's rules.
 *
 * @param lanes the highest first
 * @param declared false if only a listener's topic and group suggest that this is a queue
 */
record Queue(String name, String topic, String group, List<Lane> lanes, String deadLetterTopic, boolean declared) {
    /** The topic for a band of priorities. */
    record Lane(String topic, int minPriority) {
    }

    static Queue undeclared(String name) {
        return new Queue(name, name, name, List.of(), name + ".dlq", false);
    }

    static Queue declared(String name, QueueProperties properties) {
        List<Lane> lanes = new ArrayList<>();
        for (Map.Entry<String, Integer> lane : properties.lanes().entrySet()) {
            lanes.add(new Lane(name + "." + lane.getKey(), lane.getValue()));
        }
        lanes.sort(Comparator.comparingInt(Lane::minPriority).reversed());
        Queue queue = new Queue(name, Objects.requireNonNullElse(properties.topic(), name),
            Objects.requireNonNullElse(properties.group(), name), lanes,
            Objects.requireNonNullElse(properties.deadLetterTopic(), name + ".dlq"), true);
        Assert.state(lanes.isEmpty() || !queue.shared(), () -> queue.property("lanes") + " cannot go with a topic");
        return queue;
    }

    /** Whether the topic has other readers too, so that retries come on one of the queue's own. */
    boolean shared() {
        return !topic.equals(name);
    }

    List<String> topics() {
        if (!lanes.isEmpty()) {
            return lanes.stream().map(Lane::topic).toList();
        }
        return shared() ? List.of(topic, name + ".retry") : List.of(name);
    }

    boolean has(String listed) {
        return listed.equals(name) || topics().contains(listed);
    }

    /** The queue's name and its shared topic stand for all its topics. A lane may have a listener of its own. */
    Set<String> subscription(Collection<String> listed) {
        return new LinkedHashSet<>(listed.contains(name) || listed.contains(topic) ? topics() : listed);
    }

    /** The priority itself if it leads back to the lane with this topic, and otherwise one that does. */
    long priorityFor(String laneTopic, long priority) {
        int index = 0;
        while (index < lanes.size() - 1 && Math.max(priority, 0) < lanes.get(index).minPriority()) {
            index++;
        }
        int actual = topics().indexOf(laneTopic);
        return lanes.isEmpty() || actual == index ? priority : lanes.get(actual).minPriority();
    }

    String property(String key) {
        return "tarry.queues" + (name.matches("[a-z0-9-]+") ? "." + name : "[" + name + "]") + "." + key;
    }
}
