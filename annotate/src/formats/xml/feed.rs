//! An item of RSS or an entry of Atom, under one set of names.

use super::tree::{Node, Tree};
use crate::Place;
use crate::formats::page::Visible;
use crate::formats::{Context, Step};
use crate::object::Object;

pub(super) fn write(item: &Tree, place: Place, context: &mut Context, json: &mut Vec<u8>) -> Step {
    let all = |name| named(&item.root, name);
    let first = |names: &[&'static str]| {
        names
            .iter()
            .flat_map(|name| all(name))
            .find(|node| !item.text(node).is_empty())
    };
    let part = |node, name| named(node, name).next().map(|part| item.text(part));
    let text = |names| first(names).map_or("", |node| item.text(node));
    // RSS does not say what is HTML, and nearly all of its descriptions are.
    let readable = |node, is_html_unless_told| match part(node, "type") {
        Some("html" | "text/html") => Visible::of(item.text(node)).body,
        None if is_html_unless_told => Visible::of(item.text(node)).body,
        _ => item.text(node).to_owned(),
    };

    let mut object = Object::new(json);
    if let Some(node) = first(&["pubDate", "published", "dc:date", "updated", "issued"]) {
        object.time(context.time(item.text(node), place)?);
    }
    object.text(
        "title",
        &first(&["title"])
            .map(|node| readable(node, false))
            .unwrap_or_default(),
    );
    let mut alternates =
        all("link").filter(|&link| matches!(part(link, "rel"), None | Some("alternate")));
    let link = alternates.find_map(|link| part(link, "href"));
    object.text(
        "link",
        first(&["link"])
            .map(|node| item.text(node))
            .or(link)
            .unwrap_or_default(),
    );
    let body = first(&["content:encoded", "content", "description", "summary"]);
    object.text(
        "body",
        &body
            .map(|node| readable(node, item.root.local() == "item"))
            .unwrap_or_default(),
    );
    object.text("id", text(&["guid", "id"]));
    let author =
        first(&["dc:creator", "author"]).map(|node| part(node, "name").unwrap_or(item.text(node)));
    object.text("author", author.unwrap_or_default());
    let categories = all("category").map(|node| part(node, "term").unwrap_or(item.text(node)));
    object.list("categories", &categories.collect::<Vec<_>>());
    Ok(place)
}

/// Extensions have a `media:title` of their own, so a prefix counts, unless it is the parent's.
fn named<'a>(parent: &'a Node, name: &'static str) -> impl Iterator<Item = &'a Node> {
    let prefix = &parent.name[..parent.name.len() - parent.local().len()];
    let children = parent.children.iter();
    children.filter(move |node| node.name == name || node.name.strip_prefix(prefix) == Some(name))
}
