package probed;

import java.io.File;
import java.io.IOException;
import org.apache.flink.api.common.functions.OpenContext;
import org.apache.flink.api.common.functions.RichMapFunction;
import org.apache.flink.api.common.typeinfo.Types;
import org.apache.flink.streaming.api.datastream.DataStream;
import org.apache.flink.streaming.api.functions.sink.v2.DiscardingSink;
import org.apache.flink.streaming.api.operators.StreamMap;

/** Operators that stand for ones with effects outside. Each leaves a file in a directory when it is opened. */
final class Outside {
    private Outside() {}

    static void addTo(DataStream<Long> numbers, String marks) {
        numbers.map(new Marking(marks, "plain")).uid("plain");
        numbers.transform("Foreign", Types.LONG, new Foreign(marks)).uid("foreign");
        numbers.map(new Wrapping(marks)).uid("wrapped-sink");
        numbers.sinkTo(new TopologySink(marks)).name("Out").uid("out");
    }

    static class Marking extends RichMapFunction<Long, Long> {
        private static final long serialVersionUID = 1L;
        private final File mark;

        Marking(String marks, String name) {
            mark = new File(marks, name);
        }

        @Override
        public void open(OpenContext context) throws IOException {
            mark();
        }

        void mark() throws IOException {
            mark.createNewFile();
        }

        @Override
        public Long map(Long number) {
            return number;
        }
    }

    private static final class Foreign extends StreamMap<Long, Long> {
        private static final long serialVersionUID = 1L;

        Foreign(String marks) {
            super(new Marking(marks, "foreign"));
        }
    }

    private static final class Wrapping extends Marking {
        private static final long serialVersionUID = 1L;
        final DiscardingSink<Long> sink = new DiscardingSink<>();

        Wrapping(String marks) {
            super(marks, "wrapped-sink");
        }
    }
}
