//! Each format, by example.

use serde_json::json;

use super::{Outcome, run};

#[test]
fn xml_gives_an_event_for_each_repeated_element() {
    let xml = r#"<?xml version="1.0"?><!-- export -->
<x:orders xmlns:x="urn:x">
  <x:order id="1" zip='02134'><tag>a</tag><tag>b</tag><price currency="EUR">1.50</price></x:order>
  <x:order id="2"><note>Tom &amp; <b>Jerry</b>&#33;</note><paid>true</paid><gone/><raw><![CDATA[<&>]]></raw></x:order>
</x:orders>"#;
    let events = json!([
        {"id": 1, "zip": "02134", "tag": ["a", "b"], "price": {"currency": "EUR", "text": 1.5}},
        {"id": 2, "note": {"b": "Jerry", "text": "Tom & Jerry!"}, "paid": true, "raw": "<&>"},
    ]);
    for name in ["a.xml", "-"] {
        run(name, xml, json!({})).gives(events.clone()).is_silent();
    }
}

#[test]
fn the_record_of_xml_is_found_or_named() {
    for (xml, events) in [
        (
            "<orders><order><i n='1'/><i n='2'/></order></orders>",
            json!([{"i": [{"n": 1}, {"n": 2}]}]),
        ),
        (
            "<order><id>1</id><tag>a</tag><tag>b</tag></order>",
            json!([{"id": 1, "tag": ["a", "b"]}]),
        ),
        (
            "<a><b><row n='1'/><row n='2'/></b></a>",
            json!([{"n": 1}, {"n": 2}]),
        ),
        (
            "<ids><id>1</id><id>2</id></ids>",
            json!([{"id": 1}, {"id": 2}]),
        ),
        ("<e n='1'/>\n<e n='2'/>", json!([{"n": 1}, {"n": 2}])),
        ("<data><row><n>1</n></row></data>", json!([{"n": 1}])),
        ("<orders>\n</orders>", json!([])),
    ] {
        run("a.xml", xml, json!({})).gives(events).is_silent();
    }
    let mixed = "<log><in u='a'/><out u='a'/><in u='b'/></log>";
    run("a.xml", mixed, json!({}))
        .gives(json!([{"u": "a"}, {"u": "b"}]))
        .warns("`out` is left out");
    run("a.xml", mixed, json!({"record": "out"}))
        .gives(json!([{"u": "a"}]))
        .is_silent();
    run("a.xml", mixed, json!({"record": "up"})).faults(&[(1, "no element `up`")]);
}

#[test]
fn a_broken_xml_record_costs_only_itself() {
    let xml = "<r>\n<e><n>1</n></e>\n<e><n>2</m></e>\n<e><n>a < b</n></e>\n<e n=4/>\n<e><n>5</n>\n<e><n>6</n></e>\n</r>";
    let outcome = run("a.xml", xml, json!({}));
    outcome.faults(&[
        (3, "closed as `m`"),
        (4, "&lt;"),
        (5, "attribute"),
        (6, "closed as `r`"),
    ]);
    assert_eq!(outcome.events, json!([{"n": 1}, {"n": 6}]));
    run("a.xml", "<r><e n='1'/><e n='2'/>\n", json!({})).faults(&[(2, "cut short")]);
}

#[test]
fn a_record_with_no_end_tag_does_not_take_a_long_file_with_it() {
    let xml = format!(
        "<r><e>{}</r>",
        format!("<e n='{}'/>", "x".repeat(1000)).repeat(2000)
    );
    let outcome = run("a.xml", xml, json!({"record": "e"}));
    assert_eq!(
        outcome
            .faults(&[(1, "no end tag")])
            .events
            .as_array()
            .unwrap()
            .len(),
        2000
    );
}

