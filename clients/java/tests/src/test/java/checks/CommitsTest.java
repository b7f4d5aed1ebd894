package checks;

import static org.assertj.core.api.Assertions.assertThat;

import io.micrometer.observation.ObservationRegistry;
import java.time.Duration;
import java.util.Collections;
import java.util.List;
import java.util.Map;
import java.util.concurrent.CopyOnWriteArrayList;
import java.util.concurrent.atomic.AtomicInteger;
import org.aopalliance.intercept.MethodInterceptor;
import org.apache.kafka.clients.admin.Admin;
import org.apache.kafka.clients.admin.RemoveMembersFromConsumerGroupOptions;
import org.apache.kafka.clients.consumer.ConsumerRecord;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.Producer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.errors.TimeoutException;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.condition.EnabledIfEnvironmentVariable;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;
import org.springframework.aop.framework.ProxyFactory;
import org.springframework.beans.factory.annotation.Autowired;
import org.springframework.context.ApplicationContext;
import org.springframework.context.Lifecycle;
import org.springframework.context.annotation.Bean;
import org.springframework.kafka.annotation.KafkaListener;
import org.springframework.kafka.config.ContainerCustomizer;
import org.springframework.kafka.config.KafkaListenerEndpointRegistry;
import org.springframework.kafka.core.ProducerFactory;
import org.springframework.kafka.listener.ConcurrentMessageListenerContainer;
import org.springframework.util.Assert;
import tarry.spring.RejectException;
import tarry.spring.TarryHeaders;
import tarry.spring.TarryMessage;
import tarry.spring.TarryTemplate;

/** What is committed and when, with and without transactions. */
class CommitsTest {
    private static final String TRANSACTIONS = "spring.kafka.producer.transaction-id-prefix=";

    static class Worker {
        final List<String> handled = new CopyOnWriteArrayList<>();
        @Autowired KafkaListenerEndpointRegistry registry;

        @KafkaListener(topics = "${q}", groupId = "${q}")
        void work(ConsumerRecord<String, String> record) throws Exception {
            handled.add(record.value());
            if ("fails".equals(record.value())) {
                throw new IllegalStateException("as asked");
            } else if ("fences".equals(record.value()) && Collections.frequency(handled, "fences") == 1) {
                try (KafkaProducer<String, String> rival = Rig.producer(record.topic() + "0")) {
                    rival.initTransactions();
                }
            } else if ("leaves".equals(record.value()) && handled.size() == 1) {
                try (Admin admin = Admin.create(Map.of("bootstrap.servers", Rig.BROKERS))) {
                    admin.removeMembersFromConsumerGroup(record.topic(), new RemoveMembersFromConsumerGroupOptions())
                        .all().get();
                }
            } else if ("outlasts".equals(record.value())) {
                Rig.await().until(() -> registry.getListenerContainers().stream().noneMatch(Lifecycle::isRunning));
                throw new RejectException("while stopping");
            }
        }
    }

    private static List<String> handled(ApplicationContext app) {
        return app.getBean(Worker.class).handled;
    }

    @ParameterizedTest
    @EnabledIfEnvironmentVariable(named = "BROKERS", matches = ".+", disabledReason = "tarry dev takes any topic")
    @ValueSource(strings = {"nack", "ack", "transaction"})
    void nothingIsCommittedPastAnAnswerThatCannotBeWritten(String kind) throws Exception {
        String queue = Rig.queue("stuck-" + kind);
        String first = "ack".equals(kind) ? "works" : "fails";
        String mode = "transaction".equals(kind) ? TRANSACTIONS + queue : "spring.kafka.listener.ack-mode=record";
        try (var app = Rig.start(Rig.Empty.class, queue)) {
            for (String value : List.of(first, "next")) {
                app.getBean(TarryTemplate.class).send(TarryMessage.of(value).key("k").target(queue));
            }
        }
        long offset = Rig.read(queue, 2).get(0).offset();

        try (var app = Rig.start(Worker.class, queue, mode, "tarry.name=no topic has this name",
                "spring.kafka.consumer.enable-auto-commit=true")) {
            Rig.await().during(Duration.ofSeconds(1)).until(() -> handled(app).equals(List.of(first)));
        }
        assertThat(Rig.committed(queue)).isLessThanOrEqualTo(offset);

        try (var app = Rig.start(Worker.class, queue, mode)) {
            Rig.await().untilAsserted(() -> assertThat(handled(app)).containsExactly(first, "next"));
            Rig.await().until(() -> Rig.committed(queue) > offset);
        }
        if ("fails".equals(first)) {
            assertThat(Rig.read(queue + ".dlq", 1)).extracting(ConsumerRecord::value).containsExactly(first);
        }
    }

    @Test
    void anAbortedRecordIsNotHandled() {
        String queue = Rig.queue("aborted");
        try (KafkaProducer<String, String> producer = Rig.producer(queue)) {
            producer.initTransactions();
            producer.beginTransaction();
            producer.send(new ProducerRecord<>(queue, "aborted"));
            producer.flush();
            producer.abortTransaction();
        }
        Rig.produce(queue, "committed");
        try (var app = Rig.start(Worker.class, queue, "spring.kafka.consumer.isolation-level=read_uncommitted")) {
            Rig.await().until(() -> handled(app).contains("committed"));
            assertThat(handled(app)).containsExactly("committed");
        }
    }

