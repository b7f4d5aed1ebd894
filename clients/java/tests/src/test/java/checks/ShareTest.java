package checks;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import java.util.List;
import java.util.Map;
import java.util.concurrent.CopyOnWriteArrayList;
import org.apache.kafka.clients.consumer.ConsumerRecord;
import org.apache.kafka.common.serialization.StringDeserializer;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.condition.DisabledIfEnvironmentVariable;
import org.junit.jupiter.api.condition.EnabledIfEnvironmentVariable;
import org.springframework.beans.factory.annotation.Value;
import org.springframework.context.annotation.Bean;
import org.springframework.kafka.annotation.KafkaListener;
import org.springframework.kafka.config.ShareKafkaListenerContainerFactory;
import org.springframework.kafka.core.DefaultShareConsumerFactory;
import org.springframework.kafka.listener.ContainerProperties.ShareAckMode;
import tarry.spring.RejectException;
import tarry.spring.TarryHeaders;
import tarry.spring.TarryMessage;
import tarry.spring.TarryTemplate;

/** Listeners in share groups, which only Boot 4 has. */
@DisabledIfEnvironmentVariable(named = "SHARE_GROUPS", matches = "false")
class ShareTest {
    static class Worker {
        final List<String> handled = new CopyOnWriteArrayList<>();

        @Bean
        ShareKafkaListenerContainerFactory<String, String> share(@Value("${mode:EXPLICIT}") ShareAckMode mode) {
            var factory = new ShareKafkaListenerContainerFactory<>(new DefaultShareConsumerFactory<String, String>(
                Map.of("bootstrap.servers", Rig.BROKERS), StringDeserializer::new, StringDeserializer::new));
            factory.getContainerProperties().setShareAckMode(mode);
            return factory;
        }

        @KafkaListener(topics = "${q}", groupId = "${q}", containerFactory = "share")
        void work(ConsumerRecord<String, String> record) {
            String text = record.value() + " " + TarryHeaders.attempt(record);
            handled.add(text);
            switch (text) {
                case "flaky 1" -> throw new IllegalStateException("as asked");
                case "bad 1" -> throw new RejectException("for good");
                default -> { }
            }
        }
    }

    @Test
    void aShareGroupGivesTheSameAnswers() {
        String queue = Rig.queue("share");
        try (var app = Rig.start(Worker.class, queue)) {
            for (String text : List.of("fine", "flaky", "bad", "last")) {
                app.getBean(TarryTemplate.class).send(TarryMessage.of(text).key("k").target(queue));
            }
            Rig.await().untilAsserted(() -> assertThat(app.getBean(Worker.class).handled)
                .containsExactly("fine 1", "flaky 1", "flaky 2", "bad 1", "last 1"));
            assertThat(Rig.read(queue + ".dlq", 1)).extracting(ConsumerRecord::value).containsExactly("bad");
        }
        assertThatThrownBy(() -> Rig.start(Worker.class, queue, "mode=IMPLICIT").close())
            .hasMessageContaining("ShareAckMode is not EXPLICIT");
    }

    @Test
    @EnabledIfEnvironmentVariable(named = "BROKERS", matches = ".+", disabledReason = "tarry dev takes any topic")
    void aRecordWithoutItsAnswerIsReleased() {
        String queue = Rig.queue("share-stuck");
        Rig.produce(queue, "bad");
        try (var app = Rig.start(Worker.class, queue, "tarry.name=no topic has this name")) {
            Rig.await().until(() -> !app.getBean(Worker.class).handled.isEmpty());
        }
        try (var app = Rig.start(Worker.class, queue)) {
            assertThat(Rig.read(queue + ".dlq", 1)).extracting(ConsumerRecord::value).containsExactly("bad");
        }
    }
}
