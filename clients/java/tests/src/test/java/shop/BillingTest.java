package shop;

import static org.awaitility.Awaitility.await;

import java.time.Duration;
import org.junit.jupiter.api.Test;
import org.springframework.beans.factory.annotation.Autowired;
import org.springframework.boot.test.context.SpringBootTest;
import org.springframework.kafka.core.KafkaTemplate;
import tarry.junit.TarryDev;
import tarry.junit.TarryTest;

@SpringBootTest(properties = "spring.kafka.consumer.auto-offset-reset=earliest")
@TarryTest(config = "tarry.yaml")
class BillingTest {
    @Autowired KafkaTemplate<String, String> kafka;
    @Autowired Orders orders;

    @Test
    void retriesAnOrderAndTakesOverAnOldRetry(TarryDev tarry) {
        orders.set("new", "bank down");
        kafka.send("orders", "new").join();
        kafka.send("orders-retry", "old").join();

        await().atMost(Duration.ofMinutes(1)).until(() -> {
            tarry.advance(Duration.ofMinutes(2));
            return "charged".equals(orders.state("new")) && "charged".equals(orders.state("old"));
        });
    }
}
