package probed;

import java.io.IOException;
import java.util.Collection;
import java.util.List;
import org.apache.flink.api.common.typeinfo.Types;
import org.apache.flink.api.connector.sink2.Committer;
import org.apache.flink.api.connector.sink2.CommitterInitContext;
import org.apache.flink.api.connector.sink2.CommittingSinkWriter;
import org.apache.flink.api.connector.sink2.SinkWriter;
import org.apache.flink.api.connector.sink2.SupportsCommitter;
import org.apache.flink.api.connector.sink2.WriterInitContext;
import org.apache.flink.core.io.SimpleVersionedSerializer;
import org.apache.flink.streaming.api.connector.sink2.CommittableMessage;
import org.apache.flink.streaming.api.connector.sink2.SupportsPostCommitTopology;
import org.apache.flink.streaming.api.connector.sink2.SupportsPreWriteTopology;
import org.apache.flink.streaming.api.datastream.DataStream;
import org.apache.flink.streaming.api.functions.sink.v2.DiscardingSink;

/** Puts ordinary functions before its writer and after its committer, as Iceberg's sink does. */
final class TopologySink extends DiscardingSink<Long>
        implements SupportsPreWriteTopology<Long>, SupportsCommitter<Long>, SupportsPostCommitTopology<Long> {
    private static final long serialVersionUID = 1L;
    private final String marks;

    TopologySink(String marks) {
        this.marks = marks;
    }

    @Override
    public DataStream<Long> addPreWriteTopology(DataStream<Long> input) {
        return input.map(new Outside.Marking(marks, "pre-write")).uid("pre-write");
    }

    @Override
    public void addPostCommitTopology(DataStream<CommittableMessage<Long>> committed) {
        committed.map(message -> 0L, Types.LONG).map(new Outside.Marking(marks, "post-commit")).uid("post-commit");
    }

    @Override
    public SinkWriter<Long> createWriter(WriterInitContext context) throws IOException {
        new Outside.Marking(marks, "writer").mark();
        return new Idle();
    }

    @Override
    public Committer<Long> createCommitter(CommitterInitContext context) throws IOException {
        new Outside.Marking(marks, "committer").mark();
        return new Idle();
    }

    @Override
    public SimpleVersionedSerializer<Long> getCommittableSerializer() {
        return new Idle();
    }

    /** Writes and commits nothing. */
    private static final class Idle
            implements CommittingSinkWriter<Long, Long>, Committer<Long>, SimpleVersionedSerializer<Long> {
        @Override
        public void write(Long number, Context context) {}

        @Override
        public void flush(boolean endOfInput) {}

        @Override
        public Collection<Long> prepareCommit() {
            return List.of();
        }

        @Override
        public void commit(Collection<CommitRequest<Long>> requests) {}

        @Override
        public void close() {}

        @Override
        public int getVersion() {
            return 1;
        }

        @Override
        public byte[] serialize(Long committable) {
            return new byte[0];
        }

        @Override
        public Long deserialize(int version, byte[] bytes) {
            return 0L;
        }
    }
}
