package tarry.junit;

import java.time.Clock;
import java.util.List;
import java.util.Map;
import org.jspecify.annotations.Nullable;
import org.junit.jupiter.api.extension.ExtensionContext;
import org.springframework.beans.factory.support.DefaultListableBeanFactory;
import org.springframework.beans.factory.support.RootBeanDefinition;
import org.springframework.context.ConfigurableApplicationContext;
import org.springframework.core.env.MapPropertySource;
import org.springframework.test.context.ContextConfigurationAttributes;
import org.springframework.test.context.ContextCustomizer;
import org.springframework.test.context.ContextCustomizerFactory;
import org.springframework.test.context.MergedContextConfiguration;
import org.springframework.test.context.TestContextAnnotationUtils;
import org.springframework.test.context.junit.jupiter.SpringExtension;

/** Starts Tarry before the application context of a {@link TarryTest}, and stops it after. Only Spring loads this. */
final class SpringSupport implements ContextCustomizerFactory {
    static TarryDev tarryOf(ExtensionContext context) {
        return SpringExtension.getApplicationContext(context).getBean(TarryDev.class);
    }

    @Override
    public @Nullable ContextCustomizer createContextCustomizer(
            Class<?> testClass, List<ContextConfigurationAttributes> attributes) {
        TarryTest test = TestContextAnnotationUtils.findMergedAnnotation(testClass, TarryTest.class);
        return test == null ? null : new Customizer(test.config());
    }

    /** A record, since equal customizers let test classes share a context. */
    private record Customizer(String config) implements ContextCustomizer {
        @Override
        public void customizeContext(ConfigurableApplicationContext context, MergedContextConfiguration merged) {
            TarryDev tarry = TarryDev.start(config);
            DefaultListableBeanFactory beans = (DefaultListableBeanFactory) context.getBeanFactory();
            beans.registerSingleton("tarryDev", tarry);
            beans.registerDisposableBean("tarryDev", tarry::close); // the first, so it is destroyed last

            // The starter checks expiry by this bean. It must not be taken for a Clock of the application's.
            RootBeanDefinition clock = new RootBeanDefinition(Clock.class, tarry::clock);
            clock.setAutowireCandidate(false);
            beans.registerBeanDefinition("tarryClock", clock);

            context.getEnvironment().getPropertySources().addFirst(new MapPropertySource("tarryDev", Map.of(
                "spring.kafka.bootstrap-servers", tarry.broker(),
                "spring.kafka.consumer.bootstrap-servers", tarry.broker(),
                "spring.kafka.producer.bootstrap-servers", tarry.broker())));
        }
    }
}
