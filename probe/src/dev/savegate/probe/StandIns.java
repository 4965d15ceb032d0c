package dev.savegate.probe;

import java.io.IOException;
import org.apache.flink.core.memory.DataOutputSerializer;

/** Makes an empty class for each that the job lacks. A POJO's snapshot can then be read, and tells its layout. */
final class StandIns extends ClassLoader {
    private static final int UTF8 = 1;
    private static final int CLASS = 7;

    private final boolean forAll;

    StandIns(ClassLoader job) {
        this(job, false);
    }

    /** @param forAll whether to make one even for a class that the job has */
    StandIns(ClassLoader job, boolean forAll) {
        super(job);
        this.forAll = forAll;
    }

    @Override
    protected Class<?> loadClass(String name, boolean resolve) throws ClassNotFoundException {
        boolean isReplaced = forAll && Classes.isUsers(name) && findLoadedClass(name) == null;
        return isReplaced ? findClass(name) : super.loadClass(name, resolve);
    }

    @Override
    protected Class<?> findClass(String name) throws ClassNotFoundException {
        if (!Classes.isUsers(name)) {
            throw new ClassNotFoundException(name);
        }
        DataOutputSerializer out = new DataOutputSerializer(128);
        try {
            out.writeInt(0xCAFEBABE);
            out.writeInt(52);
            out.writeShort(5);
            String[] names = {name.replace('.', '/'), "java/lang/Object"};
            for (int i = 0; i < names.length; i++) {
                out.writeByte(UTF8);
                out.writeUTF(names[i]);
                out.writeByte(CLASS);
                out.writeShort(2 * i + 1);
            }
            // Public, its own name, its superclass, and no interface, field, method or attribute.
            for (int word : new int[] {0x21, 2, 4, 0, 0, 0, 0}) {
                out.writeShort(word);
            }
        } catch (IOException tooLong) {
            throw new ClassNotFoundException(name, tooLong);
        }
        return defineClass(name, out.getSharedBuffer(), 0, out.length());
    }
}
