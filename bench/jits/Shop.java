import java.io.IOException;
import java.util.*;
import java.util.stream.*;
import javax.servlet.http.*;
import org.eclipse.jetty.server.*;
import org.eclipse.jetty.servlet.*;

/** A Jetty service. It prints its port. */
public class Shop extends HttpServlet {
    record Item(String name, int cents) {}

    @Override
    protected void doGet(HttpServletRequest request, HttpServletResponse response) throws IOException {
        Map<String, Integer> totals = IntStream.range(0, Integer.parseInt(request.getParameter("items")))
            .mapToObj(i -> new Item(String.format("item-%d", i * 7919 % 13), i))
            .collect(Collectors.groupingBy(Item::name, TreeMap::new, Collectors.summingInt(Item::cents)));
        response.setContentType("text/plain");
        response.getWriter().println(totals);
    }

    public static void main(String[] args) throws Exception {
        Server server = new Server(new java.net.InetSocketAddress("127.0.0.1", 0));
        ServletContextHandler context = new ServletContextHandler();
        context.addServlet(new ServletHolder(new Shop()), "/cart");
        server.setHandler(context);
        server.start();
        System.out.println(((ServerConnector) server.getConnectors()[0]).getLocalPort());
    }
}
