package tarry.junit;

import java.util.Arrays;
import java.util.Optional;
import org.junit.jupiter.api.extension.AfterAllCallback;
import org.junit.jupiter.api.extension.ExtendWith;
import org.junit.jupiter.api.extension.ExtensionContext;
import org.junit.jupiter.api.extension.ParameterContext;
import org.junit.jupiter.api.extension.ParameterResolver;
import org.junit.platform.commons.support.AnnotationSupport;

/** Resolves a {@link TarryDev}: that of the Spring context if there is one, and otherwise one for the test class. */
final class TarryExtension implements ParameterResolver, AfterAllCallback {
    private static final ExtensionContext.Namespace NAMESPACE = ExtensionContext.Namespace.create(TarryDev.class);
    private static final String SPRING = "org.springframework.test.context.junit.jupiter.SpringExtension";

    @Override
    public boolean supportsParameter(ParameterContext parameter, ExtensionContext context) {
        // Spring resolves one that has @Autowired.
        return parameter.getParameter().getType() == TarryDev.class
            && parameter.getParameter().getAnnotations().length == 0;
    }

    @Override
    public TarryDev resolveParameter(ParameterContext parameter, ExtensionContext context) {
        ExtensionContext owner = null;
        Optional<ExtensionContext> level = Optional.of(context);
        for (; level.isPresent(); level = level.get().getParent()) {
            if (AnnotationSupport.findRepeatableAnnotations(level.get().getElement(), ExtendWith.class).stream()
                    .flatMap(with -> Arrays.stream(with.value())).anyMatch(type -> SPRING.equals(type.getName()))) {
                return SpringSupport.tarryOf(context);
            }
            if (owner == null && AnnotationSupport.isAnnotated(level.get().getElement(), TarryTest.class)) {
                owner = level.get();
            }
        }
        return startOnce(Optional.ofNullable(owner).orElseThrow());
    }

    private static synchronized TarryDev startOnce(ExtensionContext owner) {
        ExtensionContext.Store store = owner.getStore(NAMESPACE);
        TarryDev tarry = store.get(owner.getUniqueId(), TarryDev.class);
        if (tarry == null) {
            TarryTest test = AnnotationSupport.findAnnotation(owner.getElement(), TarryTest.class).orElseThrow();
            tarry = TarryDev.start(test.config());
            store.put(owner.getUniqueId(), tarry);
        }
        return tarry;
    }

    @Override
    public void afterAll(ExtensionContext context) {
        TarryDev tarry = context.getStore(NAMESPACE).remove(context.getUniqueId(), TarryDev.class);
        if (tarry != null) {
            tarry.close();
        }
    }
}
