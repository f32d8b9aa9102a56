//! Serves the dashboard's files, which are compiled into the binary.

use axum::{Router, http::header, routing::get};

/// Allows resources only from this origin, and no inline script.
const CONTENT_SECURITY_POLICY: &str =
    "default-src 'self'; img-src data:; base-uri 'none'; frame-ancestors 'none'";

macro_rules! built_in {
    ($name:literal, $media_type:literal) => {
        (
            $name,
            concat!($media_type, "; charset=utf-8"),
            include_str!(concat!("../../dashboard/", $name)),
        )
    };
}

const FILES: &[(&str, &str, &str)] = &[
    built_in!("index.html", "text/html"),
    built_in!("style.css", "text/css"),
    built_in!("tasks.html", "text/html"),
    built_in!("tasks.css", "text/css"),
    built_in!("main.js", "text/javascript"),
    built_in!("agent.js", "text/javascript"),
    built_in!("charts.js", "text/javascript"),
    built_in!("crash.js", "text/javascript"),
    built_in!("daemon.js", "text/javascript"),
    built_in!("dom.js", "text/javascript"),
    built_in!("graph.js", "text/javascript"),
    built_in!("journal.js", "text/javascript"),
    built_in!("notes.js", "text/javascript"),
    built_in!("request.js", "text/javascript"),
    built_in!("rollout.js", "text/javascript"),
    built_in!("tables.js", "text/javascript"),
    built_in!("task.js", "text/javascript"),
    built_in!("tasks.js", "text/javascript"),
    built_in!("timeline.js", "text/javascript"),
    built_in!("verdict.js", "text/javascript"),
    built_in!("vendor/uPlot.min.css", "text/css"),
    built_in!("vendor/uPlot.iife.min.js", "text/javascript"),
];

pub(crate) fn router() -> Router {
    FILES.iter().fold(Router::new(), |routes, &(name, media_type, text)| {
        let headers = [
            (header::CONTENT_TYPE, media_type),
            (header::CONTENT_SECURITY_POLICY, CONTENT_SECURITY_POLICY),
            (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
            (header::CACHE_CONTROL, "no-cache"),
        ];
        routes.route(&format!("/{}", name.trim_end_matches("index.html")), get((headers, text)))
    })
}
