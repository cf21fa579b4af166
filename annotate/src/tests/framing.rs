//! Where the documents of JSON and the rows of CSV begin and end.

use proptest::collection::{btree_map, vec};
use proptest::prelude::*;
use proptest::sample::{Index, select};
use serde_json::{Value, json};

use super::{Documents, read_with, save, saved, seeded};
use crate::{Options, split_message};

fn read_in_chunks(name: &str, bytes: &[u8], chunk: usize, limit: usize) -> Documents {
    read_with(name, bytes, &Options::default(), chunk, limit).0
}

fn read(name: &str, text: &str) -> Documents {
    read_in_chunks(name, text.as_bytes(), usize::MAX, 1 << 20)
}

fn split(payload: &str) -> Vec<(String, &str)> {
    split_message(payload.as_bytes())
        .map(|document| {
            (
                document.place.to_string(),
                str::from_utf8(document.json).unwrap(),
            )
        })
        .collect()
}

fn texts(payload: &str) -> Vec<&str> {
    split(payload).into_iter().map(|(_, text)| text).collect()
}

fn valid_objects<'a>(texts: impl IntoIterator<Item = &'a str>) -> Vec<Value> {
    let parsed = texts
        .into_iter()
        .filter_map(|text| serde_json::from_str(text).ok());
    parsed.filter(Value::is_object).collect()
}

fn objects_of(documents: &Documents) -> Vec<Value> {
    valid_objects(
        documents
            .iter()
            .filter_map(|(_, text)| text.as_deref().ok()),
    )
}

#[test]
fn places_are_lines_or_elements() {
    assert_eq!(
        split("{}\n\n{\n}\nx"),
        [
            ("line 1".into(), "{}"),
            ("line 3".into(), "{\n}"),
            ("line 5".into(), "x")
        ]
    );
    assert_eq!(
        split("[{}, 7]"),
        [("element 1".into(), "{}"), ("element 2".into(), "7")]
    );
}

#[test]
fn a_missing_document_is_an_empty_one() {
    assert_eq!(texts(""), [""]);
    assert_eq!(texts("[{}"), ["{}", ""]);
    assert_eq!(texts("[{},{\"a\":"), ["{}", "{\"a\":"]);
    assert!(texts("[]").is_empty());
}

#[test]
fn an_object_with_unindented_members_is_one_document() {
    let object = "{\"items\":[\n{\"a\":1},\n{\"a\":2}\n]}";
    assert_eq!(texts(object), [object]);
}

#[test]
fn the_members_of_a_broken_object_are_not_events() {
    let broken = "{\n  \"note\": \"open,\n  \"items\": [\n    {\"a\":1}\n  ]\n}";
    assert_eq!(texts(&format!("{broken}\n{{}}")), [broken, "{}"]);
}

#[test]
fn bad_lines_in_a_row_are_reported_one_by_one() {
    let lines = ["[1,2]", "{\"a\":", "not json", "{\"a\":1", "[{}]", "{}"];
    assert_eq!(texts(&lines.join("\n")), lines);
}

