package dev.savegate.probe;

import java.io.File;
import java.io.IOException;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.Map;
import org.apache.flink.runtime.state.CompositeKeySerializationUtils;
import org.apache.flink.util.FileUtils;
import org.rocksdb.ColumnFamilyDescriptor;
import org.rocksdb.ColumnFamilyHandle;
import org.rocksdb.ColumnFamilyOptions;
import org.rocksdb.DBOptions;
import org.rocksdb.RocksDB;
import org.rocksdb.RocksDBException;
import org.rocksdb.RocksIterator;

/** Reads a checkpoint of RocksDB from a copy on the local disk. Its keys and values are canonical as they are. */
final class RocksDbFiles {
    /** Flink appends to a list by merging. */
    private static final String MERGE_OPERATOR = "stringappendtest";
    /** Each open file keeps its index in memory. */
    private static final int MOST_OPEN_FILES = 64;

    private RocksDbFiles() {}

    static void read(StateInput in, Header saved, int maxParallelism, KeyedEntries out) throws IOException {
        File directory = Files.createTempDirectory("savegate-rocksdb").toFile();
        try {
            for (Map<?, ?> file : in.files) {
                try (StateInput part = new StateInput((Map<?, ?>) file.get("stream"))) {
                    String name = new File((String) file.get("name")).getName();
                    Files.copy(part.open(0, false), new File(directory, name).toPath());
                }
            }
            scan(directory, in, saved, maxParallelism, out);
        } catch (RocksDBException unreadable) {
            throw new IOException(unreadable);
        } finally {
            FileUtils.deleteDirectoryQuietly(directory);
        }
    }

    private static void scan(File directory, StateInput in, Header saved, int maxParallelism, KeyedEntries out)
            throws IOException, RocksDBException {
        RocksDB.loadLibrary();
        byte[] prefix = new byte[CompositeKeySerializationUtils.computeRequiredBytesInKeyGroupPrefix(maxParallelism)];
        List<ColumnFamilyHandle> handles = new ArrayList<>();
        List<RocksIterator> states = new ArrayList<>();
        try (DBOptions options = new DBOptions(); ColumnFamilyOptions merging = new ColumnFamilyOptions()) {
            options.setMaxOpenFiles(MOST_OPEN_FILES);
            merging.setMergeOperatorName(MERGE_OPERATOR);
            List<ColumnFamilyDescriptor> families = new ArrayList<>();
            saved.states.forEach(info -> families.add(new ColumnFamilyDescriptor(info.name.getBytes(StandardCharsets.UTF_8), merging)));
            families.add(new ColumnFamilyDescriptor(RocksDB.DEFAULT_COLUMN_FAMILY, merging));
            try (RocksDB database = RocksDB.openReadOnly(options, directory.getPath(), families, handles)) {
                try {
                    handles.subList(0, saved.states.size()).forEach(handle -> states.add(database.newIterator(handle)));
                    // After a rescale the files may hold other subtasks' groups too.
                    for (int group = in.firstGroup; group < in.firstGroup + in.offsets.length; group++) {
                        CompositeKeySerializationUtils.serializeKeyGroup(group, prefix);
                        for (int state = 0; state < states.size(); state++) {
                            scanGroup(states.get(state), prefix, state, out);
                        }
                    }
                } finally {
                    states.forEach(RocksIterator::close);
                    handles.forEach(ColumnFamilyHandle::close);
                }
            }
        }
    }

    private static void scanGroup(RocksIterator entries, byte[] prefix, int state, KeyedEntries out)
            throws IOException, RocksDBException {
        for (entries.seek(prefix); entries.isValid(); entries.next()) {
            byte[] key = entries.key();
            if (!Arrays.equals(prefix, Arrays.copyOf(key, prefix.length))) {
                return;
            }
            out.accept(state, key, entries.value());
        }
        // An error looks like the end.
        entries.status();
    }
}
