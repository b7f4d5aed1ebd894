package tarry.spring;

import java.lang.reflect.Method;
import java.util.Arrays;
import java.util.List;
import java.util.Map;
import java.util.concurrent.CompletionStage;
import java.util.concurrent.Future;
import org.apache.kafka.clients.consumer.ConsumerConfig;
import org.apache.kafka.clients.consumer.ConsumerInterceptor;
import org.apache.kafka.common.config.ConfigDef;
import org.apache.kafka.common.config.ConfigDef.Type;
import org.springframework.core.ReactiveAdapterRegistry;
import org.springframework.core.ResolvableType;
import org.springframework.core.annotation.AnnotatedElementUtils;
import org.springframework.kafka.config.KafkaListenerEndpoint;
import org.springframework.kafka.config.MethodKafkaListenerEndpoint;
import org.springframework.kafka.config.MultiMethodKafkaListenerEndpoint;
import org.springframework.kafka.listener.AbstractMessageListenerContainer;
import org.springframework.kafka.listener.ContainerProperties;
import org.springframework.kafka.listener.ContainerProperties.AckMode;
import org.springframework.kafka.listener.MessageListener;
import org.springframework.kafka.listener.MessageListenerContainer;
import org.springframework.kafka.listener.adapter.KafkaBackoffAwareMessageListenerAdapter;
import org.springframework.kafka.support.Acknowledgment;
import org.springframework.scheduling.annotation.Async;

/** Stops the application from starting if a queue's listener could commit a record without its true answer. */
record Refusals(KafkaListenerEndpoint endpoint, Queue queue) {
    private static final String CHANGED_GROUP =
        "a customizer changes its group. Give the group in the annotation or in spring.kafka.consumer.group-id";

    static String nameOf(KafkaListenerEndpoint endpoint) {
        if (endpoint instanceof MethodKafkaListenerEndpoint<?, ?> annotated && methods(endpoint).size() == 1) {
            Method method = methods(annotated).get(0);
            return method.getDeclaringClass().getSimpleName() + "." + method.getName();
        }
        return String.valueOf(endpoint.getId());
    }

    void checkTopics(List<String> topics) {
        refuseIf(topics.isEmpty(), "it has a topicPattern or topicPartitions. Name its topics");
        List<String> others = topics.stream().filter(topic -> !queue.has(topic)).toList();
        refuseIf(!others.isEmpty(), "it also reads " + others + ". Give those a @KafkaListener of their own");
    }

    void checkMethods() {
        for (Method method : methods(endpoint)) {
            refuseIf(isAsynchronous(method),
                method.getName() + " is asynchronous, so it returns before its work is done. Wait for the result");
            refuseIf(Arrays.asList(method.getParameterTypes()).contains(Acknowledgment.class),
                method.getName() + " takes an Acknowledgment, whereas returning acks a queue's record. "
                    + "Remove it, and throw RetryAfterException in place of nack()");
        }
    }

    /** Kafka would log that such an interceptor cannot cast a {@link Serialized}, and go on without it. */
    void checkInterceptors(Map<String, Object> settings) {
        String setting = ConsumerConfig.INTERCEPTOR_CLASSES_CONFIG;
        for (Object named : (List<?>) ConfigDef.parseType(setting, settings.getOrDefault(setting, ""), Type.LIST)) {
            Class<?> type = (Class<?>) ConfigDef.parseType(setting, named, Type.CLASS);
            Class<?>[] parts = ResolvableType.forClass(ConsumerInterceptor.class, type).resolveGenerics(Object.class);
            refuseIf(Arrays.stream(parts).anyMatch(part -> part != Object.class),
                type.getName() + " expects deserialized records, but " + setting + " run before deserialization. "
                    + "Make it a RecordInterceptor");
        }
    }

    void checkContainer(AbstractMessageListenerContainer<?, ?> container, boolean hasAfterRollbackProcessor) {
        ContainerProperties properties = container.getContainerProperties();
        refuseIf(!queue.group().equals(container.getGroupId()), CHANGED_GROUP);
        refuseIf(!(properties.getMessageListener() instanceof MessageListener),
            "it is a batch listener, and each record needs its own answer. Take one record, with batch = \"false\"");
        AckMode mode = properties.getAckMode();
        refuseIf(mode == AckMode.MANUAL || mode == AckMode.MANUAL_IMMEDIATE || properties.isAsyncAcks(),
            "it has a manual ack mode or async acks, whereas returning acks a queue's record. "
                + "Give it a container factory with the ack mode BATCH or RECORD");
        refuseIf(SpringInternals.anyTransactionManager(properties) != null
                && properties.getKafkaAwareTransactionManager() == null,
            "its container was given a transactionManager. "
                + "Use setKafkaAwareTransactionManager for Kafka's, and @Transactional on the method for others");
        // An application that has just added the starter may rely on that handler, for a topic that is no queue.
        refuseIf((container.getCommonErrorHandler() != null || hasAfterRollbackProcessor) && !queue.declared(),
            "it has an error handler or an after-rollback processor, which Tarry's retries would replace. "
                + "To agree to that, set " + queue.property("enabled") + "=true");
    }

    /** For a container that was made without Tarry, and has turned out to be in the queue's group. */
    IllegalStateException ofOtherContainer(MessageListenerContainer container, boolean fromStandardFactory) {
        if (container.getContainerProperties().getMessageListener()
                instanceof KafkaBackoffAwareMessageListenerAdapter) {
            return refusal("it has @RetryableTopic or a RetryTopicConfiguration. Remove that: the queue retries");
        }
        return refusal(fromStandardFactory ? CHANGED_GROUP
            : "its container is a " + container.getClass().getSimpleName() + " that Tarry cannot answer for. "
                + "Use a ConcurrentKafkaListenerContainerFactory, or from spring-kafka 4.1 the one for share groups");
    }

    private static List<Method> methods(KafkaListenerEndpoint endpoint) {
        if (endpoint instanceof MultiMethodKafkaListenerEndpoint<?, ?> multi) {
            return multi.getMethods();
        }
        return endpoint instanceof MethodKafkaListenerEndpoint<?, ?> one ? List.of(one.getMethod()) : List.of();
    }

    private static boolean isAsynchronous(Method method) {
        Class<?> result = method.getReturnType();
        Class<?>[] parameters = method.getParameterTypes();
        return Future.class.isAssignableFrom(result) || CompletionStage.class.isAssignableFrom(result)
            || ReactiveAdapterRegistry.getSharedInstance().getAdapter(result) != null
            || parameters.length > 0
                && "kotlin.coroutines.Continuation".equals(parameters[parameters.length - 1].getName())
            || AnnotatedElementUtils.hasAnnotation(method, Async.class)
            || AnnotatedElementUtils.hasAnnotation(method.getDeclaringClass(), Async.class);
    }

    void refuseIf(boolean unsafe, String cause) {
        if (unsafe) {
            throw refusal(cause);
        }
    }

    private IllegalStateException refusal(String cause) {
        return new IllegalStateException("Listener " + nameOf(endpoint) + " cannot consume Tarry's queue "
            + queue.name() + ": " + cause + ". To have Tarry leave the listener alone, as when " + queue.name()
            + " is no queue, set " + queue.property("enabled") + "=false.");
    }
}
