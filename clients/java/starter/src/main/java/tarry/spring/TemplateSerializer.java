package tarry.spring;

import static java.nio.charset.StandardCharsets.UTF_8;

import java.util.Map;
import java.util.Objects;
import java.util.function.Supplier;
import org.apache.kafka.clients.producer.ProducerConfig;
import org.apache.kafka.common.errors.SerializationException;
import org.apache.kafka.common.header.Header;
import org.apache.kafka.common.header.Headers;
import org.apache.kafka.common.serialization.Serializer;
import org.jspecify.annotations.Nullable;
import org.springframework.kafka.core.DefaultKafkaProducerFactory;
import org.springframework.kafka.core.ProducerFactory;

/**
 * Stands before one of the application's serializers, because a transaction has one producer, which must write
 * Tarry's operations as well as the application's objects. Records that are not Tarry's pass unchanged.
 */
final class TemplateSerializer implements Serializer<Object> {
    /** Has the message serialized for its target, as a schema registry needs, and not for the inbox. */
    record Target(String name) implements Header {
        @Override
        public String key() {
            return TarryHeaders.TARGET;
        }

        @Override
        public byte[] value() {
            return name.getBytes(UTF_8);
        }
    }

    private record Source(@Nullable Supplier<Serializer<Object>> given, boolean isKey, ProducerFactory<?, ?> factory,
            boolean configuredByFactory) implements Supplier<Serializer<Object>> {
        @Override
        public Serializer<Object> get() {
            TemplateSerializer serializer = new TemplateSerializer(given == null ? null : given.get());
            if (!configuredByFactory && serializer.delegate == null) {
                serializer.configure(factory.getConfigurationProperties(), isKey);
            }
            return serializer;
        }
    }

    private @Nullable Serializer<Object> delegate;

    private TemplateSerializer(@Nullable Serializer<Object> delegate) {
        this.delegate = delegate;
    }

    @SuppressWarnings("unchecked")
    static void install(ProducerFactory<?, ?> any) {
        if (!(any instanceof DefaultKafkaProducerFactory)) {
            throw new IllegalArgumentException("Tarry needs a DefaultKafkaProducerFactory, not a " + any.getClass());
        }
        DefaultKafkaProducerFactory<Object, Object> factory = (DefaultKafkaProducerFactory<Object, Object>) any;
        if (factory.getValueSerializerSupplier() instanceof Source) {
            return;
        }
        boolean configures = factory.isConfigureSerializers();
        factory.setKeySerializerSupplier(new Source(factory.getKeySerializerSupplier(), true, factory, configures));
        factory.setValueSerializerSupplier(
            new Source(factory.getValueSerializerSupplier(), false, factory, configures));
        factory.reset(); // for the producers that it has made already
    }

    @Override
    @SuppressWarnings("unchecked")
    public void configure(Map<String, ?> configs, boolean isKey) {
        if (delegate == null) {
            delegate = SpringInternals.instantiate(Serializer.class, configs,
                isKey ? ProducerConfig.KEY_SERIALIZER_CLASS_CONFIG : ProducerConfig.VALUE_SERIALIZER_CLASS_CONFIG);
        }
        delegate.configure(configs, isKey);
    }

    @Override
    public byte[] serialize(String topic, Object data) {
        return Objects.requireNonNull(delegate).serialize(topic, data);
    }

    @Override
    public byte @Nullable [] serialize(String topic, Headers headers, Object data) {
        if (data instanceof Verbatim verbatim) {
            return verbatim.bytes();
        }
        String destination = headers.lastHeader(TarryHeaders.TARGET) instanceof Target target ? target.name() : topic;
        Serializer<Object> serializer = Objects.requireNonNull(delegate);
        try {
            return serializer.serialize(destination, headers, data);
        } catch (ClassCastException e) { // the producer would name this class, and not the application's
            throw new SerializationException(serializer.getClass().getName() + " cannot serialize a "
                + (data == null ? null : data.getClass().getName()), e);
        }
    }

    @Override
    public void close() {
        if (delegate != null) {
            delegate.close();
        }
    }
}
