package example;

/** Nack for a queue with share_group: any number of these share its partitions, and failures get Tarry's backoff. */
public final class ShareNack {
    private ShareNack() {}

    public static void main(String[] args) {
        if (args.length != 1) {
            System.err.println("usage: ShareNack QUEUE");
            System.exit(2);
        }
        new Worker().consumeShared(args[0], Nack::handle);
    }
}
