/** Formats the storage of a broker, unless that was done, and runs it, all in one JVM. */
public class Broker {
  public static void main(String[] arguments) throws Exception {
    String[] format = {
      "format", "--ignore-formatted", "--cluster-id", "bGFrZWdhdGUtdGVzdHMtMQ", "-c", arguments[0]
    };
    int status = kafka.tools.StorageTool.execute(format, System.out);
    if (status != 0) System.exit(status);
    kafka.Kafka.main(arguments);
  }
}
