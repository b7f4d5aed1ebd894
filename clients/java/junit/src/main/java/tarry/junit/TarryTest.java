package tarry.junit;

import java.lang.annotation.Documented;
import java.lang.annotation.ElementType;
import java.lang.annotation.Inherited;
import java.lang.annotation.Retention;
import java.lang.annotation.RetentionPolicy;
import java.lang.annotation.Target;
import org.junit.jupiter.api.extension.ExtendWith;

/**
 * Runs {@code tarry dev} for a test class, whose methods can take a {@link TarryDev} as a parameter.
 *
 * <p>In a Spring test it also sets {@code spring.kafka.bootstrap-servers}, and Tarry lives as long as the application
 * context. So classes that share a cached context share its messages and its clock.
 */
@Documented
@Inherited
@Target(ElementType.TYPE)
@Retention(RetentionPolicy.RUNTIME)
@ExtendWith(TarryExtension.class)
public @interface TarryTest {
    /** Tarry's configuration: a file, or else a resource on the class path. By default there is none. */
    String config() default "";
}
