package dev.savegate.probe;

import java.util.concurrent.TimeUnit;

/** A moment by which something must have ended. */
final class Deadline {
    private final long nanos;

    Deadline(long millisFromNow) {
        nanos = System.nanoTime() + TimeUnit.MILLISECONDS.toNanos(millisFromNow);
    }

    long millisLeft() {
        return Math.max(0, TimeUnit.NANOSECONDS.toMillis(nanos - System.nanoTime()));
    }

    boolean hasPassed() {
        return millisLeft() == 0;
    }

    /** An earlier deadline, for a step that must leave time for those after it. */
    Deadline share(double fraction, long atMostMillis) {
        return new Deadline(Math.min((long) (millisLeft() * fraction), atMostMillis));
    }
}
