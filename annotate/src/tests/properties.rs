//! What is written by a format's rules is read back, and no mangling of it breaks a reader.

use proptest::collection::{btree_map, vec};
use proptest::prelude::*;
use proptest::sample::{Index, select};
use serde_json::{Value, json};

use super::{options, read_with, run, save, saved, seeded};

/// It begins and ends with a letter, so that it is neither typed nor trimmed.
const TEXT: &str = r#"x[a <>&'"\\=\[\],;é😀]{0,6}y"#;

const SAMPLES: [(&str, &str); 11] = [
    (
        "csv",
        "Title\n\ntime;a;\"b\"\n03/04/2013 10:15;1.400;\"x\ny\"\n13/04/2013;1,5;TRUE\n",
    ),
    (
        "xml",
        "<?xml version='1.0'?><!DOCTYPE r [<!ENTITY e 'x'>]><r><e a='&e;'><b>1</b><![CDATA[]]></e><!-- c --><e/></r>",
    ),
    (
        "feed",
        "<rss><item><title>a</title><description>&lt;p&gt;b</description><pubDate>1 Jan 2013 10:15 EST</pubDate></item></rss>",
    ),
    ("html", "<title>a</title><script>b</script><h1>c&amp;d</h1>"),
    ("text", "# a\n\nb"),
    (
        "mail",
        "From a 1:1\nFrom: a@b\nDate: 1 Jan 2013 10:15 +0100\n\n>From x\n\nFrom b 1:1\nSubject: =?utf-8?q?=C3?=\n\ny",
    ),
    (
        "cloudevents",
        r#"{"specversion":"1.0","id":"1","source":"s","type":"t","data_base64":"e30="}"#,
    ),
    (
        "syslog",
        "<1>Jan  1 10:15:00 h a[1]: m\n<1>1 2013-01-01T10:15:00Z h a 1 - [x a=\"\\]\"] m",
    ),
    (
        "access",
        "::1 - u [17/May/2015:10:05:03 +0000] \"GET / HTTP/1.1\" 200 7 \"r\" \"a\\\"\"",
    ),
    ("logfmt", "time=\"Jan 1st, 2013 1:15 pm\" a=1 b=\"x\\\"\" c"),
    ("lines", "a\n\nb"),
];

fn record() -> impl Strategy<Value = Value> {
    let scalar = prop_oneof![
        any::<i32>().prop_map(Value::from),
        any::<bool>().prop_map(Value::from),
        TEXT.prop_map(Value::from)
    ];
    btree_map("[a-d]{1,2}", scalar, 1..4).prop_map(Value::from_iter)
}

fn tree() -> impl Strategy<Value = Value> {
    record().prop_recursive(3, 10, 3, |inner| {
        let field = prop_oneof![inner.clone(), vec(inner, 2..4).prop_map(Value::from)];
        btree_map("[a-d]", field, 1..3).prop_map(Value::from_iter)
    })
}

fn plain(value: &Value) -> String {
    value.as_str().map_or(value.to_string(), str::to_owned)
}

fn as_xml(name: &str, value: &Value, attributes: bool) -> String {
    let escaped = |value| {
        plain(value)
            .replace('&', "&amp;")
            .replace('<', "&lt;")
            .replace('"', "&#34;")
    };
    match value {
        Value::Array(list) => list.iter().map(|it| as_xml(name, it, attributes)).collect(),
        Value::Object(fields) => {
            let (mut inside, mut tag) = (String::new(), name.to_owned());
            for (key, value) in fields {
                match attributes && !value.is_object() && !value.is_array() {
                    true => tag += &format!("\n {key} = \"{}\"", escaped(value)),
                    false => inside += &as_xml(key, value, attributes),
                }
            }
            format!("<{tag}>\n{inside}<!-- > --></{name} >")
        }
        _ => format!("<{name}>{}</{name}>", escaped(value)),
    }
}

fn backslashed(text: &str, these: &[char]) -> String {
    text.chars()
        .flat_map(|c| these.contains(&c).then_some('\\').into_iter().chain([c]))
        .collect()
}

