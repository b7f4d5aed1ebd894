package checks;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.tuple;

import ch.qos.logback.classic.Logger;
import ch.qos.logback.classic.spi.ILoggingEvent;
import ch.qos.logback.core.read.ListAppender;
import java.net.ConnectException;
import java.util.List;
import java.util.concurrent.CopyOnWriteArrayList;
import org.apache.kafka.clients.consumer.ConsumerRecord;
import org.apache.kafka.common.errors.SerializationException;
import org.apache.kafka.common.serialization.Deserializer;
import org.apache.kafka.common.serialization.StringDeserializer;
import org.junit.jupiter.api.Test;
import org.slf4j.LoggerFactory;
import org.springframework.context.annotation.Bean;
import org.springframework.kafka.annotation.KafkaListener;
import org.springframework.kafka.annotation.KafkaListenerConfigurer;
import org.springframework.kafka.config.ConcurrentKafkaListenerContainerFactory;
import org.springframework.kafka.config.KafkaListenerEndpointRegistrar;
import org.springframework.kafka.core.ConsumerFactory;
import org.springframework.kafka.core.DefaultKafkaConsumerFactory;
import org.springframework.kafka.listener.DefaultErrorHandler;
import org.springframework.kafka.support.KafkaHeaders;
import org.springframework.kafka.support.serializer.ErrorHandlingDeserializer;
import org.springframework.messaging.handler.annotation.Header;
import org.springframework.messaging.handler.annotation.Payload;
import org.springframework.util.backoff.FixedBackOff;
import org.springframework.validation.Validator;
import org.springframework.validation.annotation.Validated;
import tarry.spring.TarryMessage;
import tarry.spring.TarryTemplate;

/** Each way in which Spring can fail on a record gives the right answer. */
class FailuresTest {
    record Job(String does) {
    }

    static class Jobs {
        final List<String> handled = new CopyOnWriteArrayList<>();
        final List<String> recovered = new CopyOnWriteArrayList<>();

        @Bean
        DefaultErrorHandler errorHandler() {
            var handler = new DefaultErrorHandler(
                (record, failure) -> recovered.add(record.offset() + " " + record.value()), new FixedBackOff(0, 0));
            handler.addNotRetryableExceptions(ArithmeticException.class);
            return handler;
        }

        @KafkaListener(id = "${q}", topics = "${q}", concurrency = "2")
        void work(Job job) {
            handled.add(job.does());
            switch (job.does()) {
                case "overflow" -> throw new StackOverflowError("too deep");
                case "divide" -> throw new IllegalStateException("no sum", new ArithmeticException("by zero"));
                default -> { }
            }
        }

        @KafkaListener(topics = "${q}", groupId = "${q}-audit", properties = {"auto.offset.reset=earliest",
            "value.deserializer=org.apache.kafka.common.serialization.StringDeserializer"})
        void audit(ConsumerRecord<String, String> record) {
            throw new IllegalStateException("the auditor fails on everything");
        }
    }

    @Test
    void aQueueAnswersAndAnotherGroupKeepsItsErrorHandler() {
        String queue = Rig.queue("json");
        String overflow = "{ \"does\": \"overflow\" }";
        String divide = "{\"does\":\"divide\"}";
        var warnings = new ListAppender<ILoggingEvent>();
        warnings.list = new CopyOnWriteArrayList<>();
        warnings.start();
        ((Logger) LoggerFactory.getLogger("tarry.spring.OtherGroupWarning")).addAppender(warnings);
        Rig.produce(queue, "not json", null, overflow, divide, "{\"does\":\"fine\"}");
        try (var app = Rig.start(Jobs.class, queue, "tarry.queues." + queue + ".enabled=true",
                "spring.kafka.consumer.value-deserializer=" + Rig.JSON + "Deserializer",
                "spring.kafka.consumer.properties.spring.json.value.default.type=" + Job.class.getName())) {
            var letters = Rig.read(queue + ".dlq", 4);
            assertThat(letters).extracting(ConsumerRecord::value, letter -> Rig.header(letter, "tarry-death-reason"))
                .containsExactlyInAnyOrder(tuple("not json", "rejected"), tuple(null, "rejected"),
                    tuple(overflow, "attempts"), tuple(divide, "rejected"));
            assertThat(letters).extracting(letter -> Rig.header(letter, "tarry-error"))
                .anyMatch(error -> error.startsWith("Cannot deserialize the value: "))
                .anyMatch(error -> error.endsWith("java.lang.StackOverflowError: too deep"))
                .anyMatch(error -> error.endsWith("no sum: java.lang.ArithmeticException: by zero"));

            Jobs jobs = app.getBean(Jobs.class);
            Rig.await().untilAsserted(() -> assertThat(jobs.recovered).contains("4 {\"does\":\"fine\"}"));
            assertThat(jobs.recovered).containsOnlyOnce("0 not json");
            assertThat(jobs.handled).containsExactlyInAnyOrder("overflow", "overflow", "divide", "fine");
            Rig.await().untilAsserted(() -> assertThat(warnings.list).extracting(ILoggingEvent::getFormattedMessage)
                .filteredOn(text -> text.contains(queue)).singleElement().asString().contains("Jobs.audit"));
        }
    }

