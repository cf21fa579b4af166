//! The files of `web`, which are part of the binary.

use axum::http::{StatusCode, Uri, header};
use axum::response::{IntoResponse, Response};

macro_rules! embedded {
    ($($path:literal,)*) => {
        &[$(($path, include_str!(concat!("web/", $path))),)*]
    };
}

const FILES: &[(&str, &str)] = embedded![
    "editor/aside.js",
    "editor/complete.js",
    "editor/editor.js",
    "editor/fields.js",
    "editor/highlight.js",
    "editor/parameters.js",
    "editor/tokens.js",
    "editor/words.js",
    "icon.svg",
    "index.html",
    "lib/api.js",
    "lib/dom.js",
    "lib/format.js",
    "lib/json.js",
    "lib/kept.js",
    "lib/keys.js",
    "lib/pace.js",
    "lib/pulse.js",
    "lib/types.js",
    "main.js",
    "pages/door.js",
    "pages/graph.js",
    "pages/inbox.js",
    "pages/load.js",
    "pages/models.js",
    "pages/query.js",
    "pages/rejects.js",
    "pages/sources.js",
    "pages/subscription.js",
    "pages/subscriptions.js",
    "pages/trace.js",
    "parts/backtest.js",
    "parts/chart.js",
    "parts/dialogs.js",
    "parts/feed.js",
    "parts/icons.js",
    "parts/layout.js",
    "parts/palette.js",
    "parts/publish.js",
    "parts/save.js",
    "parts/similar.js",
    "parts/trace.js",
    "parts/ui.js",
    "parts/values.js",
    "parts/why.js",
    "shell.js",
    "style/base.css",
    "style/data.css",
    "style/editor.css",
    "style/shell.css",
    "theme.js",
];

pub(super) async fn serve(uri: Uri) -> Response {
    let path = match uri.path().trim_start_matches('/') {
        "" => "index.html",
        path => path,
    };
    let Some((_, text)) = FILES.iter().find(|(name, _)| *name == path) else {
        return (StatusCode::NOT_FOUND, "there is no such page\n").into_response();
    };
    let kind = match path.rsplit('.').next() {
        Some("html") => "text/html; charset=utf-8",
        Some("css") => "text/css; charset=utf-8",
        Some("svg") => "image/svg+xml",
        _ => "text/javascript; charset=utf-8",
    };
    ([(header::CONTENT_TYPE, kind)], *text).into_response()
}

#[cfg(test)]
mod tests {
    use std::path::Path;

    use super::*;

    fn count_files(folder: &Path) -> usize {
        let paths = folder.read_dir().unwrap().map(|it| it.unwrap().path());
        let count = |it: &Path| if it.is_dir() { count_files(it) } else { 1 };
        paths.map(|it| count(&it)).sum()
    }

    #[test]
    fn every_file_is_embedded() {
        let web = Path::new(env!("CARGO_MANIFEST_DIR")).join("src/serve/console/web");
        assert_eq!(FILES.len(), count_files(&web));
    }
}
