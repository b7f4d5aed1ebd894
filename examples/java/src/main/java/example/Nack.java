package example;

/** Works through a queue, handing failures back to Tarry so that they hold up nothing. */
public final class Nack {
    private Nack() {}

    static void handle(Delivery delivery) {
        try {
            Job.run(delivery.message());
        } catch (Exception e) {
            delivery.nack(e);
            return;
        }
        if (delivery.gated()) {
            delivery.ack();
        }
    }

    public static void main(String[] args) {
        if (args.length != 1) {
            System.err.println("usage: Nack QUEUE");
            System.exit(2);
        }
        new Worker().consume(args[0], Nack::handle);
    }
}
