package dev.savegate.probe;

import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.Paths;
import java.util.Collections;
import java.util.List;

/** How much more memory this process's container and machine can give. */
final class Headroom {
    private static final long UNLIMITED = Long.MAX_VALUE;

    private Headroom() {}

    /** Unlimited where nothing tells, as outside Linux. */
    static long bytes() {
        return bytes(Paths.get("/"));
    }

    static long bytes(Path root) {
        long kibibytes = entry(root.resolve("proc/meminfo"), "MemAvailable:", -1);
        long room = kibibytes < 0 ? UNLIMITED : kibibytes * 1024;
        for (String line : lines(root.resolve("proc/self/cgroup"))) {
            String[] parts = line.split(":", 3);
            if (parts.length == 3 && parts[1].isEmpty()) {
                Path mount = root.resolve("sys/fs/cgroup");
                room = Math.min(room, cgroup(mount, parts[2], "memory.max", "memory.current", ""));
            } else if (parts.length == 3 && parts[1].contains("memory")) {
                Path mount = root.resolve("sys/fs/cgroup/memory");
                room = Math.min(room, cgroup(
                        mount, parts[2], "memory.limit_in_bytes", "memory.usage_in_bytes", "total_"));
            }
        }
        return Math.max(0, room);
    }

    /** Any ancestor may set the limit, and a container may see its own group as the mount's root. */
    private static long cgroup(Path mount, String group, String limit, String usage, String prefix) {
        long room = UNLIMITED;
        for (Path at = Paths.get(mount + group); at != null && at.startsWith(mount); at = at.getParent()) {
            long most = entry(at.resolve(limit), "", -1);
            if (most >= 0) {
                // Usage counts cached files, which the kernel drops before it kills anything.
                Path stat = at.resolve("memory.stat");
                long cached = entry(stat, prefix + "inactive_file ", 0)
                        + entry(stat, prefix + "active_file ", 0);
                room = Math.min(room, most - Math.max(0, entry(at.resolve(usage), "", 0) - cached));
            }
        }
        return room;
    }

    private static long entry(Path file, String label, long otherwise) {
        for (String line : lines(file)) {
            if (line.startsWith(label)) {
                try {
                    return Long.parseLong(line.substring(label.length()).trim().split(" ")[0]);
                } catch (NumberFormatException noLimit) {
                    return otherwise;
                }
            }
        }
        return otherwise;
    }

    private static List<String> lines(Path file) {
        try {
            return Files.readAllLines(file);
        } catch (IOException absent) {
            return Collections.emptyList();
        }
    }
}
