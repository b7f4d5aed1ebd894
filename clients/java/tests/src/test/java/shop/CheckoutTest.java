package shop;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.awaitility.Awaitility.await;

import java.time.Duration;
import org.junit.jupiter.api.Test;
import org.springframework.beans.factory.annotation.Autowired;
import org.springframework.boot.test.context.SpringBootTest;
import tarry.junit.TarryDev;
import tarry.junit.TarryTest;

@SpringBootTest
@TarryTest(config = "tarry.yaml")
class CheckoutTest {
    @Autowired Checkout checkout;
    @Autowired Orders orders;

    @Test
    void cancelsOnlyTheUnpaidOrder(TarryDev tarry) {
        checkout.placed("order-1");
        checkout.placed("order-2");
        checkout.paid("order-1");

        tarry.advance(Duration.ofMinutes(30));

        await().atMost(Duration.ofMinutes(1)).until(() -> "cancelled".equals(orders.state("order-2")));
        assertEquals("unpaid", orders.state("order-1"));
    }
}