#[test]
fn xml_entities_are_bounded_and_stay_inside() {
    let laughs: String = (1..12)
        .map(|n| format!("<!ENTITY l{n} '{}'>", format!("&l{};", n - 1).repeat(10)))
        .collect();
    let many = "&l3;".repeat(1000);
    let xml = format!(
        "<!DOCTYPE r [<!ENTITY l0 'ha'>{laughs}<!ENTITY me '&me;'><!ENTITY out SYSTEM 'Cargo.toml'>]>\n\
         <r><e a='&l1;'/>\n<e a='&l11;'/>\n<e a='&me;'/>\n<e a='&out;'/>\n<e a='{many}'/>\n<e a='&eacute;?x&y=1'/></r>"
    );
    let outcome = run("a.xml", xml, json!({}));
    outcome.faults(&[
        (3, "4 KiB"),
        (4, "cannot be used"),
        (5, "never read"),
        (6, "too large"),
    ]);
    assert_eq!(
        outcome.events,
        json!([{"a": "ha".repeat(10)}, {"a": "é?x&y=1"}])
    );
}

#[test]
fn rss_and_atom_give_the_same_event() {
    let rss = r#"<rss version="2.0"><channel><title>News</title><item><media:title>no</media:title>
        <title>Oil &amp; gas</title><link>https://example.org/1</link><guid>1</guid>
        <description>&lt;p&gt;Prices &lt;b&gt;rose&lt;/b&gt;.&lt;/p&gt;</description><dc:creator>Ann</dc:creator>
        <pubDate>Tue, 01 Jan 2013 05:15:00 EST</pubDate><category>oil</category></item></channel></rss>"#;
    let atom = r#"<feed xmlns="http://www.w3.org/2005/Atom"><title>News</title><entry>
        <title type="html">Oil &amp;amp; gas</title><link rel="self" href="no"/><link href="https://example.org/1"/>
        <id>1</id><content type="xhtml"><div>Prices <b>rose</b>.</div></content><author><name>Ann</name></author>
        <updated>2013-01-01T11:15:00+01:00</updated><category term="oil"/></entry></feed>"#;
    for feed in [rss, atom] {
        run("a.xml", feed, json!({})).is_silent().gives(json!([{
            "time": "2013-01-01T10:15:00Z", "title": "Oil & gas", "link": "https://example.org/1",
            "body": "Prices rose.", "id": "1", "author": "Ann", "categories": ["oil"],
        }]));
    }
}

#[test]
fn a_page_is_what_its_reader_sees() {
    let html = "<!DOCTYPE html><title> Oil &amp;\n gas </title><style>p{}</style><script>if (a<b) x('<p>')</script>\
                <h1>Up</h1><p>Pri<b>ces</b>&nbsp;rose.<br>Again<table><tr><td>1<td>2</table>";
    run("-", html, json!({}))
        .gives(json!([{"title": "Oil & gas", "body": "Up\nPrices rose.\nAgain\n1 2"}]));
    let cyrillic = b"<meta charset=windows-1251><h1>\xE4\xE0</h1>";
    run("a.html", cyrillic, json!({}))
        .gives(json!([{"title": "да", "body": "да"}]))
        .is_silent();
    let text = "Oil, again\n\nPrices rose, and then fell, as ever.\nNobody knows why.";
    run("a.txt", text, json!({})).gives(json!([{"title": "Oil, again", "body": text}]));
}

#[test]
fn mail_is_read_alone_or_from_an_mbox() {
    let mail = "From: =?utf-8?q?Jos=C3=A9?= <jose@example.org>\nTo: a@example.org, B <b@example.org>\n\
                Subject: Hello\nDate: Tue, 1 Jan 2013 11:15:00 +0100\nContent-Type: multipart/mixed; boundary=b\n\n\
                --b\nContent-Type: text/plain; charset=iso-8859-1\nContent-Transfer-Encoding: quoted-printable\n\n\
                Gr=FC=DFe\nFrom me\n--b\nContent-Type: application/pdf; name=a.pdf\n\nx\n--b--\n";
    let event = json!({
        "time": "2013-01-01T10:15:00Z", "from": "jose@example.org", "from_name": "José",
        "to": ["a@example.org", "b@example.org"], "subject": "Hello", "body": "Grüße\nFrom me", "attachments": ["a.pdf"],
    });
    run("-", mail, json!({})).gives(json!([event]));
    let entry = format!(
        "From jose Tue Jan  1 10:15:00 2013\n{}\n",
        mail.replace("\nFrom me", "\n>From me")
    );
    run("-", entry.repeat(2), json!({})).gives(json!([event, event]));
}

