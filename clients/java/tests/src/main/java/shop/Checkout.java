package shop;

import java.time.Duration;
import org.springframework.kafka.annotation.KafkaListener;
import org.springframework.stereotype.Service;
import tarry.spring.TarryMessage;
import tarry.spring.TarryTemplate;

@Service
class Checkout {
    private final TarryTemplate tarry;
    private final Orders orders;

    Checkout(TarryTemplate tarry, Orders orders) {
        this.tarry = tarry;
        this.orders = orders;
    }

    void placed(String orderId) {
        tarry.send(TarryMessage.of(orderId).target("timeouts").id(orderId).delay(Duration.ofMinutes(30)));
    }

    void paid(String orderId) {
        tarry.cancel(orderId);
    }

    @KafkaListener(topics = "timeouts", groupId = "timeouts")
    void timedOut(String orderId) {
        orders.cancelIfUnpaid(orderId); // if this throws, Tarry retries
    }
}
