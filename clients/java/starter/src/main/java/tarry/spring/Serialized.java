package tarry.spring;

import java.nio.ByteBuffer;
import java.util.Map;
import java.util.Objects;
import org.apache.kafka.clients.consumer.ConsumerConfig;
import org.apache.kafka.clients.consumer.ConsumerRecord;
import org.apache.kafka.common.header.Header;
import org.apache.kafka.common.header.Headers;
import org.apache.kafka.common.header.internals.RecordHeaders;
import org.apache.kafka.common.serialization.Deserializer;
import org.jspecify.annotations.Nullable;
import org.springframework.core.log.LogAccessor;
import org.springframework.kafka.support.serializer.DeserializationException;
import org.springframework.kafka.support.serializer.SerializationUtils;

/**
 * A key or a value as it came, with the application's deserializer for it. A queue's consumer puts off deserializing
 * until the listener's turn. So the original bytes are there for an answer, and a record that cannot be read fails
 * alone, and not the poll.
 */
record Serialized(byte[] bytes, Deserializer<?> deserializer) {
    private static final LogAccessor LOG = new LogAccessor(Serialized.class);
    /** ErrorHandlingDeserializer leaves what it has caught in these headers. Their constants differ by version. */
    private static final String KEY_FAILURE = "springDeserializerExceptionKey";
    private static final String VALUE_FAILURE = "springDeserializerExceptionValue";

    /** Gives a copy for the application, which shares no bytes with the original. */
    static ConsumerRecord<Object, Object> deserialize(ConsumerRecord<?, ?> original) {
        Headers headers = new RecordHeaders();
        for (Header header : original.headers()) {
            headers.add(header.key(), header.value() == null ? null : header.value().clone());
        }
        Object key = original.key() instanceof Serialized part ? part.read(original.topic(), headers, true) : null;
        Object value = original.value() instanceof Serialized part ? part.read(original.topic(), headers, false) : null;
        var copy = new ConsumerRecord<>(original.topic(), original.partition(), original.offset(), original.timestamp(),
            original.timestampType(), original.serializedKeySize(), original.serializedValueSize(), key, value, headers,
            original.leaderEpoch());
        throwIfCaught(copy, key, KEY_FAILURE);
        throwIfCaught(copy, value, VALUE_FAILURE);
        return copy;
    }

    private @Nullable Object read(String topic, Headers headers, boolean isKey) {
        try {
            return deserializer.deserialize(topic, headers, ByteBuffer.wrap(bytes.clone()));
        } catch (Exception e) { // Kotlin and Lombok throw checked ones too
            throw new DeserializationException("Cannot deserialize the " + (isKey ? "key" : "value"), bytes, isKey, e);
        }
    }

    private static void throwIfCaught(ConsumerRecord<?, ?> record, @Nullable Object part, String header) {
        Object result = part == null ? SerializationUtils.getExceptionFromHeader(record, header, LOG) : part;
        if (result instanceof DeserializationException failure) {
            throw failure;
        }
    }

    /** What the consumer has in place of the application's deserializer, which it configures and closes. */
    static final class Deferring implements Deserializer<Object> {
        private final boolean configures;
        private @Nullable Deserializer<?> delegate;

        Deferring(@Nullable Deserializer<?> given, boolean configuresGiven) {
            delegate = given;
            configures = configuresGiven || given == null;
        }

        @Override
        public void configure(Map<String, ?> configs, boolean isKey) {
            if (delegate == null) {
                delegate = SpringInternals.instantiate(Deserializer.class, configs, isKey
                    ? ConsumerConfig.KEY_DESERIALIZER_CLASS_CONFIG : ConsumerConfig.VALUE_DESERIALIZER_CLASS_CONFIG);
            }
            if (configures) {
                delegate.configure(configs, isKey);
            }
        }

        @Override
        public Object deserialize(String topic, byte[] data) {
            return new Serialized(data, Objects.requireNonNull(delegate));
        }

        @Override
        public void close() {
            if (delegate != null) {
                delegate.close();
            }
        }
    }
}