#[test]
fn cloudevents_are_checked_and_their_data_decoded() {
    let events = r#"{"specversion":"1.0","id":"1","source":"s","type":"t","data_base64":"eyJuIjoxfQ=="}
{"specversion":"1.0","id":"2","source":"s"}"#;
    let outcome = run("-", events, json!({"format": "cloudevents"}));
    outcome.faults(&[(2, "no `type`")]);
    assert_eq!(
        outcome.events,
        json!([{"specversion": "1.0", "id": "1", "source": "s", "type": "t", "data": {"n": 1}}])
    );
}

#[test]
fn syslog_is_read_in_both_forms() {
    let lines = r#"Dec 31 23:59:59 gate sshd[24200]: Failed password, again
<34>Jan  1 00:00:01 gate su: failed
2014-01-01T01:00:02+01:00 gate last message repeated 2 times
nonsense
<165>1 2014-01-01T00:00:03.5Z gate app - ID47 [x@1 ip="a" ip="b" q="\"\]"] hi
<0>1 - - - - - -"#;
    let outcome = run("-", lines, json!({"year": 2013, "tz": "UTC"}));
    outcome.faults(&[(4, "is not syslog")]);
    assert_eq!(
        outcome.events,
        json!([
            {"time": "2013-12-31T23:59:59Z", "host": "gate", "app": "sshd", "pid": 24200, "message": "Failed password, again"},
            {"time": "2014-01-01T00:00:01Z", "host": "gate", "app": "su", "message": "failed", "facility": 4, "severity": 2},
            {"time": "2014-01-01T00:00:02Z", "host": "gate", "message": "last message repeated 2 times"},
            {"time": "2014-01-01T00:00:03.5Z", "host": "gate", "app": "app", "message": "hi", "facility": 20, "severity": 5,
             "msgid": "ID47", "data": {"x@1": {"ip": ["a", "b"], "q": "\"]"}}},
            {"message": "", "facility": 0, "severity": 0},
        ])
    );
}

#[test]
fn access_logs_are_read_with_their_usual_flaws() {
    let lines = r#"192.0.2.1 - ann [17/May/2015:12:05:03 +0200] "GET /a b?c HTTP/1.1" 200 7 "-" "x \"y\""
192.0.2.2 - - [17/May/2015:10:05:04 +0000] "\x16\x03" 400 -
example.org:80 ::1 - - [17/May/2015:10:05:05 +0000] "GET /" 304 0 "r" "cut sho"#;
    run("access.log.1", lines, json!({})).is_silent().gives(json!([
        {"time": "2015-05-17T10:05:03Z", "ip": "192.0.2.1", "user": "ann", "method": "GET", "path": "/a b?c",
         "protocol": "HTTP/1.1", "status": 200, "bytes": 7, "agent": "x \"y\""},
        {"time": "2015-05-17T10:05:04Z", "ip": "192.0.2.2", "request": "\\x16\\x03", "status": 400},
        {"time": "2015-05-17T10:05:05Z", "host": "example.org:80", "ip": "::1", "method": "GET", "path": "/",
         "status": 304, "bytes": 0, "referrer": "r", "agent": "cut sho"},
    ]));
}

