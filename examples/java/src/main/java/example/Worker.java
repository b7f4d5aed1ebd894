package example;

import java.time.Duration;
import java.util.List;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.TimeUnit;
import java.util.function.Consumer;
import org.apache.kafka.clients.consumer.AcknowledgeType;
import org.apache.kafka.clients.consumer.CommitFailedException;
import org.apache.kafka.common.errors.RebalanceInProgressException;

/** The loop that reads a queue. */
final class Worker {
    private static final int STOP_SECONDS = 10;

    private final CountDownLatch closed = new CountDownLatch(1);
    private volatile boolean stopping;

    /** Commits each message once the handler has returned, until Ctrl-C. If it throws, stops without committing. */
    void consume(String queue, Consumer<Delivery> handler) {
        Runtime.getRuntime().addShutdownHook(new Thread(this::stop));
        try (var producer = Clients.newProducer(); var consumer = Clients.newConsumer(queue)) {
            consumer.subscribe(List.of(queue));
            while (!stopping) {
                for (var message : consumer.poll(Duration.ofSeconds(1))) {
                    handler.accept(new Delivery(producer, queue, message));
                    try {
                        consumer.commitSync();
                    } catch (CommitFailedException | RebalanceInProgressException e) {
                        System.err.println("a message may be delivered again: " + e.getMessage());
                    }
                }
            }
        } finally {
            closed.countDown();
        }
    }

    /** The same in a share group: accepts a message once the handler has returned, and so after its nack. */
    void consumeShared(String queue, Consumer<Delivery> handler) {
        Runtime.getRuntime().addShutdownHook(new Thread(this::stop));
        try (var producer = Clients.newProducer(); var consumer = Clients.newShareConsumer(queue)) {
            consumer.subscribe(List.of(queue));
            while (!stopping) {
                for (var message : consumer.poll(Duration.ofSeconds(1))) {
                    handler.accept(new Delivery(producer, queue, message));
                    consumer.acknowledge(message, AcknowledgeType.ACCEPT);
                }
            }
        } finally {
            closed.countDown();
        }
    }

    /** Lets the consumer leave its group, so that others take over at once. */
    private void stop() {
        stopping = true;
        try {
            closed.await(STOP_SECONDS, TimeUnit.SECONDS);
        } catch (InterruptedException e) {
            Thread.currentThread().interrupt();
        }
    }
}
