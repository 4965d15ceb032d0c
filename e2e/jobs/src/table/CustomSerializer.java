package table;

import java.io.IOException;
import org.apache.flink.api.common.typeutils.SimpleTypeSerializerSnapshot;
import org.apache.flink.api.common.typeutils.TypeSerializerSnapshot;
import org.apache.flink.api.common.typeutils.base.TypeSerializerSingleton;
import org.apache.flink.core.memory.DataInputView;
import org.apache.flink.core.memory.DataOutputView;

/** Claims to be compatible with itself, although the next jar puts a header before each value. */
public final class CustomSerializer extends TypeSerializerSingleton<Long> {
    private static final long serialVersionUID = 1;

    public static final class Snapshot extends SimpleTypeSerializerSnapshot<Long> {
        public Snapshot() {
            super(CustomSerializer::new);
        }
    }

    @Override
    public void serialize(Long value, DataOutputView out) throws IOException {
        out.writeBytes(Model.HEADER);
        out.writeLong(value);
    }

    @Override
    public Long deserialize(DataInputView in) throws IOException {
        for (char expected : Model.HEADER.toCharArray()) {
            if (in.readByte() != expected) {
                throw new IOException("the value has no header");
            }
        }
        return in.readLong();
    }

    @Override
    public Long deserialize(Long reuse, DataInputView in) throws IOException {
        return deserialize(in);
    }

    @Override
    public void copy(DataInputView in, DataOutputView out) throws IOException {
        serialize(deserialize(in), out);
    }

    @Override
    public Long copy(Long value) {
        return value;
    }

    @Override
    public Long copy(Long value, Long reuse) {
        return value;
    }

    @Override
    public Long createInstance() {
        return 0L;
    }

    @Override
    public boolean isImmutableType() {
        return true;
    }

    @Override
    public int getLength() {
        return -1;
    }

    @Override
    public TypeSerializerSnapshot<Long> snapshotConfiguration() {
        return new Snapshot();
    }
}
