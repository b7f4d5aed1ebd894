package tarry.spring;

import java.lang.reflect.Method;
import java.util.Map;
import java.util.Objects;
import java.util.function.Predicate;
import org.apache.kafka.clients.producer.ProducerInterceptor;
import org.apache.kafka.common.config.ConfigDef;
import org.apache.kafka.common.utils.Utils;
import org.jspecify.annotations.Nullable;
import org.springframework.beans.DirectFieldAccessor;
import org.springframework.kafka.core.KafkaTemplate;
import org.springframework.kafka.listener.AbstractMessageListenerContainer;
import org.springframework.kafka.listener.ContainerProperties;
import org.springframework.kafka.listener.ExceptionClassifier;
import org.springframework.kafka.listener.RecordInterceptor;
import org.springframework.util.Assert;
import org.springframework.util.ReflectionUtils;

/** All of the starter's reflection: the application's settings that spring-kafka 3 and 4 share no getter for. */
final class SpringInternals {
    private SpringInternals() {
    }

    @SuppressWarnings("unchecked")
    static @Nullable RecordInterceptor<Object, Object> interceptor(AbstractMessageListenerContainer<?, ?> container) {
        return (RecordInterceptor<Object, Object>)
            new DirectFieldAccessor(container).getPropertyValue("recordInterceptor");
    }

    static boolean configuresDeserializers(Object consumerFactory) {
        return !Boolean.FALSE.equals(fieldIfAny(consumerFactory, "configureDeserializers"));
    }

    /** The container cannot tell, since it has a default. */
    static boolean hasAfterRollbackProcessor(Object containerFactory) {
        return fieldIfAny(containerFactory, "afterRollbackProcessor") != null;
    }

    /** The manager that was set in the deprecated way, which need not be Kafka's. */
    static @Nullable Object anyTransactionManager(ContainerProperties properties) {
        return fieldIfAny(properties, "transactionManager");
    }

    static boolean hasCommitted(@Nullable Object transaction) {
        return transaction != null && Boolean.TRUE.equals(fieldIfAny(transaction, "committed"));
    }

    @SuppressWarnings("unchecked")
    static @Nullable ProducerInterceptor<Object, Object> interceptor(KafkaTemplate<?, ?> template) {
        return (ProducerInterceptor<Object, Object>) fieldIfAny(template, "producerInterceptor");
    }

    /** Tells the exceptions that an error handler would retry from those that it takes for fatal. */
    static Predicate<Throwable> retries(ExceptionClassifier handler) {
        Method since4 = ReflectionUtils.findMethod(ExceptionClassifier.class, "getExceptionMatcher");
        Method getter = since4 != null ? since4 : method(ExceptionClassifier.class, "getClassifier");
        ReflectionUtils.makeAccessible(getter);
        Method test = method(getter.getReturnType(), since4 != null ? "match" : "classify", Throwable.class);
        return failure -> Boolean.TRUE.equals(
            ReflectionUtils.invokeMethod(test, ReflectionUtils.invokeMethod(getter, handler), failure));
    }

    /** Makes the class that a setting names, as Kafka would have. */
    static <T> T instantiate(Class<T> type, Map<String, ?> configs, String setting) {
        Object named = configs.get(setting);
        Assert.state(named != null, () -> "Kafka's " + setting + " is not set");
        return type.cast(Utils.newInstance((Class<?>) ConfigDef.parseType(setting, named, ConfigDef.Type.CLASS)));
    }

    static Object field(Object owner, String name) {
        return Objects.requireNonNull(new DirectFieldAccessor(owner).getPropertyValue(name));
    }

    /** From spring-kafka 4.1, whose share containers can release a record that has no answer. */
    static boolean isShareContainer(Object container) {
        return "ShareKafkaMessageListenerContainer".equals(container.getClass().getSimpleName())
            && fieldIfAny(container, "recordRecoverer") != null;
    }

    private static Method method(Class<?> type, String name, Class<?>... parameters) {
        return Objects.requireNonNull(ReflectionUtils.findMethod(type, name, parameters),
            () -> "Tarry does not know this version of spring-kafka: " + type + " has no " + name);
    }

    private static @Nullable Object fieldIfAny(Object owner, String name) {
        DirectFieldAccessor fields = new DirectFieldAccessor(owner);
        return fields.isReadableProperty(name) ? fields.getPropertyValue(name) : null;
    }
}
