//! CloudEvents 1.0. In either mode an event is its attributes, with its payload under `data`.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use harken_lang::Text;
use indexmap::IndexMap;
use percent_encoding::percent_decode_str;
use serde_json::value::RawValue;

use crate::object::Object;

const REQUIRED: [&str; 4] = ["specversion", "id", "source", "type"];

/// Structured mode: checks the attributes, and decodes a `data_base64` that holds JSON or text.
pub(crate) fn structured(event: &[u8], json: &mut Vec<u8>) -> Result<(), String> {
    let members: Members = serde_json::from_slice(event)
        .map_err(|error| format!("a CloudEvent is a JSON object: {error}"))?;
    let text = |name: &str| serde_json::from_str::<String>(members.get(name)?.get()).ok();
    require(|name| text(name).is_some())?;
    let encoded = text("data_base64").map(|text| BASE64_STANDARD.decode(text));
    let data = encoded
        .transpose()
        .map_err(|error| format!("`data_base64` is not Base64: {error}"))?;
    let mut object = Object::new(json);
    for (name, value) in &members {
        match &data {
            Some(data) if name == "data_base64" => {
                write_data(&mut object, data, text("datacontenttype").as_deref())?
            }
            _ => object.value(name, value),
        }
    }
    Ok(())
}

/// Binary mode: the attributes are the `ce-` headers, and the payload is the data.
pub(crate) fn binary(
    headers: &[(Text, Text)],
    media_type: Option<&str>,
    data: &[u8],
) -> Result<Vec<u8>, String> {
    let attribute = |(name, value): &(Text, Text)| {
        let name = name.to_ascii_lowercase().strip_prefix("ce-")?.to_owned();
        Some((
            name,
            percent_decode_str(value.trim())
                .decode_utf8_lossy()
                .into_owned(),
        ))
    };
    let mut attributes: IndexMap<String, String> = headers.iter().filter_map(attribute).collect();
    require(|name| attributes.contains_key(name))?;
    attributes.extend(media_type.map(|it| ("datacontenttype".to_owned(), it.to_owned())));
    let mut json = Vec::new();
    let mut object = Object::new(&mut json);
    attributes
        .iter()
        .for_each(|(name, value)| object.value(name, value));
    write_data(
        &mut object,
        data,
        attributes.get("datacontenttype").map(String::as_str),
    )?;
    drop(object);
    Ok(json)
}

type Members<'a> = IndexMap<String, &'a RawValue>;

fn require(has: impl Fn(&str) -> bool) -> Result<(), String> {
    match REQUIRED.iter().find(|name| !has(name)) {
        Some(name) => Err(format!("the CloudEvent has no `{name}`")),
        None => Ok(()),
    }
}

fn write_data(object: &mut Object, data: &[u8], media_type: Option<&str>) -> Result<(), String> {
    let claims_json = media_type.map(|it| it.to_ascii_lowercase().contains("json"));
    match (
        serde_json::from_slice::<&RawValue>(data),
        claims_json,
        str::from_utf8(data),
    ) {
        _ if data.is_empty() => {}
        (Ok(value), None | Some(true), _) => object.value("data", value),
        (Err(error), Some(true), _) => {
            return Err(format!("the CloudEvent's data is not JSON: {error}"));
        }
        (_, _, Ok(text)) => object.value("data", text),
        _ => object.value("data_base64", BASE64_STANDARD.encode(data)),
    }
    Ok(())
}
