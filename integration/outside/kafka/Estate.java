import java.net.InetAddress;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.Map;
import java.util.Properties;
import org.apache.kafka.clients.admin.Admin;
import org.apache.kafka.common.Uuid;
import org.apache.kafka.common.acl.AclBindingFilter;
import org.apache.kafka.common.acl.AclOperation;
import org.apache.kafka.common.metrics.Metrics;
import org.apache.kafka.common.metrics.internals.PluginMetricsImpl;
import org.apache.kafka.common.resource.PatternType;
import org.apache.kafka.common.resource.ResourcePattern;
import org.apache.kafka.common.resource.ResourceType;
import org.apache.kafka.common.security.auth.KafkaPrincipal;
import org.apache.kafka.common.security.auth.SecurityProtocol;
import org.apache.kafka.common.utils.Exit;
import org.apache.kafka.common.utils.SecurityUtils;
import org.apache.kafka.common.utils.Utils;
import org.apache.kafka.metadata.authorizer.StandardAcl;
import org.apache.kafka.metadata.authorizer.StandardAuthorizer;
import org.apache.kafka.server.authorizer.Action;
import org.apache.kafka.server.authorizer.AuthorizableRequestContext;

/** Runs Kafka's own tools and its authorizer on each line of a file, in one JVM, since each start takes a second. */
public class Estate {
    record Client(KafkaPrincipal principal, InetAddress clientAddress) implements AuthorizableRequestContext {
        public String listenerName() { return ""; }
        public SecurityProtocol securityProtocol() { return SecurityProtocol.SASL_SSL; }
        public int requestType() { return 0; }
        public int requestVersion() { return 0; }
        public String clientId() { return ""; }
        public int correlationId() { return 0; }
    }

    public static void main(String[] arguments) throws Exception {
        List<String> lines = Files.readAllLines(Path.of(arguments[1]));
        if (arguments[0].equals("run")) {
            run(lines);
        } else {
            ask(lines, arguments[3]);
        }
    }

    /** A line has a tool's class and its arguments. */
    static void run(List<String> lines) throws Exception {
        Exit.setExitProcedure((code, message) -> {
            if (code != 0) Runtime.getRuntime().halt(code);
        });
        for (String line : lines) {
            String[] parts = line.split(" ", 2);
            Class.forName(parts[0]).getMethod("main", String[].class).invoke(null, (Object) parts[1].split(" "));
        }
    }

    /** A line has a principal, an address, a resource's type and name, and an operation. */
    static void ask(List<String> lines, String brokers) throws Exception {
        Properties login = Utils.loadProps("client.properties");
        login.put("bootstrap.servers", brokers);
        try (Admin admin = Admin.create(login); StandardAuthorizer authorizer = new StandardAuthorizer()) {
            authorizer.configure(Map.of("allow.everyone.if.no.acl.found", "true"));
            authorizer.withPluginMetrics(new PluginMetricsImpl(new Metrics(), Map.of()));
            admin.describeAcls(AclBindingFilter.ANY).values().get()
                .forEach(acl -> authorizer.addAcl(Uuid.randomUuid(), StandardAcl.fromAclBinding(acl)));
            authorizer.completeInitialLoad();
            for (String line : lines) {
                String[] parts = line.split(" ");
                Client client = new Client(SecurityUtils.parseKafkaPrincipal(parts[0]), InetAddress.getByName(parts[1]));
                ResourcePattern resource = new ResourcePattern(ResourceType.fromString(parts[2]), parts[3], PatternType.LITERAL);
                AclOperation operation = AclOperation.fromString(parts[4].replace("Configs", "_configs"));
                Action action = new Action(operation, resource, 1, false, false);
                System.out.println("answer " + authorizer.authorize(client, List.of(action)).get(0));
            }
        }
    }
}