proptest! {
    #![proptest_config(seeded(256))]

    #[test]
    fn xml_reads_back(events in vec(tree(), 1..4), attributes in any::<bool>(), way in saved()) {
        let text = format!("<rows>{}</rows>", as_xml("row", &json!(events), attributes));
        run("-", save(&text, way), json!({})).gives(json!(events)).is_silent();
    }

    #[test]
    fn logfmt_reads_back(events in vec(record(), 1..4), way in saved()) {
        let pairs = |event: &Value| event.as_object().unwrap().iter().map(|(key, value)| format!("{key}={value} ")).collect();
        let lines: Vec<String> = events.iter().map(pairs).collect();
        run("-", save(&lines.join("\n"), way), json!({})).gives(json!(events)).is_silent();
    }

    #[test]
    fn syslog_reads_back(priority in 0..192_u8, pid in any::<u16>(), [message, note] in [TEXT, TEXT], way in saved()) {
        let escaped = backslashed(&note, &['"', '\\', ']']);
        let text = format!(
            "<{priority}>Jan  1 10:15:00 h a[{pid}]: {message}\n\
             <{priority}>1 2013-01-01T10:15:00Z h a {pid} - [x n=\"{escaped}\"] {message}"
        );
        let old = json!({
            "time": "2013-01-01T10:15:00Z", "host": "h", "app": "a", "pid": pid, "message": message,
            "facility": priority / 8, "severity": priority % 8,
        });
        let mut new = old.clone();
        new["data"] = json!({"x": {"n": note}});
        run("-", save(&text, way), json!({"year": 2013})).gives(json!([old, new]));
    }

    #[test]
    fn an_access_log_reads_back(texts in [TEXT, TEXT, TEXT], status in 100..600, bytes in any::<u32>(), way in saved()) {
        let [path, referrer, agent] = texts.each_ref().map(|text| backslashed(text, &['"', '\\']));
        let line = format!(r#"::1 - - [01/Jan/2013:10:15:00 +0000] "GET {path} HTTP/2" {status} {bytes} "{referrer}" "{agent}""#);
        run("-", save(&line, way), json!({})).gives(json!([{
            "time": "2013-01-01T10:15:00Z", "ip": "::1", "method": "GET", "path": texts[0], "protocol": "HTTP/2",
            "status": status, "bytes": bytes, "referrer": texts[1], "agent": texts[2],
        }]));
    }

    #[test]
    fn numbers_read_back_in_either_convention(
        cents in vec(-99_999_999_999..99_999_999_999_i64, 1..5),
        (decimal, thousands) in select(vec![(",", "."), (",", "\u{A0}"), (",", ""), (".", ","), (".", "'"), (".", "")]),
    ) {
        let cell = |cents: &i64| {
            let whole = (cents.abs() / 100).to_string();
            let groups: Vec<_> = whole.as_bytes().rchunks(3).rev().map(|it| str::from_utf8(it).unwrap()).collect();
            format!("x;{}{}{decimal}{:02}\n", if *cents < 0 { "-" } else { "" }, groups.join(thousands), cents.abs() % 100)
        };
        let text = format!("a;n\n{}", cents.iter().map(cell).collect::<String>());
        run("a.csv", text, json!({})).gives_at("n", cents.iter().map(|&it| it as f64 / 100.0).collect()).is_silent();
    }
}

proptest! {
    #![proptest_config(seeded(4000))]

    #[test]
    fn mangled_input_gives_json_objects_or_faults_however_it_arrives(
        (format, sample) in select(SAMPLES.to_vec()),
        edits in vec((any::<Index>(), 0..3_usize, select(&b"<>/&;\"'\\=[] \n,.:-1a\xFF\xC3"[..])), 0..5),
        is_told in any::<bool>(), chunk in 1..9_usize, limit in select(vec![40, 1 << 20]),
    ) {
        let mut bytes = sample.as_bytes().to_vec();
        for (at, removed, byte) in edits {
            let at = at.index(bytes.len());
            bytes.splice(at..bytes.len().min(at + removed), [byte]);
        }
        let options = options(json!({"format": is_told.then_some(format)}));
        let (documents, warnings) = read_with("-", &bytes, &options, usize::MAX, limit);
        for json in documents.iter().filter_map(|(_, it)| it.as_ref().ok()).filter(|_| is_told) {
            prop_assert!(serde_json::from_str::<Value>(json).is_ok_and(|it| it.is_object()), "{}", json);
        }
        prop_assert_eq!(read_with("-", &bytes, &options, chunk, limit), (documents, warnings));
    }
}
