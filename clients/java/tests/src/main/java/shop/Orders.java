package shop;

import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import org.springframework.stereotype.Component;

/** Stands for the shop's database. */
@Component
class Orders {
    private final Map<String, String> states = new ConcurrentHashMap<>();

    void set(String orderId, String state) {
        states.put(orderId, state);
    }

    String state(String orderId) {
        return states.getOrDefault(orderId, "unpaid");
    }

    void cancelIfUnpaid(String orderId) {
        states.putIfAbsent(orderId, "cancelled");
    }
}
