// Times Flink CEP on a job file and a file of events, and prints its timed passes as JSON.
//
// Each rule is a filter and a pattern operator. All are chained to the operator that reads the
// events, so they share one thread and nothing is serialised or copied between them.

import java.io.File;
import java.io.Serializable;
import java.lang.management.ManagementFactory;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.Map;
import org.apache.flink.api.common.typeinfo.Types;
import org.apache.flink.api.java.functions.KeySelector;
import org.apache.flink.cep.CEP;
import org.apache.flink.cep.functions.PatternProcessFunction;
import org.apache.flink.cep.pattern.Pattern;
import org.apache.flink.cep.pattern.conditions.IterativeCondition;
import org.apache.flink.cep.pattern.conditions.SimpleCondition;
import org.apache.flink.configuration.Configuration;
import org.apache.flink.shaded.jackson2.com.fasterxml.jackson.core.JsonFactory;
import org.apache.flink.shaded.jackson2.com.fasterxml.jackson.core.JsonParser;
import org.apache.flink.shaded.jackson2.com.fasterxml.jackson.core.JsonToken;
import org.apache.flink.shaded.jackson2.com.fasterxml.jackson.databind.JsonNode;
import org.apache.flink.shaded.jackson2.com.fasterxml.jackson.databind.ObjectMapper;
import org.apache.flink.streaming.api.datastream.DataStream;
import org.apache.flink.streaming.api.datastream.DataStreamUtils;
import org.apache.flink.streaming.api.environment.StreamExecutionEnvironment;
import org.apache.flink.streaming.api.operators.AbstractStreamOperator;
import org.apache.flink.streaming.api.operators.OneInputStreamOperator;
import org.apache.flink.streaming.api.watermark.Watermark;
import org.apache.flink.streaming.runtime.streamrecord.StreamRecord;
import org.apache.flink.util.Collector;

public class Peer {
    static final int LOAD_SECONDS = 60;
    /** Flink's default of 200 ms, at one event a millisecond. */
    static final int EVENTS_A_WATERMARK = 200;
    /** Each pass is this much later than the one before, so it finds no state left. */
    static final long MILLIS_A_PASS = 86_400_000;

    // The job runs in this JVM, so its operators reach these directly.
    static JsonNode job;
    static byte[][] events;
    static volatile boolean isLoaded;
    static Thread reader;
    static long count;
    static long digest;

    public static void main(String[] arguments) throws Exception {
        job = new ObjectMapper().readTree(new File(arguments[0]));
        events = Files.readAllLines(Path.of(arguments[1])).stream()
                .map(line -> line.getBytes(StandardCharsets.UTF_8))
                .toArray(byte[][]::new);
        Thread watch = new Thread(Peer::giveUpUnlessLoaded);
        watch.setDaemon(true);
        watch.start();

        var environment = StreamExecutionEnvironment.createLocalEnvironment(1, configuration());
        DataStream<Trade> trades = environment.fromSequence(0, 0)
                .transform("read", Types.POJO(Trade.class), new Reader());
        for (int id = 0; id < job.get("rules").size(); id++) {
            add(trades, id, job.get("rules").get(id));
        }
        environment.execute();
    }

    static Configuration configuration() {
        var configuration = new Configuration();
        for (String key : List.of("rest.address", "rest.bind-address", "jobmanager.rpc.address",
                "jobmanager.bind-host", "taskmanager.host", "taskmanager.bind-host")) {
            configuration.setString(key, "127.0.0.1");
        }
        configuration.setString("rest.bind-port", "0");
        configuration.setString("web.submit.enable", "false");
        configuration.setString("web.cancel.enable", "false");
        configuration.setString("pipeline.object-reuse", "true");
        configuration.setString("pipeline.max-parallelism", "1");
        configuration.setString("state.backend.type", "hashmap");
        return configuration;
    }

    static void giveUpUnlessLoaded() {
        try {
            Thread.sleep(LOAD_SECONDS * 1000L);
        } catch (InterruptedException interrupted) {
            return;
        }
        if (!isLoaded) {
            answer("{\"Err\":\"cannot load within a minute\"}");
        }
    }

    /** Ends at once, since shutting the cluster down takes seconds. */
    static void answer(String json) {
        System.out.println(json);
        Runtime.getRuntime().halt(0);
    }

    static void add(DataStream<Trade> trades, int id, JsonNode rule) {
        String kind = job.get("case").asText();
        Filter first = Filter.of(rule.get("first"));
        String follower = rule.get("follower").textValue();
        Pattern<Trade, Trade> pattern = Pattern.<Trade>begin("a");
        if (kind.equals("Counts")) {
            pattern = pattern.times(job.get("threshold").asInt());
            trades = trades.filter(first::takes);
        } else {
            pattern = pattern.where(SimpleCondition.of(first::takes));
            pattern = kind.equals("Absences") ? pattern.notFollowedBy("b") : pattern.followedBy("b");
            pattern = pattern.where(new Follows(follower));
            trades = trades.filter(trade -> first.takes(trade) || trade.symbol.equals(follower));
        }
        // Flink leaves out the end of the span.
        pattern = pattern.within(Duration.ofMillis(rule.get("millis").asLong() + 1));
        KeySelector<Trade, String> key =
                rule.get("key").asText().equals("symbol") ? trade -> trade.symbol : trade -> trade.venue;
        // Unlike `keyBy`, this does not break the chain.
        var keyed = DataStreamUtils.reinterpretAsKeyedStream(trades, key, Types.STRING);
        CEP.pattern(keyed, pattern)
                .inEventTime()
                .process(new Report(id, kind.equals("Sequences") ? "b" : "a"), Types.VOID);
    }

