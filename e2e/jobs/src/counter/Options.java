package counter;

import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.TreeSet;

/** A job's arguments, each either "--name value" or a bare "--name". */
public final class Options {
    private final Map<String, List<String>> values = new HashMap<>();
    private final Set<String> unread = new TreeSet<>();

    public Options(String[] args) {
        List<String> current = null;
        for (String arg : args) {
            if (arg.startsWith("--")) {
                current = values.computeIfAbsent(arg.substring(2), name -> new ArrayList<>());
            } else if (current == null) {
                throw new IllegalArgumentException("no option before " + arg);
            } else {
                current.add(arg);
            }
        }
        unread.addAll(values.keySet());
    }

    public boolean has(String name) {
        unread.remove(name);
        return values.containsKey(name);
    }

    public List<String> all(String name) {
        return has(name) ? values.get(name) : List.of();
    }

    /** The last value given, so that a test can override one by appending. */
    public String get(String name, String fallback) {
        List<String> all = all(name);
        return all.isEmpty() ? fallback : all.get(all.size() - 1);
    }

    public String require(String name) {
        String value = get(name, null);
        if (value == null) {
            throw new IllegalArgumentException("--" + name + " is required");
        }
        return value;
    }

    /** A misspelt option would let a test pass without testing anything. */
    public void rejectUnread() {
        if (!unread.isEmpty()) {
            throw new IllegalArgumentException("unknown or unused options: " + unread);
        }
    }
}