    static class OwnFactory {
        final List<String> handled = new CopyOnWriteArrayList<>();

        @Bean
        ConcurrentKafkaListenerContainerFactory<String, String> own(ConsumerFactory<?, ?> boots) {
            Deserializer<String> registry = new StringDeserializer() {
                private boolean wasDown;

                @Override
                public String deserialize(String topic, byte[] data) {
                    String text = super.deserialize(topic, data);
                    if ("bad".equals(text)) {
                        throw new SerializationException("unknown magic byte");
                    } else if (!wasDown) {
                        wasDown = true;
                        throw new SerializationException("no schema", new ConnectException("refused"));
                    }
                    return text;
                }
            };
            var factory = new ConcurrentKafkaListenerContainerFactory<String, String>();
            factory.setConsumerFactory(new DefaultKafkaConsumerFactory<>(
                boots.getConfigurationProperties(), null, new ErrorHandlingDeserializer<>(registry)));
            factory.getContainerProperties().setDeliveryAttemptHeader(true);
            return factory;
        }

        @KafkaListener(topics = "${q}", containerFactory = "own", info = "info")
        void work(@Payload(required = false) String text, @Header(KafkaHeaders.DELIVERY_ATTEMPT) int attempt,
                @Header(KafkaHeaders.LISTENER_INFO) String info) {
            handled.add(text + " " + attempt + " " + info);
        }
    }

    @Test
    void anErrorHandlingDeserializerRejectsUnlessItsRegistryIsDown() {
        String queue = Rig.queue("caught");
        Rig.produce(queue, "bad", "good", null);
        try (var app = Rig.start(OwnFactory.class, queue, "spring.kafka.consumer.group-id=" + queue)) {
            Rig.await().untilAsserted(() -> assertThat(app.getBean(OwnFactory.class).handled)
                .containsExactly("null 1 info", "good 2 info"));
            assertThat(Rig.read(queue + ".dlq", 1)).singleElement().satisfies(letter -> {
                assertThat(letter.value()).isEqualTo("bad");
                assertThat(Rig.header(letter, "tarry-error")).endsWith("unknown magic byte");
                assertThat(letter.headers()).allMatch(header -> header.key().startsWith("tarry-"));
            });
        }
    }

    static class Numbers implements KafkaListenerConfigurer {
        @Override
        public void configureKafkaListeners(KafkaListenerEndpointRegistrar registrar) {
            registrar.setValidator(Validator.forType(Integer.class, (number, errors) -> errors.reject("too small")));
        }

        @KafkaListener(topics = "${q}", groupId = "${q}")
        void work(@Payload @Validated Integer number) {
        }
    }

    @Test
    void conversionAndValidationReject() {
        String queue = Rig.queue("converted");
        Rig.produce(queue, "seven", "7");
        try (var app = Rig.start(Numbers.class, queue)) {
            assertThat(Rig.read(queue + ".dlq", 2))
                .extracting(ConsumerRecord::value, letter -> Rig.header(letter, "tarry-death-reason"))
                .containsExactlyInAnyOrder(tuple("seven", "rejected"), tuple("7", "rejected"));
        }
    }

    static class Intercepted {
        final List<String> handled = new CopyOnWriteArrayList<>();

        @Bean
        ConcurrentKafkaListenerContainerFactory<String, String> own(ConsumerFactory<Object, Object> boots) {
            var factory = new ConcurrentKafkaListenerContainerFactory<String, String>();
            factory.setConsumerFactory(boots);
            factory.setRecordInterceptor((record, consumer) -> "skipped".equals(record.value()) ? null
                : new ConsumerRecord<>("elsewhere", 0, 0, record.key(), record.value() + "!"));
            factory.setRecordFilterStrategy(record -> "filtered!".equals(record.value()));
            return factory;
        }

        @KafkaListener(topics = "${q}", groupId = "${q}", containerFactory = "own")
        void work(String text) {
            handled.add(text);
        }
    }

    @Test
    void whatAnInterceptorOrAFilterDropsFreesItsKey() {
        String queue = Rig.queue("intercepted");
        try (var app = Rig.start(Intercepted.class, queue)) {
            for (String text : List.of("first", "skipped", "filtered", "last")) {
                app.getBean(TarryTemplate.class).send(TarryMessage.of(text).key("k").target(queue));
            }
            Rig.await().untilAsserted(
                () -> assertThat(app.getBean(Intercepted.class).handled).containsExactly("first!", "last!"));
        }
    }
}
