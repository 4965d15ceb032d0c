package dev.savegate.probe;

import java.lang.reflect.Array;
import java.lang.reflect.InvocationHandler;
import java.lang.reflect.InvocationTargetException;
import java.lang.reflect.Method;
import java.lang.reflect.Proxy;
import java.util.HashMap;
import java.util.Map;
import java.util.Optional;
import java.util.function.Function;

/** Implements an interface by method names, so that it fits whichever methods a Flink version has. */
final class Stub<T> implements InvocationHandler {
    /** Sees a call's result, and returns what the caller gets. */
    interface Amendment {
        Object apply(Object[] args, Object result) throws Exception;
    }

    private final Class<T> type;
    private final Object delegate;
    private final Map<String, Function<Object[], Object>> answers = new HashMap<>();
    private final Map<String, Amendment> amendments = new HashMap<>();

    private Stub(Class<T> type, Object delegate) {
        this.type = type;
        this.delegate = delegate;
    }

    /** Methods without an answer do nothing, and a getter returns what its setter was given. */
    static <T> Stub<T> of(Class<T> type) {
        return new Stub<>(type, null);
    }

    /** Methods without an answer go to the delegate. */
    static <T> Stub<T> around(Class<T> type, Object delegate) {
        return new Stub<>(type, delegate);
    }

    Stub<T> returns(String method, Object value) {
        return answers(method, args -> value);
    }

    Stub<T> answers(String method, Function<Object[], Object> answer) {
        answers.put(method, answer);
        return this;
    }

    Stub<T> amends(String method, Amendment amendment) {
        amendments.put(method, amendment);
        return this;
    }

    T build() {
        return type.cast(Proxy.newProxyInstance(type.getClassLoader(), new Class<?>[] {type}, this));
    }

    @Override
    public Object invoke(Object proxy, Method method, Object[] args) throws Throwable {
        String name = method.getName();
        if (answers.containsKey(name)) {
            return answers.get(name).apply(args);
        }
        if (method.getDeclaringClass() == Object.class) {
            return name.equals("equals") ? proxy == args[0] : method.invoke(this, args);
        }
        if (delegate != null) {
            try {
                Object result = method.invoke(delegate, args);
                return amendments.containsKey(name) ? amendments.get(name).apply(args, result) : result;
            } catch (InvocationTargetException thrown) {
                throw thrown.getCause();
            }
        }
        if (name.startsWith("set") && args != null) {
            returns("get" + name.substring(3), args[0]);
        }
        return nothing(method.getReturnType());
    }

    private static Object nothing(Class<?> type) {
        if (type.isArray()) {
            return Array.newInstance(type.getComponentType(), 0);
        }
        if (type.isPrimitive() && type != void.class) {
            return Array.get(Array.newInstance(type, 1), 0);
        }
        return type == Optional.class ? Optional.empty() : null;
    }
}
