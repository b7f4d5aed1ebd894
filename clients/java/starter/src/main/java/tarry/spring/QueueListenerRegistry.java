package tarry.spring;

import java.time.Clock;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.Properties;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import java.util.regex.Pattern;
import java.util.stream.Stream;
import org.apache.kafka.clients.consumer.ConsumerConfig;
import org.jspecify.annotations.Nullable;
import org.springframework.context.ApplicationContext;
import org.springframework.kafka.config.AbstractKafkaListenerContainerFactory;
import org.springframework.kafka.config.AbstractKafkaListenerEndpoint;
import org.springframework.kafka.config.KafkaListenerContainerFactory;
import org.springframework.kafka.config.KafkaListenerEndpoint;
import org.springframework.kafka.config.KafkaListenerEndpointRegistry;
import org.springframework.kafka.core.ConsumerFactory;
import org.springframework.kafka.core.ProducerFactory;
import org.springframework.kafka.listener.AbstractMessageListenerContainer;
import org.springframework.kafka.listener.ContainerProperties;
import org.springframework.kafka.listener.DefaultErrorHandler;
import org.springframework.kafka.listener.ExceptionClassifier;
import org.springframework.kafka.listener.MessageListenerContainer;
import org.springframework.kafka.support.TopicPartitionOffset;

/** Finds the listeners that consume a queue, and fits their containers to answer. Others work as they would. */
final class QueueListenerRegistry extends KafkaListenerEndpointRegistry {
    /** The name of a bean that tells Tarry's time where that is not the machine's, as in a test. */
    private static final String CLOCK = "tarryClock";

    private final Map<Map<String, Object>, AnswerWriter> writers = new ConcurrentHashMap<>();
    private final Set<String> consumed = ConcurrentHashMap.newKeySet();
    private @Nullable ApplicationContext applicationContext;

    @Override
    public void setApplicationContext(ApplicationContext context) {
        super.setApplicationContext(context);
        applicationContext = context;
    }

    @Override
    @SuppressWarnings("unchecked")
    protected MessageListenerContainer createListenerContainer(
            KafkaListenerEndpoint endpoint, KafkaListenerContainerFactory<?> any) {
        if (!(any instanceof AbstractKafkaListenerContainerFactory)) {
            return createOther(endpoint, any);
        }
        var factory = (AbstractKafkaListenerContainerFactory<?, Object, Object>) any;
        ConsumerFactory<Object, Object> consumers = Objects.requireNonNull(factory.getConsumerFactory());
        Queue queue = Stream.of(endpoint.getGroupId(), factory.getContainerProperties().getGroupId(),
                consumers.getConfigurationProperties().get(ConsumerConfig.GROUP_ID_CONFIG))
            .filter(group -> group != null && !"".equals(group)).findFirst()
            .map(group -> queueOf(endpoint, group.toString())).orElse(null);
        if (queue == null) {
            return createOther(endpoint, any);
        }
        Refusals refusals = new Refusals(endpoint, queue);
        List<String> topics = topicsOf(endpoint);
        refusals.checkTopics(topics);
        ((AbstractKafkaListenerEndpoint<?, ?>) endpoint).setTopics(queue.subscription(topics).toArray(String[]::new));

        // A container takes its consumer factory when it is made, and has no setter for it.
        AbstractMessageListenerContainer<Object, Object> container;
        factory.setConsumerFactory(new QueueConsumerFactory(consumers, queue.group()));
        try {
            container = (AbstractMessageListenerContainer<Object, Object>) super.createListenerContainer(endpoint, any);
        } finally {
            factory.setConsumerFactory(consumers);
        }
        refusals.checkMethods();
        refusals.checkContainer(container, SpringInternals.hasAfterRollbackProcessor(factory));
        Map<String, Object> settings = overrideSettings(container.getContainerProperties(), consumers, queue);
        refusals.checkInterceptors(settings);
        fit(container, queue, settings);
        noteConsumer(endpoint, queue);
        return container;
    }

    private void noteConsumer(KafkaListenerEndpoint endpoint, Queue queue) {
        consumed.add(queue.name());
        logger.info(() -> "Listener " + Refusals.nameOf(endpoint) + " consumes Tarry's queue " + queue.name());
    }

    private MessageListenerContainer createOther(KafkaListenerEndpoint endpoint, KafkaListenerContainerFactory<?> any) {
        MessageListenerContainer container = super.createListenerContainer(endpoint, any);
        String group = container.getGroupId();
        // The listeners of Spring's retry topics have groups that are named as their topics are.
        Queue queue = group == null || endpoint.getMainListenerId() != null ? null : queueOf(endpoint, group);
        if (queue == null) {
            if (group != null && container instanceof AbstractMessageListenerContainer<?, ?> other) {
                OtherGroupWarning.addTo(other, Refusals.nameOf(endpoint), group);
            }
            return container;
        }
        Refusals refusals = new Refusals(endpoint, queue);
        if (!SpringInternals.isShareContainer(container)) {
            throw refusals.ofOtherContainer(container, any instanceof AbstractKafkaListenerContainerFactory);
        }
        refusals.checkTopics(topicsOf(endpoint));
        refusals.checkMethods();
        container = ShareQueueListener.replace(
            container, refusals, queue.subscription(topicsOf(endpoint)), settings -> writer(settings, null), clock());
        noteConsumer(endpoint, queue);
        return container;
    }

