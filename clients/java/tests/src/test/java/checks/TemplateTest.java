package checks;

import static java.nio.charset.StandardCharsets.UTF_8;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;
import static org.junit.jupiter.api.Assertions.assertAll;

import java.time.Duration;
import java.time.Instant;
import java.util.Map;
import java.util.function.Consumer;
import org.apache.kafka.clients.consumer.ConsumerRecord;
import org.apache.kafka.common.errors.SerializationException;
import org.apache.kafka.common.serialization.LongSerializer;
import org.apache.kafka.common.serialization.Serializer;
import org.apache.kafka.common.serialization.StringSerializer;
import org.junit.jupiter.api.Test;
import org.springframework.context.annotation.Bean;
import org.springframework.kafka.core.DefaultKafkaProducerFactory;
import org.springframework.kafka.core.KafkaTemplate;
import org.springframework.kafka.core.ProducerFactory;
import org.springframework.kafka.transaction.KafkaTransactionManager;
import org.springframework.transaction.TransactionDefinition;
import org.springframework.transaction.support.AbstractPlatformTransactionManager;
import org.springframework.transaction.support.DefaultTransactionStatus;
import org.springframework.transaction.support.TransactionSynchronization;
import org.springframework.transaction.support.TransactionSynchronizationManager;
import org.springframework.transaction.support.TransactionTemplate;
import tarry.spring.TarryMessage;
import tarry.spring.TarryTemplate;

/** The template, with serializers that take neither an id nor an empty value. */
class TemplateTest {
    record Order(int number) {
    }

    private static TarryMessage later(String queue, int number) {
        return TarryMessage.of(new Order(number)).key((long) number).target(queue).id(queue + number)
            .delay(Duration.ofHours(1));
    }

    static class OwnSerializers {
        @Bean
        ProducerFactory<?, ?> producers() {
            Serializer<Order> orders = (topic, order) -> (order.number() + " for " + topic).getBytes(UTF_8);
            return new DefaultKafkaProducerFactory<>(
                Map.of("bootstrap.servers", Rig.BROKERS, "acks", "0"), new LongSerializer(), orders);
        }
    }

    @Test
    void everyVerbWorksAndAMessageIsSerializedForItsTarget() {
        String queue = Rig.queue("sent");
        try (var app = Rig.start(OwnSerializers.class, queue)) {
            TarryTemplate tarry = app.getBean(TarryTemplate.class);
            for (int number = 1; number <= 4; number++) {
                tarry.send(later(queue, number));
            }
            tarry.cancel(queue + 1);
            tarry.fire(queue + 1);
            tarry.fire(queue + 2);
            tarry.reschedule(queue + 3, Duration.ofMillis(1));
            tarry.reschedule(queue + 4, Instant.now());
            tarry.sendAfter(queue, new Order(5), Duration.ofMillis(1));
            tarry.sendAt(queue, new Order(6), Instant.now());
            assertThat(Rig.read(queue, 5)).extracting(record -> record.value().replace(" for " + queue, ""))
                .containsExactlyInAnyOrder("2", "3", "4", "5", "6");

            assertThatThrownBy(() -> tarry.cancel(" ")).hasMessage("The id must not be blank");
            assertThatThrownBy(() -> tarry.cancel("é".repeat(129))).hasMessageContaining("256 bytes");
            assertThatThrownBy(() -> tarry.send(later(queue, 7).header("large", new byte[2 << 20])))
                .rootCause().hasMessageContaining("max.request.size");
        }
    }

    @Test
    @SuppressWarnings("unchecked")
    void aCallWaitsForKafkaAndOtherSendsStayAsTheyWere() {
        String queue = Rig.queue("sent");
        try (var app = Rig.start(OwnSerializers.class, queue)) {
            TarryTemplate tarry = app.getBean(TarryTemplate.class);
            KafkaTemplate<Object, Object> kafka = app.getBean(KafkaTemplate.class);
            assertAll(
                () -> assertThat(tarry.sendAsync(later(queue, 8)).join().hasOffset()).as("acknowledged").isTrue(),
                () -> assertThatThrownBy(() -> kafka.send(queue, "no number", new Order(9)))
                    .isInstanceOf(SerializationException.class).hasMessageContaining(LongSerializer.class.getName()));
        }
    }