    static class FixesOffsets extends Worker {
        @Bean
        ContainerCustomizer<Object, Object, ConcurrentMessageListenerContainer<Object, Object>> customizer() {
            return container -> container.getContainerProperties().setFixTxOffsets(true);
        }
    }

    @Test
    void aFencedProducerSkipsNothing() {
        String queue = Rig.queue("fenced");
        Rig.produce(queue, "first", "fences", "in the same poll");
        try (var app = Rig.start(FixesOffsets.class, queue, TRANSACTIONS + queue)) {
            assertThat(handledUpToALastOne(app, queue))
                .containsExactly("first", "fences", "fences", "in the same poll", "last");
        }
    }

    static class Observed extends Worker {
        @Bean
        ObservationRegistry observations() {
            AtomicInteger records = new AtomicInteger();
            ObservationRegistry observations = ObservationRegistry.create();
            observations.observationConfig().observationHandler(context -> {
                Assert.state(records.incrementAndGet() != 2, "as asked");
                return false;
            });
            return observations;
        }
    }

    @Test
    void aFailureOutsideTheListenerSkipsNothing() {
        String queue = Rig.queue("observed");
        Rig.produce(queue, "first", "second", "in the same poll");
        try (var app = Rig.start(Observed.class, queue, "spring.kafka.listener.observation-enabled=true")) {
            assertThat(handledUpToALastOne(app, queue)).containsExactly("first", "second", "in the same poll", "last");
        }
    }

    /** The last one comes in a later poll than the others. */
    private static List<String> handledUpToALastOne(ApplicationContext app, String queue) {
        Rig.await().until(() -> !handled(app).isEmpty());
        Rig.produce(queue, "last");
        Rig.await().until(() -> handled(app).contains("last"));
        return handled(app);
    }

    @ParameterizedTest
    @EnabledIfEnvironmentVariable(named = "BROKERS", matches = ".+", disabledReason = "it is for Kafka's coordinator")
    @ValueSource(strings = {"record", "transaction"})
    void aRebalanceOrAStopInMidListenerSkipsNothing(String kind) throws Exception {
        String queue = Rig.queue("interrupted-" + kind);
        String mode = "transaction".equals(kind) ? TRANSACTIONS + queue : "spring.kafka.listener.ack-mode=record";
        Rig.produce(queue, "leaves", "in the same poll", "outlasts", "left for the next owner");
        try (var app = Rig.start(Worker.class, queue, mode, "spring.kafka.consumer.heartbeat-interval=200ms")) {
            Rig.await().untilAsserted(
                () -> assertThat(handled(app)).containsExactly("leaves", "leaves", "in the same poll", "outlasts"));
        }
        assertThat(Rig.read(queue + ".dlq", 1)).extracting(ConsumerRecord::value).containsExactly("outlasts");
        assertThat(Rig.committed(queue)).isEqualTo(3);
    }

    static class Forwarder {
        private final TarryTemplate tarry;

        Forwarder(TarryTemplate tarry, ProducerFactory<Object, Object> producers) {
            this.tarry = tarry;
            AtomicInteger acks = new AtomicInteger();
            producers.addPostProcessor(producer -> withOutage(producer, acks));
        }

        /** The first ack times out, as when a broker is down. */
        @SuppressWarnings("unchecked")
        private static Producer<Object, Object> withOutage(Producer<Object, Object> producer, AtomicInteger acks) {
            ProxyFactory proxy = new ProxyFactory(producer);
            proxy.addAdvice((MethodInterceptor) call -> {
                if ("partitionsFor".equals(call.getMethod().getName()) && acks.incrementAndGet() == 1) {
                    throw new TimeoutException("as asked");
                }
                return call.proceed();
            });
            return (Producer<Object, Object>) proxy.getProxy();
        }

        @KafkaListener(topics = "${q}", groupId = "${q}")
        void work(ConsumerRecord<String, String> record) {
            String text = record.value() + " " + TarryHeaders.attempt(record);
            tarry.send(TarryMessage.of(text).key("k").target(Rig.queue("forwarded")));
            if ("b 1".equals(text)) {
                throw new IllegalStateException("after sending");
            }
        }
    }

    @Test
    void aFailureRollsBackWhatWasSentAndAnOutageSpendsNoAttempt() {
        String queue = Rig.queue("ordered");
        try (var app = Rig.start(Forwarder.class, queue, TRANSACTIONS + queue)) {
            for (String value : List.of("a", "b", "c")) {
                app.getBean(TarryTemplate.class).send(TarryMessage.of(value).key("k").target(queue));
            }
            assertThat(Rig.read(Rig.queue("forwarded"), 3)).extracting(ConsumerRecord::value)
                .containsExactly("a 1", "b 2", "c 1");
        }
    }
}
