package shop;

import org.springframework.test.context.TestPropertySource;

/** The embedded broker takes the Java client's transactions too, those of the listener's container among them. */
@TestPropertySource(properties = "spring.kafka.producer.transaction-id-prefix=shop-")
class TransactionalCheckoutTest extends CheckoutTest {
}
