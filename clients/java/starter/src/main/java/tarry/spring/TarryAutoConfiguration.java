package tarry.spring;

import org.springframework.beans.factory.config.BeanDefinition;
import org.springframework.beans.factory.config.BeanFactoryPostProcessor;
import org.springframework.boot.autoconfigure.AutoConfiguration;
import org.springframework.boot.autoconfigure.condition.ConditionalOnMissingBean;
import org.springframework.boot.autoconfigure.condition.ConditionalOnSingleCandidate;
import org.springframework.boot.context.properties.EnableConfigurationProperties;
import org.springframework.context.annotation.Bean;
import org.springframework.context.annotation.Lazy;
import org.springframework.kafka.config.KafkaListenerConfigUtils;
import org.springframework.kafka.config.KafkaListenerEndpointRegistry;
import org.springframework.kafka.core.KafkaTemplate;
import org.springframework.util.Assert;

/** Provides a {@link TarryTemplate}, and has the listeners of queues answer their records. */
@AutoConfiguration(afterName = {
    "org.springframework.boot.kafka.autoconfigure.KafkaAutoConfiguration", // Boot 4
    "org.springframework.boot.autoconfigure.kafka.KafkaAutoConfiguration"}) // Boot 3
@EnableConfigurationProperties(TarryProperties.class)
public final class TarryAutoConfiguration {
    TarryAutoConfiguration() {
    }

    @Bean
    @Lazy(false) // it resets the producer factory, which must not happen under load
    @ConditionalOnMissingBean
    @ConditionalOnSingleCandidate(KafkaTemplate.class)
    TarryTemplate tarryTemplate(KafkaTemplate<?, ?> kafka, TarryProperties properties) {
        return new TarryTemplate(kafka, properties.name());
    }

    /** Every {@code @KafkaListener} passes through the registry, whichever container factory it names. */
    @Bean
    static BeanFactoryPostProcessor tarryListenerRegistry() {
        return beans -> {
            String name = KafkaListenerConfigUtils.KAFKA_LISTENER_ENDPOINT_REGISTRY_BEAN_NAME;
            if (beans.containsBeanDefinition(name)) {
                BeanDefinition registry = beans.getBeanDefinition(name);
                Assert.state(KafkaListenerEndpointRegistry.class.getName().equals(registry.getBeanClassName()),
                    "Tarry cannot answer for listeners, since the application has replaced the bean " + name);
                registry.setBeanClassName(QueueListenerRegistry.class.getName());
            }
        };
    }
}
