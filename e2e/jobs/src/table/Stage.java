package table;

import java.util.HashMap;
import java.util.Map;
import java.util.Optional;

/** One word of a job's description: "kind,option=value,flag". */
final class Stage {
    final String kind;
    private final Map<String, String> unread = new HashMap<>();

    Stage(String word) {
        String[] parts = word.split(",");
        kind = parts[0];
        for (int i = 1; i < parts.length; i++) {
            String[] pair = parts[i].split("=", 2);
            unread.put(pair[0], pair.length == 2 ? pair[1] : "");
        }
    }

    Optional<String> take(String option) {
        return Optional.ofNullable(unread.remove(option));
    }

    String take(String option, String fallback) {
        return take(option).orElse(fallback);
    }

    boolean flag(String option) {
        return take(option).isPresent();
    }

    /** A misspelt option would let a row pass without testing anything. */
    void rejectUnread() {
        if (!unread.isEmpty()) {
            throw new IllegalArgumentException(kind + " has no options " + unread.keySet());
        }
    }
}
