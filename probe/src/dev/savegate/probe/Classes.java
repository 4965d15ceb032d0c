package dev.savegate.probe;

import java.lang.reflect.Field;
import java.lang.reflect.Method;
import java.lang.reflect.Modifier;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.HashSet;
import java.util.List;
import java.util.Set;

/** Whose a class is, and reflection for what differs between Flink versions or is private. */
final class Classes {
    static final String FLINK = "org.apache.flink.";

    private static final ClassValue<Set<String>> SUPERTYPES = new ClassValue<Set<String>>() {
        @Override
        protected Set<String> computeValue(Class<?> type) {
            Set<String> names = new HashSet<>();
            names.add(type.getName());
            if (type.getSuperclass() != null) {
                names.addAll(get(type.getSuperclass()));
            }
            for (Class<?> implemented : type.getInterfaces()) {
                names.addAll(get(implemented));
            }
            return names;
        }
    };

    private Classes() {}

    static boolean isPlatform(String name) {
        return startsWithAny(name, "java.", "javax.", "jdk.", "sun.", "com.sun.");
    }

    static boolean isUsers(String name) {
        return !isPlatform(name)
                && !startsWithAny(name, FLINK, "scala.", "kotlin.", "dev.savegate.probe.");
    }

    static boolean startsWithAny(String name, String... prefixes) {
        for (String prefix : prefixes) {
            if (name.startsWith(prefix)) {
                return true;
            }
        }
        return false;
    }

    /** The names of the class and of all that it extends or implements. */
    static Set<String> supertypes(Class<?> type) {
        return SUPERTYPES.get(type);
    }

    /** By simple name, as Flink 2 moved many of its types to other packages. */
    static boolean isFlinks(Class<?> type, String... simpleNames) {
        for (String name : supertypes(type)) {
            if (isFlinks(name, simpleNames)) {
                return true;
            }
        }
        return false;
    }

    static boolean isFlinks(String name, String... simpleNames) {
        int start = Math.max(name.lastIndexOf('.'), name.lastIndexOf('$')) + 1;
        return name.startsWith(FLINK) && Arrays.asList(simpleNames).contains(name.substring(start));
    }

    /** Without the number and address that the JVM gives a lambda. */
    static String stableName(Class<?> type) {
        return type.getName().replaceFirst("(\\$\\$Lambda).*", "$1");
    }

    /** The instance fields that the class and its superclasses outside the JDK declare. */
    static List<Field> fields(Class<?> type) {
        List<Field> fields = new ArrayList<>();
        for (Class<?> c = type; c != null && !isPlatform(c.getName()); c = c.getSuperclass()) {
            try {
                for (Field field : c.getDeclaredFields()) {
                    if (!Modifier.isStatic(field.getModifiers())) {
                        fields.add(field);
                    }
                }
            } catch (LinkageError ignored) {
                // A field's type is an optional dependency that the job does not carry.
            }
        }
        return fields;
    }

    /** Null if it cannot be read. */
    static Object read(Field field, Object owner) {
        try {
            field.setAccessible(true);
            return field.get(owner);
        } catch (IllegalAccessException | RuntimeException unreadable) {
            return null;
        }
    }

    /** Null if there is no such field. */
    static Object field(Object owner, String name) {
        for (Field field : fields(owner.getClass())) {
            if (field.getName().equals(name)) {
                return read(field, owner);
            }
        }
        return null;
    }

    /** Null if there is no such field. */
    static Object staticField(Class<?> type, String name) {
        for (Class<?> c = type; c != null; c = c.getSuperclass()) {
            for (Field field : c.getDeclaredFields()) {
                if (field.getName().equals(name)) {
                    return read(field, null);
                }
            }
        }
        return null;
    }

    /** Calls the public method of this name that takes these arguments. */
    static Object call(Object target, String name, Object... args) throws ReflectiveOperationException {
        for (Method method : target.getClass().getMethods()) {
            if (method.getName().equals(name) && accepts(method.getParameterTypes(), args)) {
                method.setAccessible(true);
                return method.invoke(target, args);
            }
        }
        throw new NoSuchMethodException(target.getClass().getName() + "." + name);
    }

    private static boolean accepts(Class<?>[] parameters, Object[] args) {
        boolean fits = parameters.length == args.length;
        for (int i = 0; fits && i < args.length; i++) {
            fits = parameters[i].isInstance(args[i]);
        }
        return fits;
    }
}
