package tarry.junit;

import static java.nio.charset.StandardCharsets.UTF_8;

import java.io.IOException;
import java.io.InputStream;
import java.io.UncheckedIOException;
import java.net.HttpURLConnection;
import java.net.Proxy;
import java.net.URI;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Clock;
import java.time.Duration;
import java.time.Instant;
import java.time.ZoneId;
import java.time.ZoneOffset;
import java.util.ArrayList;
import java.util.Comparator;
import java.util.List;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.AtomicLong;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import java.util.stream.Stream;

/** A running {@code tarry dev}: Tarry and an embedded broker on free ports, with a clock that a test can advance. */
public final class TarryDev implements AutoCloseable {
    private static final Duration PATIENCE = Duration.ofMinutes(2);

    private final Path dir;
    private final Process process;
    private final AtomicLong aheadMs = new AtomicLong();
    private String banner = "";

    private TarryDev(Path dir, Process process) {
        this.dir = dir;
        this.process = process;
    }

    /**
     * Runs the binary that {@code TARRY_BIN} names, or else {@code tarry} on the PATH, until it is ready.
     *
     * @param config Tarry's configuration: a file, or else a resource on the class path; empty for none
     */
    public static TarryDev start(String config) {
        try {
            Path dir = Files.createTempDirectory("tarry-dev-");
            TarryDev tarry = null;
            try {
                tarry = new TarryDev(dir, launch(dir, config));
                tarry.awaitBanner();
                return tarry;
            } catch (IOException | RuntimeException e) {
                if (tarry == null) {
                    delete(dir);
                } else {
                    tarry.close();
                }
                throw e;
            }
        } catch (IOException e) {
            throw new UncheckedIOException(e);
        }
    }

    private static Process launch(Path dir, String config) throws IOException {
        String named = System.getenv().getOrDefault("TARRY_BIN", "");
        List<String> command = new ArrayList<>(List.of(named.isEmpty() ? "tarry" : named,
            "dev", "--port", "0", "--http", "127.0.0.1:0", "--dir", dir.resolve("dev").toString(), "--json"));
        if (!config.isEmpty()) {
            command.addAll(List.of("--config", locate(config, dir).toString()));
        }
        ProcessBuilder builder = new ProcessBuilder(command)
            .redirectOutput(dir.resolve("stdout").toFile()).redirectError(dir.resolve("stderr").toFile());
        // They may be meant for a real deployment.
        builder.environment().keySet().removeIf(name -> name.startsWith("TARRY_"));
        try {
            return builder.start();
        } catch (IOException e) {
            throw new IllegalStateException("Cannot run " + command.get(0)
                + ". Put the tarry binary on the PATH, or set TARRY_BIN to its path.", e);
        }
    }

    private static Path locate(String config, Path dir) throws IOException {
        String resource = config.replaceFirst("^(classpath:)?/?", "");
        if (!config.startsWith("classpath:") && Files.isRegularFile(Path.of(config))) {
            return Path.of(config);
        }
        try (InputStream in = Thread.currentThread().getContextClassLoader().getResourceAsStream(resource)) {
            if (in == null) {
                throw new IllegalArgumentException("Tarry's configuration " + config + " is neither a file in "
                    + Path.of("").toAbsolutePath() + " nor a resource on the class path");
            }
            return Files.write(dir.resolve("tarry.yaml"), in.readAllBytes());
        }
    }

    private void awaitBanner() throws IOException {
        long deadline = System.nanoTime() + PATIENCE.toNanos();
        while (!banner.strip().endsWith("}")) {
            boolean exited = hasExited(Duration.ofMillis(20));
            if (exited || Thread.currentThread().isInterrupted() || System.nanoTime() - deadline > 0) {
                throw new IllegalStateException("tarry dev "
                    + (exited ? "exited with status " + process.exitValue() : "did not get ready") + ":\n" + log());
            }
            banner = new String(Files.readAllBytes(dir.resolve("stdout")), UTF_8);
        }
    }

