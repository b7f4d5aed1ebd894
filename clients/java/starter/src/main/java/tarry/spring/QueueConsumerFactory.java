package tarry.spring;

import java.util.Map;
import java.util.Properties;
import org.apache.kafka.clients.consumer.Consumer;
import org.jspecify.annotations.Nullable;
import org.springframework.kafka.core.ConsumerFactory;
import org.springframework.kafka.core.DefaultKafkaConsumerFactory;

/** Makes the application's consumers, except that their keys and values are {@link Serialized}. */
record QueueConsumerFactory(ConsumerFactory<Object, Object> application, String group)
        implements ConsumerFactory<Object, Object> {
    @Override
    public Consumer<Object, Object> createConsumer(@Nullable String groupId, @Nullable String clientIdPrefix,
            @Nullable String clientIdSuffix, @Nullable Properties properties) {
        if (!group.equals(groupId)) { // another thread has made a container while this factory stood in
            return application.createConsumer(groupId, clientIdPrefix, clientIdSuffix, properties);
        }
        boolean configures = SpringInternals.configuresDeserializers(application);
        var factory = new DefaultKafkaConsumerFactory<>(getConfigurationProperties(),
            new Serialized.Deferring(application.getKeyDeserializer(), configures),
            new Serialized.Deferring(application.getValueDeserializer(), configures));
        factory.setBeanName("tarry");
        application.getListeners().forEach(factory::addListener);
        application.getPostProcessors().forEach(factory::addPostProcessor);
        return factory.createConsumer(groupId, clientIdPrefix, clientIdSuffix, properties);
    }

    @Override
    public boolean isAutoCommit() {
        return application.isAutoCommit();
    }

    @Override
    public Map<String, Object> getConfigurationProperties() {
        return application.getConfigurationProperties();
    }
}
