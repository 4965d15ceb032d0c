package dev.savegate.probe;

import java.lang.reflect.Method;
import java.util.stream.Stream;

/** Ends what the job's code started. Java 8 has no way to find those processes. */
final class Processes {
    private static final String HANDLE = "java.lang.ProcessHandle";

    private Processes() {}

    static void kill(Process process) {
        try {
            killDescendants(Process.class.getMethod("toHandle").invoke(process));
        } catch (ReflectiveOperationException ignored) {
            // Java 8.
        }
        process.destroyForcibly();
    }

    static void killOwnDescendants() {
        try {
            killDescendants(Class.forName(HANDLE).getMethod("current").invoke(null));
        } catch (ReflectiveOperationException ignored) {
            // Java 8.
        }
    }

    private static void killDescendants(Object handle) throws ReflectiveOperationException {
        Class<?> type = Class.forName(HANDLE);
        Method destroy = type.getMethod("destroyForcibly");
        for (Object descendant : ((Stream<?>) type.getMethod("descendants").invoke(handle)).toArray()) {
            destroy.invoke(descendant);
        }
    }
}