    private @Nullable Queue queueOf(KafkaListenerEndpoint endpoint, String group) {
        List<String> topics = topicsOf(endpoint);
        TopicPartitionOffset[] partitions = endpoint.getTopicPartitionsToAssign();
        if (partitions != null) {
            Arrays.stream(partitions).map(TopicPartitionOffset::getTopic).forEach(topics::add);
        }
        Pattern pattern = endpoint.getTopicPattern();
        for (Queue queue : declared()) {
            if (queue.group().equals(group) && (topics.stream().anyMatch(queue::has)
                    || pattern != null && queue.topics().stream().anyMatch(pattern.asMatchPredicate()))) {
                return queue;
            }
        }
        return topics.contains(group) && !properties().queues().containsKey(group) ? Queue.undeclared(group) : null;
    }

    private static List<String> topicsOf(KafkaListenerEndpoint endpoint) {
        return new ArrayList<>(Objects.requireNonNullElse(endpoint.getTopics(), List.of()));
    }

    /** Returns all the settings that the consumer then has. */
    private static Map<String, Object> overrideSettings(
            ContainerProperties container, ConsumerFactory<?, ?> consumers, Queue queue) {
        Properties own = container.getKafkaConsumerProperties();
        Properties overrides = new Properties();
        own.stringPropertyNames().forEach(name -> overrides.put(name, own.getProperty(name)));
        overrides.putAll(own);
        Map<String, Object> settings = new HashMap<>(consumers.getConfigurationProperties());
        overrides.forEach((name, value) -> settings.put(name.toString(), value));

        overrides.put(ConsumerConfig.ISOLATION_LEVEL_CONFIG, "read_committed");
        overrides.put(ConsumerConfig.ENABLE_AUTO_COMMIT_CONFIG, "false");
        if (!queue.shared() || !settings.containsKey(ConsumerConfig.AUTO_OFFSET_RESET_CONFIG)) {
            overrides.put(ConsumerConfig.AUTO_OFFSET_RESET_CONFIG, "earliest");
        }
        container.setKafkaConsumerProperties(overrides);
        return settings;
    }

    private void fit(
            AbstractMessageListenerContainer<Object, Object> container, Queue queue, Map<String, Object> settings) {
        ContainerProperties properties = container.getContainerProperties();
        var manager = properties.getKafkaAwareTransactionManager();
        ProducerFactory<?, ?> transactions = manager == null ? null : manager.getProducerFactory();
        if (transactions != null) {
            TemplateSerializer.install(transactions);
        }
        AnswerWriter writer = writer(settings, transactions);

        ExceptionClassifier classifier = container.getCommonErrorHandler() instanceof ExceptionClassifier own ? own
            : container.getAfterRollbackProcessor() instanceof ExceptionClassifier own ? own
            : new DefaultErrorHandler();
        var errors = new QueueErrorHandler(queue, writer, SpringInternals.retries(classifier), container::isRunning);
        container.setupMessageListener(new QueueListener(container, queue, writer, transactions, clock()));
        container.setRecordInterceptor(new PollInterceptor(SpringInternals.interceptor(container), errors));
        container.setInterceptBeforeTx(true);
        // In a transaction, an error handler would run before the rollback, and so commit what the listener has sent.
        container.setCommonErrorHandler(transactions == null ? errors : null);
        container.setAfterRollbackProcessor(errors);
        // The container would put these headers on the original. QueueListener puts them on its copy.
        container.setListenerInfo(null);
        properties.setDeliveryAttemptHeader(false);
        // The rest of a poll would otherwise run, and fail, while the application closes around it.
        properties.setStopImmediate(true);
        // That commits the consumer's position, which is past any record of the poll that has not had its turn.
        properties.setFixTxOffsets(false);
    }

    private AnswerWriter writer(Map<String, Object> consumerSettings, @Nullable ProducerFactory<?, ?> transactions) {
        ProducerFactory<?, ?> producers =
            transactions != null ? transactions : context().getBeanProvider(ProducerFactory.class).getIfUnique();
        return writers.computeIfAbsent(
            AnswerWriter.settings(consumerSettings, producers), all -> new AnswerWriter(all, properties().name()));
    }

    private Clock clock() {
        return context().containsBean(CLOCK) ? context().getBean(CLOCK, Clock.class) : Clock.systemUTC();
    }

    @Override
    public void start() {
        for (Queue queue : declared()) {
            if (!consumed.contains(queue.name())) {
                logger.warn(() -> "No listener consumes Tarry's queue " + queue.name() + ": none reads "
                    + queue.topics() + " in the group " + queue.group());
            }
        }
        super.start();
    }

    @Override
    public void destroy() {
        super.destroy();
        writers.values().forEach(AnswerWriter::close);
    }

    private List<Queue> declared() {
        return properties().queues().entrySet().stream().filter(entry -> entry.getValue().enabled())
            .map(entry -> Queue.declared(entry.getKey(), entry.getValue())).toList();
    }

    private TarryProperties properties() {
        return context().getBean(TarryProperties.class);
    }

    private ApplicationContext context() {
        return Objects.requireNonNull(applicationContext);
    }
}