    /** The broker's {@code host:port}, for {@code bootstrap.servers}. */
    public String broker() {
        return field(banner, "broker");
    }

    /** Where Tarry's HTTP API and its console are. */
    public URI url() {
        return URI.create(field(banner, "url"));
    }

    /** Tarry's time: the machine's, plus all that {@link #advance} has added. */
    public Clock clock() {
        return new AheadClock(aheadMs, ZoneOffset.UTC);
    }

    /** Moves Tarry's time, and returns once all that fell due is in its topic. It does not wait for consumers. */
    public void advance(Duration by) {
        if (by.isNegative()) {
            throw new IllegalArgumentException("Tarry's clock cannot go back, as by " + by);
        }
        try {
            var http = (HttpURLConnection) url().resolve("/v1/clock/advance").toURL().openConnection(Proxy.NO_PROXY);
            http.setReadTimeout((int) PATIENCE.toMillis());
            http.setRequestProperty("Content-Type", "application/json");
            http.setDoOutput(true);
            byte[] request = ("{\"by\":\"" + by.plusNanos(999_999).toMillis() + "\"}").getBytes(UTF_8);
            http.setFixedLengthStreamingMode(request.length); // which also rules out a silent second try
            http.getOutputStream().write(request);
            int status = http.getResponseCode();
            try (InputStream in = status == HttpURLConnection.HTTP_OK ? http.getInputStream() : http.getErrorStream()) {
                String body = in == null ? "" : new String(in.readAllBytes(), UTF_8);
                if (status != HttpURLConnection.HTTP_OK) {
                    throw new IllegalStateException("Tarry did not advance its clock: " + status + " " + body);
                }
                aheadMs.accumulateAndGet(Long.parseLong(field(body, "ahead_ms")), Math::max);
            }
        } catch (IOException e) {
            throw new UncheckedIOException("Cannot advance the clock of tarry dev, which wrote:\n" + log(), e);
        }
    }

    /** Stops Tarry and the broker, and removes their data. */
    @Override
    public void close() {
        process.destroyForcibly(); // nothing that it would save is kept
        hasExited(PATIENCE);
        try {
            delete(dir);
        } catch (IOException e) {
            throw new UncheckedIOException(e);
        }
    }

    private boolean hasExited(Duration wait) {
        try {
            return process.waitFor(wait.toMillis(), TimeUnit.MILLISECONDS);
        } catch (InterruptedException e) {
            Thread.currentThread().interrupt();
            return false;
        }
    }

    private String log() {
        try {
            return new String(Files.readAllBytes(dir.resolve("stderr")), UTF_8);
        } catch (IOException e) {
            return e.toString();
        }
    }

    /** Reads an address or a number, which JSON never escapes. A library for that could clash with the test's own. */
    private static String field(String json, String name) {
        Matcher value = Pattern.compile("\"" + name + "\"\\s*:\\s*\"?([^\"\\s,}]+)").matcher(json);
        if (!value.find()) {
            throw new IllegalStateException("tarry dev gave no " + name + " in " + json);
        }
        return value.group(1);
    }

    private static void delete(Path dir) throws IOException {
        if (Files.exists(dir)) {
            try (Stream<Path> paths = Files.walk(dir)) {
                for (Path path : paths.sorted(Comparator.reverseOrder()).toList()) {
                    Files.delete(path);
                }
            }
        }
    }

    private static final class AheadClock extends Clock {
        private final AtomicLong aheadMs;
        private final ZoneId zone;

        AheadClock(AtomicLong aheadMs, ZoneId zone) {
            this.aheadMs = aheadMs;
            this.zone = zone;
        }

        @Override
        public Instant instant() {
            return Instant.now().plusMillis(aheadMs.get());
        }

        @Override
        public ZoneId getZone() {
            return zone;
        }

        @Override
        public Clock withZone(ZoneId other) {
            return new AheadClock(aheadMs, other);
        }
    }
}
