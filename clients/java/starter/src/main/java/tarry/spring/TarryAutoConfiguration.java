package tarry.spring;

import java.util.Map;
import org.apache.kafka.clients.consumer.ConsumerConfig;
import org.springframework.beans.factory.config.BeanDefinition;
import org.springframework.beans.factory.config.BeanFactoryPostProcessor;
import org.springframework.boot.autoconfigure.AutoConfiguration;
import org.springframework.boot.autoconfigure.condition.ConditionalOnMissingBean;
import org.springframework.boot.autoconfigure.condition.ConditionalOnSingleCandidate;
import org.springframework.boot.context.properties.EnableConfigurationProperties;
import org.springframework.boot.context.properties.bind.Bindable;
import org.springframework.boot.context.properties.bind.Binder;
import org.springframework.context.annotation.Bean;
import org.springframework.context.annotation.Lazy;
import org.springframework.core.env.ConfigurableEnvironment;
import org.springframework.core.env.MapPropertySource;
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

    /** A listener of any topic may read what Tarry releases. All of the application's properties come before this. */
    @Bean
    static BeanFactoryPostProcessor tarryReadCommitted(ConfigurableEnvironment environment) {
        return beans -> {
            String level = Binder.get(environment)
                .bind("spring.kafka.properties", Bindable.mapOf(String.class, String.class)).orElseGet(Map::of)
                .getOrDefault(ConsumerConfig.ISOLATION_LEVEL_CONFIG, "read_committed");
            environment.getPropertySources().addLast(
                new MapPropertySource("tarryDefaults", Map.of("spring.kafka.consumer.isolation-level", level)));
        };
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