    public static class Trade {
        public String id;
        public long ts;
        public String symbol;
        public double price;
        public long volume;
        public String venue;
        /** A trade has at most four. */
        public String[] tags = new String[4];

        static Trade read(JsonFactory factory, byte[] json) throws Exception {
            var trade = new Trade();
            try (JsonParser parser = factory.createParser(json)) {
                parser.nextToken();
                for (String name; (name = parser.nextFieldName()) != null; ) {
                    parser.nextToken();
                    switch (name) {
                        case "id" -> trade.id = parser.getText();
                        case "ts" -> trade.ts = parser.getLongValue();
                        case "symbol" -> trade.symbol = parser.getText();
                        case "price" -> trade.price = parser.getDoubleValue();
                        case "volume" -> trade.volume = parser.getLongValue();
                        case "venue" -> trade.venue = parser.getText();
                        case "tags" -> {
                            for (int at = 0; parser.nextToken() != JsonToken.END_ARRAY; at++) {
                                trade.tags[at] = parser.getText();
                            }
                        }
                        default -> parser.skipChildren();
                    }
                }
            }
            return trade;
        }
    }

    record Filter(String symbol, double lowPrice, double highPrice, long lowVolume, long highVolume,
            ArrayList<String> venues, String tag) implements Serializable {
        static Filter of(JsonNode json) {
            var venues = new ArrayList<String>();
            json.get("venues").forEach(venue -> venues.add(venue.asText()));
            JsonNode price = json.get("price");
            JsonNode volume = json.get("volume");
            return new Filter(json.get("symbol").textValue(),
                    price.path(0).asDouble(Double.NEGATIVE_INFINITY),
                    price.path(1).asDouble(Double.POSITIVE_INFINITY),
                    volume.path(0).asLong(Long.MIN_VALUE), volume.path(1).asLong(Long.MAX_VALUE),
                    venues, json.get("tag").textValue());
        }

        boolean takes(Trade trade) {
            return trade.price >= lowPrice && trade.price <= highPrice
                    && (symbol == null || symbol.equals(trade.symbol))
                    && trade.volume >= lowVolume && trade.volume <= highVolume
                    && (venues.isEmpty() || venues.contains(trade.venue))
                    && (tag == null || Arrays.asList(trade.tags).contains(tag));
        }
    }

    static class Follows extends IterativeCondition<Trade> {
        final String symbol;

        Follows(String symbol) {
            this.symbol = symbol;
        }

        @Override
        public boolean filter(Trade trade, Context<Trade> context) throws Exception {
            if (symbol != null && !symbol.equals(trade.symbol)) {
                return false;
            }
            // An absence is also asked about its first trade, before that has been taken.
            var first = context.getEventsForPattern("a").iterator();
            return first.hasNext() && trade.volume > first.next().volume;
        }
    }

    /** Adds the last trade of one step to the answers, as `Answers::add` does. */
    static class Report extends PatternProcessFunction<Trade, Void> {
        final long rule;
        final String step;

        Report(long rule, String step) {
            this.rule = rule;
            this.step = step;
        }

        @Override
        public void processMatch(Map<String, List<Trade>> match, Context context, Collector<Void> out) {
            if (Thread.currentThread() != reader) {
                throw new IllegalStateException("the operators are not chained");
            }
            List<Trade> taken = match.get(step);
            String id = taken.get(taken.size() - 1).id;
            long hash = (rule + 1) << 8;
            for (int at = 0; at < id.length(); at++) {
                hash = (hash ^ id.charAt(at)) * 0x100000001b3L;
            }
            count++;
            digest += hash ^ (hash >>> 32);
        }
    }

    /** Takes its one input as the sign that the job is up, and then makes all passes. */
    static class Reader extends AbstractStreamOperator<Trade> implements OneInputStreamOperator<Long, Trade> {
        long offset;

        @Override
        public void processElement(StreamRecord<Long> start) throws Exception {
            isLoaded = true;
            reader = Thread.currentThread();
            passes(job.get("warm_seconds").asDouble());
            answer("{\"Ok\":" + passes(job.get("timed_seconds").asDouble()) + "}");
        }

        /** In this thread's time, which leaves out the collector and the compiler. */
        List<String> passes(double leastSeconds) throws Exception {
            var clock = ManagementFactory.getThreadMXBean();
            var passes = new ArrayList<String>();
            for (double spent = 0; passes.isEmpty() || spent < leastSeconds; ) {
                count = digest = 0;
                long began = clock.getCurrentThreadCpuTime();
                pass();
                double seconds = (clock.getCurrentThreadCpuTime() - began) / 1e9;
                spent += seconds;
                passes.add("{\"seconds\":" + seconds + ",\"answers\":{\"count\":" + count
                        + ",\"digest\":" + Long.toUnsignedString(digest) + "}}");
            }
            return passes;
        }

        void pass() throws Exception {
            var factory = new JsonFactory();
            var record = new StreamRecord<Trade>(null);
            long time = 0;
            for (int at = 0; at < events.length; at++) {
                Trade trade = Trade.read(factory, events[at]);
                time = trade.ts + offset;
                output.collect(record.replace(trade, time));
                if (at % EVENTS_A_WATERMARK == 0) {
                    output.emitWatermark(new Watermark(time));
                }
            }
            output.emitWatermark(new Watermark(time + MILLIS_A_PASS / 2));
            offset += MILLIS_A_PASS;
        }
    }
}
