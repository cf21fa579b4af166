//! Writes a task's result. Most are the event plus a few fields, and copying the event's JSON is
//! several times cheaper than writing it anew.

use harken_lang::{Object, Value};

pub(super) fn write(result: &Value, event: Option<(&Value, &[u8])>, out: &mut Vec<u8>) {
    let (Value::Object(fields), Some((Value::Object(own), json))) = (result, event) else {
        return result.write_json(out);
    };
    let open = json.trim_ascii().strip_suffix(b"}");
    let Some(open) = open.filter(|_| begins_with(fields, own)) else {
        return result.write_json(out);
    };
    out.extend_from_slice(open);
    for (name, value) in fields.iter().skip(own.len()) {
        out.push(b',');
        Value::Text(name.clone()).write_json(out);
        out.push(b':');
        value.write_json(out);
    }
    out.push(b'}');
}

fn begins_with(fields: &Object, own: &Object) -> bool {
    (1..=fields.len()).contains(&own.len()) && own.iter().zip(fields).all(|(a, b)| a == b)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_result_reads_the_same_whether_or_not_it_repeats_the_event() {
        let objects = [
            "{}",
            r#" { "a": 1e2 } "#,
            r#"{"a":7,"a":100.0}"#,
            r#"{"a":100.0,"\"b":[null]}"#,
            r#"{"a":2,"b":3}"#,
            r#"{"b":3,"a":100.0}"#,
        ];
        let read = |json: &[u8]| Value::from_json(json).unwrap();
        for event in objects.map(str::as_bytes) {
            for result in objects.map(|json| read(json.as_bytes())) {
                let mut out = Vec::new();
                write(&result, Some((&read(event), event)), &mut out);
                assert_eq!(read(&out).to_string(), result.to_string());
            }
        }
    }
}