#[test]
fn other_logs_are_pairs_groups_or_lines() {
    let outcome = run(
        "-",
        "n=1 id=\"7\" msg=\"a \\\"b\\\"\\n\" ok gone=\nn=2 msg=\"open",
        json!({}),
    );
    outcome.faults(&[(2, "never closed")]);
    assert_eq!(
        outcome.events,
        json!([{"n": 1, "id": "7", "msg": "a \"b\"\n", "ok": true}])
    );

    let log = "[2013-01-01 11:15:00,5] WARN 3 disks\nat Main.java";
    let regex = r"^\[(?<time>.*?)\] (?<level>\w+) (?<n>\d+)";
    let outcome = run("a.log", log, json!({"regex": regex, "tz": "+01:00"}));
    outcome.faults(&[(2, "does not fit --regex")]);
    assert_eq!(
        outcome.events,
        json!([{"time": "2013-01-01T10:15:00.5Z", "level": "WARN", "n": 3}])
    );
    run("a.log", "[INFO] up\n\ndown", json!({}))
        .gives(json!([{"message": "[INFO] up"}, {"message": "down"}]))
        .warns("--regex");
}

#[test]
fn what_copying_adds_is_taken_off() {
    let event = json!([{"level": "warn", "n": 1}]);
    for text in [
        "\x1B[33mlevel\x1B[0m=warn n=1",
        "level=warn\u{A0}n=1",
        "```csv\nlevel,n\nwarn,1\n```",
    ] {
        run("-", text, json!({})).gives(event.clone()).is_silent();
    }
}

#[test]
fn a_title_above_the_header_is_passed_with_a_warning() {
    for title in [
        "Sales\n",
        "Sales;;\n;;\n",
        "# one, two\n# three\n",
        "Exported;2013-01-01\nBy;Ann\n\n",
        "Place;;\n",
    ] {
        run("a.csv", format!("{title}a;b;c\n1,5;x;2\n"), json!({}))
            .gives(json!([{"a": 1.5, "b": "x", "c": 2}]))
            .warns("--header");
    }
    run("a.csv", "x,y\na,b\n1,2", json!({"header": 2}))
        .gives(json!([{"a": 1, "b": 2}]))
        .is_silent();
    run("a.csv", ",a\n0,x", json!({}))
        .gives(json!([{"": 0, "a": "x"}]))
        .is_silent();
    run("a.csv", "a,b\n1,2,3\n4,5,6", json!({})).faults(&[(2, "cells"), (3, "cells")]);
}

#[test]
fn the_decimal_mark_is_proved_told_or_doubted() {
    let column = |cells: &str, settings| -> Outcome {
        run(
            "a.csv",
            format!("a;b\n{};x", cells.replace(' ', ";x\n")),
            settings,
        )
    };
    column("1.400 1.234,5 −2", json!({}))
        .gives_at("a", json!([1400, 1234.5, -2]))
        .is_silent();
    column("1,400 1,234.5", json!({}))
        .gives_at("a", json!([1400, 1234.5]))
        .is_silent();
    column("1\u{A0}234,5 1'000", json!({}))
        .gives_at("a", json!([1234.5, 1000]))
        .is_silent();
    column("1.400", json!({}))
        .gives_at("a", json!([1.4]))
        .warns("--decimal");
    column("1.400 192.168.100.200", json!({"decimal": ","}))
        .gives_at("a", json!([1400, "192.168.100.200"]));
    run("a.csv", "a,b\n\"1,5\",1.400", json!({}))
        .gives(json!([{"a": "1,5", "b": 1.4}]))
        .warns("--decimal");
}

#[test]
fn cells_that_may_be_misread_draw_a_warning() {
    for (cell, advice) in [
        ("$7", "-1234.5"),
        ("(2)", "-1234.5"),
        ("2-", "-1234.5"),
        ("１２", "-1234.5"),
        ("3 kg", "-1234.5"),
        ("NA", "--null"),
    ] {
        run("a.csv", format!("a,b\n1,x\n{cell},x"), json!({})).warns(advice);
    }
    run("a.csv", "a,b\n1,NA\nNA,TRUE", json!({"null": ["NA"]}))
        .gives(json!([{"a": 1}, {"b": true}]))
        .is_silent();
    run("a.csv", "a,b\nx,1\nTotal,1", json!({})).warns("totals");
    run("a.csv", "a,b\nx,31/01/2013", json!({})).warns("not as a date");
    run(
        "a.csv",
        "zip,ip,day,flight\n02134,10.0.0.1,2013-01-01,B6 179\n10001,::1,2013-01-02,-",
        json!({}),
    )
    .is_silent();
}