#[test]
fn a_broken_element_ends_where_the_next_begins() {
    assert_eq!(
        texts(r#"[{"a":1,{"b":2},{"c":[3},{"d":4}]"#),
        [r#"{"a":1,"#, r#"{"b":2}"#, r#"{"c":[3},"#, r#"{"d":4}"#]
    );
    assert_eq!(
        texts("[\n{\"a\":\"x},\n{\"b\":2}\n]"),
        ["{\"a\":\"x},", "{\"b\":2}"]
    );
}

#[test]
fn framing_is_linear_when_every_line_is_left_open() {
    // Following each line to the end of the payload would take hours.
    assert_eq!(
        split_message("{\"a\":\n".repeat(300_000).as_bytes()).count(),
        300_000
    );
}

#[test]
fn an_oversize_document_is_skipped_in_every_layout() {
    let long = "x".repeat(500);
    let members = "  \"a\": 1,\n".repeat(50);
    for (name, text, next_line) in [
        ("e.json", format!("{{\"a\":\"{long}\"}}\n{{\"a\":1}}"), 2),
        ("e.json", format!("[{{\"a\":\"{long}\"}},\n{{\"a\":1}}]"), 2),
        (
            "e.json",
            format!("{{\n{members}  \"b\": 2\n}}\n{{\"a\":1}}"),
            54,
        ),
        ("e.csv", format!("a\n{long}\n1"), 3),
    ] {
        let documents = read_in_chunks(name, text.as_bytes(), 7, 100);
        assert_eq!(documents.len(), 2, "{text}");
        assert!(
            documents[0]
                .1
                .as_ref()
                .unwrap_err()
                .contains("over the limit")
        );
        assert_eq!(documents[1], (next_line, Ok("{\"a\":1}".into())));
    }
}

#[test]
fn csv_cells_are_typed_as_the_language_says() {
    let documents = read(
        "e.csv",
        "zip,n,ok,gone,id\n02134,1.50,true,,123456789012345678901234567890",
    );
    let row = r#"{"zip":"02134","n":1.50,"ok":true,"id":123456789012345678901234567890}"#;
    assert_eq!(documents, [(2, Ok(row.into()))]);
}

#[test]
fn semicolons_bring_decimal_commas() {
    assert_eq!(
        objects_of(&read("e.csv", "a;b\n1,5;x,y")),
        [json!({"a": 1.5, "b": "x,y"})]
    );
}

#[test]
fn an_array_is_found_below_a_stray_line() {
    assert_eq!(texts("// export\n[\n{},\n{}\n]"), ["// export", "{}", "{}"]);
}

#[test]
fn a_bad_row_costs_only_itself() {
    let documents = read("e.csv", "a,b\n1,\"open\n2,\"x\"\n3\n4,y,z\n5,y,,\n");
    let lines_of = |ok| {
        documents
            .iter()
            .filter(move |(_, row)| row.is_ok() == ok)
            .map(|(line, _)| *line)
    };
    assert!(lines_of(false).eq([2, 4, 5]), "{documents:?}");
    assert!(lines_of(true).eq([3, 6]), "{documents:?}");
}

#[test]
fn a_doubtful_header_stops_the_file() {
    for (text, cause) in [
        ("a,a\n1,2", "two columns named `a`"),
        ("a,b;c\n1,2;3", "--delimiter"),
    ] {
        let documents = read("e.csv", text);
        assert!(
            matches!(&documents[..], [(1, Err(reason))] if reason.contains(cause)),
            "{documents:?}"
        );
    }
}

#[test]
fn without_an_extension_the_content_tells_the_format() {
    assert_eq!(
        objects_of(&read("-", "a,b\n1,2\n")),
        [json!({"a": 1, "b": 2})]
    );
    assert_eq!(
        objects_of(&read("-", "1,\"b\":2}\n{\"a\":1}\n")),
        [json!({"a": 1})]
    );
}

fn object() -> impl Strategy<Value = Value> {
    let text = r#"[a{}\[\],:"\\\né😀 ]{0,4}"#;
    let members = move |value| btree_map(text, value, 0..3).prop_map(Value::from_iter);
    let scalar = prop_oneof![
        any::<i8>().prop_map(Value::from),
        text.prop_map(Value::from)
    ];
    let value = scalar.prop_recursive(3, 12, 3, move |inner| {
        prop_oneof![
            vec(inner.clone(), 0..3).prop_map(Value::from),
            members(inner)
        ]
    });
    members(value.boxed())
}

fn lay_out(objects: &[Value], layout: usize) -> String {
    let each = |show: fn(&Value) -> String| objects.iter().map(show).collect::<Vec<_>>().join("\n");
    match layout {
        0 => each(|object| format!("{object}")),
        1 => each(|object| format!("{object:#}")),
        2 => each(|object| {
            format!("{object:#}")
                .lines()
                .map(str::trim)
                .collect::<Vec<_>>()
                .join("\n")
        }),
        3 => format!("{}", json!(objects)),
        _ => format!("{:#}", json!(objects)),
    }
}

proptest! {
    #![proptest_config(seeded(512))]

    #[test]
    fn json_reads_the_same_however_it_is_saved(
        objects in vec(object(), 1..5), layout in 0..5usize, way in saved(), chunk in 1..40usize,
    ) {
        let text = lay_out(&objects, layout);
        prop_assert_eq!(texts(&text).len(), objects.len());
        prop_assert_eq!(&valid_objects(texts(&text)), &objects);
        let documents = read_in_chunks("e", &save(&text, way), chunk, 1 << 20);
        prop_assert_eq!(&objects_of(&documents), &objects);
        prop_assert_eq!(documents, read("e", &text));
    }

    #[test]
    fn a_document_cut_anywhere_never_costs_its_neighbours(
        documents in vec((object(), any::<Option<Index>>()), 1..6), pretty in any::<bool>(),
    ) {
        let mut text = String::new();
        let mut whole = Vec::new();
        for (object, cut) in documents {
            let full: Vec<char> = lay_out(std::slice::from_ref(&object), pretty.into()).chars().collect();
            text.extend(&full[..cut.map_or(full.len(), |cut| cut.index(full.len()))]);
            text.push('\n');
            whole.extend(cut.is_none().then_some(object));
        }
        prop_assert_eq!(valid_objects(texts(&text)), whole);
    }

    #[test]
    fn any_bytes_read_the_same_however_they_arrive(
        bytes in vec(select(&b"{}[],;:\"\\ \n\n\ra1\xFF"[..]), 0..80),
        name in select(vec!["e.json", "e.csv"]), chunk in 1..9usize, limit in 4..100usize,
    ) {
        prop_assert_eq!(read_in_chunks(name, &bytes, chunk, limit), read_in_chunks(name, &bytes, usize::MAX, limit));
    }

    #[test]
    fn csv_reads_the_same_however_it_is_saved(
        rows in vec(["x[a,;\t\"\né ]{0,4}y", "x[a-z]?"], 0..5),
        delimiter in select(vec![",", ";", "\t", "|", " , "]), blank_rows in any::<bool>(),
        way in saved(), chunk in 1..40usize,
    ) {
        let gap = if blank_rows { format!("\n\n{delimiter}\n") } else { "\n".to_owned() };
        let mut text = format!("a{delimiter}b");
        for [a, b] in &rows {
            text += &format!("{gap}\"{}\"{delimiter}{b}", a.replace('"', "\"\""));
        }
        let documents = read_in_chunks("e.csv", &save(&text, way), chunk, 1 << 20);
        prop_assert_eq!(documents.len(), rows.len());
        prop_assert_eq!(objects_of(&documents), rows.iter().map(|[a, b]| json!({"a": a, "b": b})).collect::<Vec<_>>());
    }
}
