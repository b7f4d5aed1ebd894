package checks;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.stream.Stream;
import org.apache.kafka.clients.consumer.ConsumerInterceptor;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.Arguments;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.MethodSource;
import org.springframework.context.ConfigurableApplicationContext;
import org.springframework.context.annotation.Bean;
import org.springframework.kafka.annotation.KafkaHandler;
import org.springframework.kafka.annotation.KafkaListener;
import org.springframework.kafka.annotation.RetryableTopic;
import org.springframework.kafka.config.ContainerCustomizer;
import org.springframework.kafka.config.KafkaListenerEndpointRegistry;
import org.springframework.kafka.core.ConsumerFactory;
import org.springframework.kafka.listener.ConcurrentMessageListenerContainer;
import org.springframework.kafka.listener.ContainerProperties;
import org.springframework.kafka.listener.DefaultAfterRollbackProcessor;
import org.springframework.kafka.listener.DefaultErrorHandler;
import org.springframework.kafka.support.Acknowledgment;
import org.springframework.scheduling.annotation.Async;

/** Which listeners consume a queue, and which of those are refused. No container is started. */
class StartupTest {
    private static final String INTERCEPTORS = "spring.kafka.consumer.properties.interceptor.classes=";

    static class Plain {
        @KafkaListener(id = "it", topics = "#{'${topics:q}'.split(' ')}", groupId = "${group:q}")
        void work(String text) {
        }
    }

    static class Batch {
        @KafkaListener(topics = "q", groupId = "q", batch = "true")
        void work(List<String> texts) {
        }
    }

    @KafkaListener(topics = "q", groupId = "q")
    static class Future {
        @KafkaHandler
        CompletableFuture<Void> work(String text) {
            return new CompletableFuture<>();
        }
    }

    static class Elsewhere {
        @Async
        @KafkaListener(topics = "q", groupId = "q")
        void work(String text) {
        }
    }

    static class Retryable {
        @RetryableTopic(autoCreateTopics = "false")
        @KafkaListener(topics = "q", groupId = "q")
        void work(String text) {
        }
    }

    static class Pattern {
        @KafkaListener(topicPattern = "q.*", groupId = "q")
        void work(String text) {
        }
    }

    static class Acknowledging {
        @KafkaListener(topics = "q", groupId = "q")
        void work(String text, Acknowledgment acknowledgment) {
        }
    }

    interface Typed extends ConsumerInterceptor<Object, String> {
    }

    interface Untyped<K, V> extends ConsumerInterceptor<K, V> {
    }

    static class Handled extends Plain {
        @Bean
        DefaultErrorHandler handler() {
            return new DefaultErrorHandler();
        }
    }

    static class RolledBack extends Plain {
        @Bean
        DefaultAfterRollbackProcessor<Object, Object> processor() {
            return new DefaultAfterRollbackProcessor<>();
        }
    }

    static class Regrouped extends Plain {
        @Bean
        ContainerCustomizer<Object, Object, ConcurrentMessageListenerContainer<Object, Object>> customizer() {
            return container -> container.getContainerProperties().setGroupId("other");
        }
    }

    private static ConfigurableApplicationContext start(Class<?> beans, String properties) {
        return Rig.start(beans, "q", ("spring.kafka.listener.auto-startup=false;" + properties).split(";"));
    }

    static Stream<Arguments> unsafe() {
        return Stream.of(
            Arguments.of(Batch.class, "", "batch listener"),
            Arguments.of(Future.class, "", "work is asynchronous"),
            Arguments.of(Elsewhere.class, "", "work is asynchronous"),
            Arguments.of(Retryable.class, "", "@RetryableTopic"),
            Arguments.of(Pattern.class, "tarry.queues.q.enabled=true", "topicPattern"),
            Arguments.of(Handled.class, "", "set tarry.queues.q.enabled=true"),
            Arguments.of(RolledBack.class, "", "set tarry.queues.q.enabled=true"),
            Arguments.of(Regrouped.class, "", "a customizer changes its group"),
            Arguments.of(Plain.class, "spring.kafka.listener.ack-mode=manual", "manual ack mode"),
            Arguments.of(Acknowledging.class, "", "work takes an Acknowledgment"),
            Arguments.of(Plain.class, INTERCEPTORS + Untyped.class.getName() + ", " + Typed.class.getName(),
                "StartupTest$Typed expects deserialized records"),
            Arguments.of(Plain.class, "topics=q other", "also reads [other]"));
    }

    @ParameterizedTest
    @MethodSource("unsafe")
    void anUnsafeListenerIsRefusedWithTheCause(Class<?> beans, String properties, String cause) {
        assertThatThrownBy(() -> start(beans, properties).close())
            .hasMessageContaining("cannot consume Tarry's queue q").hasMessageContaining(cause);
    }

    @ParameterizedTest
    @CsvSource(delimiter = '|', textBlock = """
        topics=q                                                                   | true  | q
        group=audit                                                                | false | q
        topics=q.created                                                           | false | q.created
        tarry.queues.q.enabled=false                                               | false | q
        tarry.queues.q.group=svc                                                   | false | q
        tarry.queues.q.group=svc;group=svc                                         | true  | q
        tarry.queues.q.topic=events;topics=events                                  | true  | events q.retry
        tarry.queues.q.topic=events;topics=other                                   | false | other
        tarry.queues.q.lanes.low=0;tarry.queues.q.lanes.high=5                     | true  | q.high q.low
        tarry.queues.q.lanes.low=0;tarry.queues.q.lanes.high=5;topics=q.low        | true  | q.low
        tarry.queues[a.b_c].topic=events;topics=events;group=a.b_c                 | true  | events a.b_c.retry
        tarry.queues.Big_Q.topic=events;topics=events;group=Big_Q                  | true  | events Big_Q.retry
        """)
    void aListenerConsumesAQueueInItsGroupOnly(String properties, boolean consumes, String topics) {
        try (var app = start(Plain.class, properties)) {
            ContainerProperties container =
                app.getBean(KafkaListenerEndpointRegistry.class).getListenerContainer("it").getContainerProperties();
            assertThat(container.getTopics()).containsExactly(topics.split(" "));
            assertThat(container.getMessageListener().getClass().getName().startsWith("tarry.")).isEqualTo(consumes);
        }
    }

    @ParameterizedTest
    @CsvSource(delimiter = '|', textBlock = """
        group=audit                                                       | read_committed
        spring.kafka.consumer.isolation-level=read_uncommitted            | read_uncommitted
        spring.kafka.consumer.properties.isolation.level=read_uncommitted | read_uncommitted
        spring.kafka.properties[isolation.level]=read_uncommitted         | read_uncommitted
        """)
    void everyConsumerIsReadCommittedUnlessTheApplicationSaysOtherwise(String properties, String level) {
        try (var app = start(Plain.class, properties)) {
            ConsumerFactory<?, ?> consumers = app.getBean(ConsumerFactory.class);
            assertThat(consumers.getConfigurationProperties()).containsEntry("isolation.level", level);
        }
    }

    @Test
    void aPropertyThatMeansNothingIsRefused() {
        assertThatThrownBy(() -> start(Plain.class, "tarry.queues.orders.cancel.topic=events").close())
            .rootCause().hasMessageContaining("tarry.queues.orders.cancel.topic");
    }

    @Test
    void springsRetryTopicsStayForATopicThatIsNoQueue() {
        try (var app = start(Retryable.class, "tarry.queues.q.enabled=false")) {
            assertThat(app.getBean(KafkaListenerEndpointRegistry.class).getListenerContainers()).hasSize(3);
        }
    }
}