#[test]
fn code_pages_are_told_declared_or_doubted() {
    run("a.csv", b"a,b\n1,caf\xE9 \x80", json!({}))
        .gives_at("b", json!(["café €"]))
        .warns("--encoding");
    run("a.csv", b"a,b\n1,\xE4\xE0", json!({"encoding": "cp1251"}))
        .gives_at("b", json!(["да"]))
        .is_silent();
    run("a.csv", b"a,b\n1,caf\xC3\xA9\n2,caf\xE9", json!({})).faults(&[(3, "--encoding")]);
    let xml = b"<?xml version='1.0' encoding='windows-1251'?><e a='\xE4\xE0'/>";
    run("a.xml", xml, json!({}))
        .gives_at("a", json!(["да"]))
        .is_silent();
    run(
        "a.xml",
        "<?xml version='1.0' encoding='UTF-16'?><e a='é'/>",
        json!({}),
    )
    .gives_at("a", json!(["é"]));
}

#[test]
fn the_attributes_around_xml_records_are_kept_or_told_of() {
    run("a.xml", "<order id='1'><item sku='a'/></order>", json!({}))
        .gives(json!([{"id": 1, "item": {"sku": "a"}}]))
        .is_silent();
    run(
        "a.xml",
        "<r><day d='1'><row a='1'/><row a='2'/></day></r>",
        json!({}),
    )
    .warns("`day` is left out");
    let atom =
        "<feed><entry><content type='xhtml'><div><p>a</p><p>b</p></div></content></entry></feed>";
    run("a.atom", atom, json!({})).gives_at("body", json!(["a\nb"]));
}

#[test]
fn numbers_may_lack_a_digit_or_have_a_plus() {
    run("a.csv", "a,b,c,d,e\n.25,-.5,+5,5.,+4930123456", json!({}))
        .gives(json!([{"a": 0.25, "b": -0.5, "c": 5, "d": 5, "e": "+4930123456"}]));
    run("a.csv", "a,b\n10,x\n09,x", json!({})).warns("leading zero");
}

#[test]
fn commas_do_not_make_a_table_of_a_log_or_a_letter() {
    run(
        "a.log",
        "INFO 10:15:00,123 up\nWARN 10:15:01,456 down",
        json!({}),
    )
    .warns("--regex");
    run("a.txt", "Dear Bob, hello\nRegards, Ann", json!({}))
        .gives_at("title", json!(["Dear Bob, hello"]));
}

#[test]
fn a_missing_header_is_told_of_or_supplied() {
    run("a.csv", "ann,30\nbob,25", json!({})).warns("--columns");
    run("a.csv", "ann,30", json!({})).faults(&[(1, "--columns")]);
    run("-", "ann,30", json!({"columns": ["name", "age"]}))
        .gives(json!([{"name": "ann", "age": 30}]))
        .is_silent();
    run("a.csv", "# today, by ann\na,b\nx,y", json!({}))
        .gives(json!([{"a": "x", "b": "y"}]))
        .warns("--header");
}

#[test]
fn careless_mail_is_read_like_any_other_text() {
    let links = "http://example.org/message/1\n".repeat(101);
    let mut mail = b"From a Thu Jan 31 10:15:00 2013\nSubject: Gr\xFC\xDFe\nDate: Thu, 31 Jan 2013 11:15:00 CET\n\nhi\n\nFrom 10:00 we meet\n".to_vec();
    mail.extend(links.bytes());
    run("a.mbox", mail, json!({}))
        .gives_at("subject", json!(["Grüße"]))
        .gives_at("time", json!(["2013-01-31T10:15:00Z"]))
        .warns("--encoding");
}
