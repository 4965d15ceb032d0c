package dev.savegate.probe;

import java.io.File;
import java.io.IOException;
import java.io.InputStream;
import java.io.ObjectOutputStream;
import java.net.URISyntaxException;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.Paths;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.TimeUnit;
import org.apache.flink.configuration.ConfigOption;
import org.apache.flink.configuration.ConfigOptions;
import org.apache.flink.configuration.Configuration;
import org.apache.flink.configuration.GlobalConfiguration;
import org.apache.flink.configuration.MemorySize;
import org.apache.flink.util.FileUtils;

/** Runs {@link Probe} in a JVM of its own, within limits of time and memory. */
final class ChildJvm {
    static final String REPORT_MARK = "savegate-report:";
    static final ConfigOption<MemorySize> HEAP = ConfigOptions.key("savegate.probe.heap-size")
            .memoryType()
            .defaultValue(MemorySize.ofMebiBytes(256));

    private static final long MIB = 1 << 20;
    /** Classes, compiled code and thread stacks. */
    private static final long BEYOND_HEAP = 192 * MIB;
    /** With less than this left, the child is ended before the kernel picks a victim. */
    private static final long LAST_RESERVE = 32 * MIB;
    private static final long POLL_MILLIS = 20;
    /** The child watches the deadline itself, and can say where the time went. */
    private static final long GRACE_MILLIS = 2000;

    final Map<String, String> environment = new HashMap<>();
    private final Request request;
    private final Configuration cluster;
    private final long heapBytes;

    ChildJvm(Request request, Configuration cluster) {
        this.request = request;
        this.cluster = cluster;
        heapBytes = Configuration.fromMap(request.configuration).getOptional(HEAP)
                .orElseGet(() -> cluster.get(HEAP))
                .getBytes();
    }

    /** Whether this many such JVMs would fit. */
    boolean hasRoom(int count) {
        return Headroom.bytes() / count >= heapBytes + BEYOND_HEAP;
    }

    Failure noRoom() {
        return Failure.unavailable("the probe needs " + (heapBytes + BEYOND_HEAP) / MIB
                + " MiB of memory and " + Headroom.bytes() / MIB + " MiB are free; free some, or lower "
                + HEAP.key() + " in the Flink configuration");
    }

    /** Returns the report. Of {@code jvmOptions}, only what a job's code may rely on is used. */
    String run(List<String> classpath, List<String> jvmOptions, Deadline deadline) throws Exception {
        // Readable by its owner alone, as the configuration may hold secrets.
        Path directory = Files.createTempDirectory("savegate-probe-");
        try {
            Files.write(directory.resolve(Probe.REQUEST), request.json);
            try (ObjectOutputStream out =
                    new ObjectOutputStream(Files.newOutputStream(directory.resolve(Probe.CLUSTER)))) {
                out.writeBoolean(isStandardYaml());
                out.writeObject(cluster);
            }
            Path log = directory.resolve("log");
            ProcessBuilder builder = new ProcessBuilder(command(classpath, jvmOptions, directory, deadline))
                    .redirectErrorStream(true)
                    .redirectOutput(log.toFile());
            // These would bring back agents and heap sizes.
            builder.environment().keySet()
                    .removeAll(Arrays.asList("JAVA_TOOL_OPTIONS", "JDK_JAVA_OPTIONS", "_JAVA_OPTIONS"));
            builder.environment().putAll(environment);
            Path report = directory.resolve(Probe.REPORT);
            Process child = builder.start();
            await(child, report, deadline);
            if (!Files.exists(report)) {
                throw Failure.unavailable("the probe's JVM ended with status " + child.exitValue()
                        + " and no report" + beginning(log));
            }
            return new String(Files.readAllBytes(report), StandardCharsets.US_ASCII);
        } finally {
            FileUtils.deleteDirectoryQuietly(directory.toFile());
        }
    }

    /** Not for the exit: a JVM that halts waits 0.3 s for any thread that is in a system call. */
    private void await(Process child, Path report, Deadline deadline) throws Failure, InterruptedException {
        Deadline last = new Deadline(deadline.millisLeft() + GRACE_MILLIS);
        try {
            while (!child.waitFor(POLL_MILLIS, TimeUnit.MILLISECONDS) && !Files.exists(report)) {
                if (last.hasPassed()) {
                    throw Failure.unavailable(
                            "the probe did not finish within " + request.timeoutMillis / 1000 + " s");
                }
                if (Headroom.bytes() < LAST_RESERVE) {
                    throw Failure.unavailable("the probe was stopped, as memory was about to run out");
                }
            }
        } finally {
            if (child.isAlive()) {
                Processes.kill(child);
                child.waitFor(GRACE_MILLIS, TimeUnit.MILLISECONDS);
            }
        }
    }

    private List<String> command(
            List<String> classpath, List<String> jvmOptions, Path directory, Deadline deadline)
            throws IOException, URISyntaxException {
        List<String> command = new ArrayList<>(Arrays.asList(
                Paths.get(System.getProperty("java.home"), "bin", "java").toString(),
                "-XX:+IgnoreUnrecognizedVMOptions",
                "-Xmx" + heapBytes / 1024 + "k",
                "-Xms" + Math.min(heapBytes, 96 * MIB) / 1024 + "k",
                "-XX:MaxMetaspaceSize=256m",
                "-XX:MetaspaceSize=128m",
                "-XX:MaxDirectMemorySize=64m",
                "-XX:+UseSerialGC",
                "-XX:TieredStopAtLevel=1",
                "-XX:-UsePerfData",
                "-XX:ErrorFile=" + directory.resolve("crash")));
        jvmOptions.stream().filter(ChildJvm::isInherited).forEach(command::add);
        command.add("-Djava.io.tmpdir=" + Files.createDirectory(directory.resolve("tmp")));

        List<String> entries = new ArrayList<>(classpath);
        // Nobody reads the child's log, and without a binding SLF4J does not start Log4j.
        entries.removeIf(entry -> entry.isEmpty() || new File(entry).getName().startsWith("log4j-slf4j"));
        entries.add(Paths.get(Probe.class.getProtectionDomain().getCodeSource().getLocation().toURI()).toString());
        command.addAll(Arrays.asList("-cp", String.join(File.pathSeparator, entries)));
        command.addAll(Arrays.asList(
                Probe.class.getName(), directory.toString(), Long.toString(deadline.millisLeft())));
        return command;
    }

    private static boolean isInherited(String option) {
        return Classes.startsWithAny(option, "-D", "--add-", "--enable-", "-Xss")
                && !Classes.startsWithAny(option, "-Dlog.", "-Dlog4j", "-Dlogback", "-Dcom.sun.management");
    }

    /** Flink 1.19 and 1.20 parse lists and maps in another way when flink-conf.yaml configured them. */
    private static boolean isStandardYaml() {
        try {
            return (Boolean) GlobalConfiguration.class.getMethod("isStandardYaml").invoke(null);
        } catch (ReflectiveOperationException hasOneWay) {
            return true;
        }
    }

    private static String beginning(Path log) throws IOException {
        byte[] bytes = new byte[4096];
        try (InputStream in = Files.newInputStream(log)) {
            String said = Failure.shorten(new String(bytes, 0, Math.max(0, in.read(bytes)), StandardCharsets.UTF_8));
            return said.isEmpty() ? "" : ": " + said;
        }
    }
}
