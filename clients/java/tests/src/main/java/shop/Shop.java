package shop;

import org.springframework.boot.autoconfigure.SpringBootApplication;

/** The application of docs/spring.md. */
@SpringBootApplication
public class Shop {
}
