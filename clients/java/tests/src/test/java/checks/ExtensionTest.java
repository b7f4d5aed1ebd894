package checks;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import java.time.Duration;
import java.time.Instant;
import org.junit.jupiter.api.Test;
import tarry.junit.TarryDev;
import tarry.junit.TarryTest;

/** The extension without Spring. */
@TarryTest
class ExtensionTest {
    @Test
    void theClockFollowsEachAdvance(TarryDev tarry, TarryDev same) {
        Instant before = Instant.now();
        tarry.advance(Duration.ofDays(1));
        same.advance(Duration.ofDays(2));
        assertThat(tarry.clock().instant().minus(Duration.ofDays(3))).isBetween(before, Instant.now());
        assertThatThrownBy(() -> tarry.advance(Duration.ofSeconds(-1))).hasMessageContaining("cannot go back");
    }

    @Test
    void aBadConfigurationIsNamed() {
        assertThatThrownBy(() -> TarryDev.start("missing.yaml")).hasMessageContaining("missing.yaml is neither a file");
        assertThatThrownBy(() -> TarryDev.start("application.yaml"))
            .hasMessageContaining("exited with status").hasMessageContaining("unknown key");
    }
}
