package checks;

import static java.nio.charset.StandardCharsets.UTF_8;

import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.time.Duration;
import java.time.OffsetDateTime;
import java.time.ZoneId;
import java.time.temporal.ChronoUnit;
import java.util.Arrays;
import java.util.Base64;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import net.minidev.json.JSONObject;
import net.minidev.json.JSONValue;
import org.apache.kafka.clients.consumer.ConsumerRecord;
import org.springframework.kafka.annotation.KafkaListener;
import org.springframework.kafka.core.KafkaTemplate;
import tarry.spring.RejectException;
import tarry.spring.RetryAfterException;
import tarry.spring.TarryHeaders;
import tarry.spring.TarryMessage;
import tarry.spring.TarryTemplate;

/** Plays clients/cases.yaml for the runner in e2e, as clients/README.md describes. */
final class Driver {
    private static final String BYTES = "org.apache.kafka.common.serialization.ByteArray";

    @KafkaListener(topics = "${q}-plain", groupId = "${q}-plain")
    void plain(ConsumerRecord<byte[], byte[]> record) {
        handle("plain", record);
    }

    @KafkaListener(topics = "${q}-gated", groupId = "${q}-gated")
    void gated(ConsumerRecord<byte[], byte[]> record) {
        handle("gated", record);
    }

    @KafkaListener(topics = "${q}-events", groupId = "${q}-shared")
    void shared(ConsumerRecord<byte[], byte[]> record) {
        handle("shared", record);
    }

    @KafkaListener(topics = "${q}-lanes", groupId = "${q}-lanes")
    void lanes(ConsumerRecord<byte[], byte[]> record) {
        handle("lanes", record);
    }

    @KafkaListener(topics = "${q}-json", groupId = "${q}-json",
        properties = {"value.deserializer=${json}", "spring.json.value.default.type=java.util.HashMap"})
    void json(ConsumerRecord<byte[], Map<?, ?>> record) {
        handle("json", record);
    }

    private static void handle(String queue, ConsumerRecord<byte[], ?> record) {
        int attempt = TarryHeaders.attempt(record);
        byte[] value = record.value() instanceof byte[] bytes ? bytes : null;
        print(new JSONObject().appendField("handled", Rig.header(record, "case")).appendField("queue", queue)
            .appendField("attempt", attempt).appendField("key", encode(record.key()))
            .appendField("value", encode(value)));
        String script = Rig.header(record, "do");
        if (script == null) {
            return;
        }
        List<?> actions = (List<?>) JSONValue.parse(script);
        Map<?, ?> action = (Map<?, ?>) actions.get(Math.min(attempt, actions.size()) - 1);
        if (Boolean.TRUE.equals(action.get("mutate"))) {
            spoil(record.key());
            spoil(value);
            for (var header : record.headers().toArray()) {
                spoil(header.value());
                record.headers().remove(header.key());
            }
            record.headers().add("added", new byte[1]);
        }
        if (action.get("fail") instanceof String text) {
            if (Boolean.TRUE.equals(action.get("fatal"))) {
                throw new RejectException(text);
            } else if (action.get("retry_after_us") != null) {
                throw new RetryAfterException(micros(action.get("retry_after_us")), text);
            }
            throw new IllegalStateException(text);
        }
    }

    public static void main(String[] arguments) throws IOException {
        String queues = "tarry.queues." + Rig.NAME;
        try (var app = Rig.start(Driver.class, Rig.NAME, "json=" + Rig.JSON + "Deserializer",
                "spring.kafka.consumer.key-deserializer=" + BYTES + "Deserializer",
                "spring.kafka.consumer.value-deserializer=" + BYTES + "Deserializer",
                "spring.kafka.producer.key-serializer=" + BYTES + "Serializer",
                "spring.kafka.producer.value-serializer=" + BYTES + "Serializer",
                queues + "-shared.topic=" + Rig.NAME + "-events",
                queues + "-lanes.lanes.high=5", queues + "-lanes.lanes.low=0")) {
            KafkaTemplate<?, ?> plain = app.getBean(KafkaTemplate.class);
            var kafka = new KafkaTemplate<>(plain.getProducerFactory(), Map.of("transactional.id", Rig.NAME + "-java"));
            TarryTemplate transactional = new TarryTemplate(kafka, Rig.NAME);
            BufferedReader in = new BufferedReader(new InputStreamReader(System.in, UTF_8));
            for (String line = in.readLine(); line != null; line = in.readLine()) {
                JSONObject command = (JSONObject) JSONValue.parse(line);
                command.values().removeIf(value -> value == null);
                JSONObject answer = new JSONObject().appendField("n", command.get("n"));
                try {
                    TarryMessage message = message(command);
                    if (command.get("transaction") == null) {
                        app.getBean(TarryTemplate.class).send(message);
                    } else {
                        kafka.executeInTransaction(same -> {
                            transactional.send(message);
                            if ("abort".equals(command.get("transaction"))) {
                                throw new Abort();
                            }
                            return true;
                        });
                    }
                } catch (RuntimeException e) {
                    answer.put("error", e instanceof Abort ? null : e.toString());
                }
                print(answer);
            }
            kafka.destroy();
        }
    }

    private static final class Abort extends RuntimeException {
        private static final long serialVersionUID = 1;
    }

    private static TarryMessage message(JSONObject command) {
        String id = command.getAsString("id");
        TarryMessage message = switch (command.getAsString("verb")) {
            case "cancel" -> TarryMessage.cancel(id);
            case "reschedule" -> TarryMessage.reschedule(id);
            case "fire" -> TarryMessage.fire(id);
            default -> TarryMessage.of(decode(command.get("value"))).key(decode(command.get("key")));
        };
        for (Object any : (List<?>) command.getOrDefault("headers", List.of())) {
            JSONObject header = (JSONObject) any;
            message = message.header(header.getAsString("name"), decode(header.get("value")));
        }
        for (Map.Entry<String, Object> field : command.entrySet()) {
            String text = field.getValue().toString();
            message = switch (field.getKey()) {
                case "source" -> message.source(text);
                case "delay_us" -> message.delay(micros(text));
                case "ttl_us" -> message.ttl(micros(text));
                case "remember_us" -> message.remember(micros(text));
                case "at" -> message.at(OffsetDateTime.parse(text).toInstant());
                case "id" -> message.id(text);
                case "dedupe_id" -> message.dedupeId(text);
                case "target" -> message.target(text);
                case "exchange" -> message.exchange(text, command.getAsString("routing_key"));
                case "cron" -> message.cron(text);
                case "tz" -> message.zone(ZoneId.of(text));
                case "window" -> message.window(text);
                case "catch_up" -> message.catchUp(TarryMessage.CatchUp.valueOf(text.toUpperCase(Locale.ROOT)));
                case "reply_to" -> message.replyTo(text);
                case "priority" -> message.priority(Integer.parseInt(text));
                default -> message;
            };
        }
        return message;
    }

    private static Duration micros(Object number) {
        return Duration.of(Long.parseLong(number.toString()), ChronoUnit.MICROS);
    }

    private static byte[] decode(Object text) {
        return text == null ? null : Base64.getDecoder().decode(text.toString());
    }

    private static String encode(byte[] bytes) {
        return bytes == null ? null : Base64.getEncoder().encodeToString(bytes);
    }

    private static void spoil(byte[] bytes) {
        if (bytes != null) {
            Arrays.fill(bytes, (byte) '#');
        }
    }

    private static synchronized void print(JSONObject line) {
        System.out.writeBytes((line.toJSONString() + "\n").getBytes(UTF_8));
        System.out.flush();
    }
}
