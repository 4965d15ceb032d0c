package table;

import counter.Numbers;

/** A number on its way through the job. Every counter that it passes must agree on its count. */
public final class Tick {
    static final long UNCOUNTED = 0;
    static final long DISPUTED = 999_999_999;

    public long number;
    public long count;

    public Tick() {}

    static Tick of(long number) {
        Tick tick = new Tick();
        tick.number = number;
        return tick;
    }

    long key() {
        return Numbers.key(number);
    }

    Tick counted(long here) {
        Tick tick = of(number);
        tick.count = count == UNCOUNTED || count == here ? here : DISPUTED;
        return tick;
    }
}
