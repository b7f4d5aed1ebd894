package shop;

import org.apache.kafka.clients.consumer.ConsumerRecord;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.springframework.kafka.annotation.KafkaListener;
import org.springframework.kafka.core.KafkaTemplate;
import org.springframework.stereotype.Service;
import tarry.spring.RejectException;

@Service
class Billing {
    private final Orders orders;
    private final KafkaTemplate<String, String> kafka;

    Billing(Orders orders, KafkaTemplate<String, String> kafka) {
        this.orders = orders;
        this.kafka = kafka;
    }

    // Was: @RetryableTopic(attempts = "4", exclude = IllegalArgumentException.class)
    @KafkaListener(topics = "orders", groupId = "billing")
    void charge(String orderId) {
        if (orderId.isBlank()) {
            throw new RejectException("no order id"); // a dead letter at once
        }
        chargeCard(orderId); // any other exception is retried
    }

    @KafkaListener(topics = "orders-retry", groupId = "billing-retry")
    void moveOldRetry(ConsumerRecord<String, String> old) {
        kafka.send(new ProducerRecord<>("billing.retry", null, old.key(), old.value(), old.headers())).join();
    }

    private void chargeCard(String orderId) {
        if ("bank down".equals(orders.state(orderId))) {
            orders.set(orderId, "charge failed");
            throw new IllegalStateException("the bank is down");
        }
        orders.set(orderId, "charged");
    }
}