    /** Stands for a database's, with which Spring synchronizes a Kafka transaction. */
    static class Database extends AbstractPlatformTransactionManager {
        private static final long serialVersionUID = 1;

        @Override
        protected Object doGetTransaction() {
            return this;
        }

        @Override
        protected void doBegin(Object transaction, TransactionDefinition definition) {
        }

        @Override
        protected void doCommit(DefaultTransactionStatus status) {
        }

        @Override
        protected void doRollback(DefaultTransactionStatus status) {
        }
    }

    /** As a {@code @TransactionalEventListener} is called. */
    private static void afterCompletion(Runnable call) {
        TransactionSynchronizationManager.registerSynchronization(new TransactionSynchronization() {
            @Override
            public void afterCompletion(int status) {
                call.run();
            }
        });
    }

    @Test
    void aCallFollowsADatabaseTransactionUntilThatHasEnded() {
        String queue = Rig.queue("sent-database");
        try (var app = Rig.start(Rig.Empty.class, queue, "spring.kafka.producer.transaction-id-prefix=" + queue)) {
            TarryTemplate tarry = app.getBean(TarryTemplate.class);
            Consumer<String> send = text -> tarry.send(TarryMessage.of(text).key("k").target(queue));
            var database = new TransactionTemplate(new Database());
            database.executeWithoutResult(status -> {
                send.accept("rolled back");
                status.setRollbackOnly();
            });
            database.executeWithoutResult(status -> afterCompletion(() -> send.accept("after an empty one")));
            database.executeWithoutResult(status -> {
                afterCompletion(() -> send.accept("after it"));
                send.accept("in it");
            });
            assertThat(Rig.read(queue, 3)).extracting(ConsumerRecord::value)
                .containsExactly("after an empty one", "in it", "after it");
        }
    }

    @Test
    void aWrongNameIsNamed() {
        try (var app = Rig.start(Rig.Empty.class, "", "tarry.name=no such",
                "spring.kafka.producer.properties.max.block.ms=0")) {
            assertThatThrownBy(() -> app.getBean(TarryTemplate.class).cancel("x"))
                .hasMessageContainingAll("no such.inbox", "tarry.name");
        }
    }

    @Test
    void anAbortedTransactionSendsAndCancelsNothing() {
        String queue = Rig.queue("sent-transaction");
        try (var app = Rig.start(Rig.Empty.class, queue, "spring.kafka.producer.transaction-id-prefix=" + queue,
                "spring.kafka.producer.key-serializer=" + LongSerializer.class.getName(),
                "spring.kafka.producer.value-serializer=" + Rig.JSON + "Serializer")) {
            TarryTemplate tarry = app.getBean(TarryTemplate.class);
            KafkaTemplate<?, ?> kafka = app.getBean(KafkaTemplate.class);
            var transactions = new TransactionTemplate(app.getBean(KafkaTransactionManager.class));
            tarry.send(later(queue, 1));
            transactions.executeWithoutResult(status -> {
                tarry.send(later(queue, 2));
                tarry.cancel(queue + 1);
                status.setRollbackOnly();
            });
            assertThatThrownBy(() -> kafka.executeInTransaction(same -> {
                tarry.cancel(queue + 1);
                throw new IllegalStateException("aborted");
            })).hasMessage("aborted");
            transactions.executeWithoutResult(status -> {
                tarry.send(later(queue, 3));
                tarry.cancel(queue + 3);
            });
            tarry.fire(queue + 3);
            tarry.fire(queue + 2);
            tarry.fire(queue + 1);
            Rig.read(queue, 1);

            // A copy of the factory still heeds its own serializers.
            @SuppressWarnings("unchecked")
            var copy = new KafkaTemplate<>((ProducerFactory<Object, Object>) kafka.getProducerFactory(),
                Map.of("value.serializer", StringSerializer.class, "transactional.id", queue + "-copy"));
            copy.executeInTransaction(same -> same.send(queue, "last"));
            copy.destroy();
            assertThat(Rig.read(queue, 2)).extracting(ConsumerRecord::value).containsExactly("{\"number\":1}", "last");
        }
    }
}
