package catalog;

import java.net.InetSocketAddress;
import java.util.List;
import java.util.Map;
import org.apache.hadoop.conf.Configuration;
import org.apache.iceberg.PartitionSpec;
import org.apache.iceberg.Schema;
import org.apache.iceberg.catalog.TableIdentifier;
import org.apache.iceberg.hadoop.HadoopCatalog;
import org.apache.iceberg.rest.RESTCatalogAdapter;
import org.apache.iceberg.rest.RESTCatalogServlet;
import org.apache.iceberg.types.Types;
import org.eclipse.jetty.server.Server;
import org.eclipse.jetty.servlet.ServletContextHandler;
import org.eclipse.jetty.servlet.ServletHolder;

/**
 * Iceberg's own REST catalog on loopback, with the tables of the job in {@code lake}. Its argument is the
 * warehouse. It prints its URL, and ends with its input.
 */
public final class Main {
    private Main() {}

    public static void main(String[] args) throws Exception {
        HadoopCatalog tables = new HadoopCatalog(new Configuration(), args[0]);
        Schema schema = new Schema(Types.NestedField.optional(1, "number", Types.LongType.get()));
        for (String name : List.of("older", "newer")) {
            Map<String, String> format = Map.of("write.format.default", "avro");
            tables.createTable(TableIdentifier.of("shop", name), schema, PartitionSpec.unpartitioned(), format);
        }
        ServletContextHandler context = new ServletContextHandler();
        context.addServlet(new ServletHolder(new RESTCatalogServlet(new RESTCatalogAdapter(tables))), "/*");
        Server server = new Server(new InetSocketAddress("127.0.0.1", 0));
        server.setHandler(context);
        server.start();
        System.out.println(server.getURI());
        System.in.readAllBytes();
        Runtime.getRuntime().halt(0);
    }
}
