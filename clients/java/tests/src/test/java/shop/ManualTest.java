package shop;

import static org.assertj.core.api.Assertions.assertThat;

import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.regex.Pattern;
import java.util.stream.Stream;
import org.junit.jupiter.api.Test;

class ManualTest {
    @Test
    void showsOnlyCodeThatIsTested() throws IOException {
        Path project = Path.of(System.getProperty("basedir", ""));
        StringBuilder sources = new StringBuilder(Files.readString(project.resolve("pom.xml")));
        try (Stream<Path> paths = Files.walk(project.resolve("src"))) {
            for (Path file : paths.filter(Files::isRegularFile).toList()) {
                sources.append(Files.readString(file));
            }
        }
        String code = unindent(sources.toString());
        List<String> blocks = Pattern.compile("(?s)```(?:java|yaml|xml)\n(.*?)```")
            .matcher(Files.readString(project.resolve("../../../docs/spring.md")))
            .results().map(block -> unindent(block.group(1))).toList();
        assertThat(blocks).isNotEmpty().filteredOn(block -> !code.contains(block)).isEmpty();
    }

    private static String unindent(String text) {
        return text.replaceAll("(?m)^ +", "");
    }
}
