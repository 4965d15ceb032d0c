package dev.savegate.probe;

import java.util.ArrayList;
import java.util.Arrays;
import java.util.Base64;
import java.util.Collections;
import java.util.List;
import java.util.Map;

/** Real entries of one operator, as src/savepoint/sample has cut them out. */
final class Sample {
    static final class Entry {
        byte[] key;
        byte[] value;
        /** Whether the value goes on beyond these bytes. */
        final boolean cut;

        Entry(byte[] key, byte[] value, boolean cut) {
            this.key = key;
            this.value = value;
            this.cut = cut;
        }

        Entry(Map<?, ?> fields) {
            key = Base64.getDecoder().decode((String) fields.get("key"));
            value = Base64.getDecoder().decode((String) fields.get("value"));
            cut = (Boolean) fields.get("cut");
        }
    }

    static final class Part {
        final String layout;
        final int header;
        /** A name, a place in the header, or null where the layout mixes states. */
        Object state;
        long count;
        final List<Entry> entries = new ArrayList<>();

        Part(Map<?, ?> fields) {
            layout = (String) fields.get("layout");
            header = ((Long) fields.get("header")).intValue();
            state = fields.get("state");
            count = (Long) fields.get("count");
            ((List<?>) fields.get("entries")).forEach(entry -> entries.add(new Entry((Map<?, ?>) entry)));
        }

        boolean isWhole() {
            return count == entries.size() && entries.stream().noneMatch(entry -> entry.cut);
        }
    }

    final int maxParallelism;
    final List<Part> parts = new ArrayList<>();
    /** The layouts, and the states, that have more entries than were counted. */
    final List<?> unseen;
    final List<?> unseenStates;

    /** Of an operator whose entries the probe may not see. */
    static Sample unread() {
        return new Sample(Json.object("maxParallelism", 1L, "parts", Collections.emptyList(),
                "unseen", Arrays.asList("keyed", "operator"), "unseenStates", Collections.emptyList()));
    }

    boolean isUnread() {
        return parts.isEmpty() && unseen.contains("operator");
    }

    Sample(Map<?, ?> fields) {
        maxParallelism = ((Long) fields.get("maxParallelism")).intValue();
        ((List<?>) fields.get("parts")).forEach(part -> parts.add(new Part((Map<?, ?>) part)));
        unseen = (List<?>) fields.get("unseen");
        unseenStates = (List<?>) fields.get("unseenStates");
    }
}
