//! Tests the checker itself on small crates, so that each rule is known to be able to fail.

use crate::{
    imports::{self, Graph},
    rules,
};

fn graph(files: &[(&str, &str)]) -> Graph {
    let read = |name: &str| files.iter().find(|it| it.0 == name).map(|it| it.1.to_owned());
    imports::graph("lib.rs", &read)
}

/// The cycles when `b.rs` imports `a.rs`, and `a.rs` has this code.
fn cycles_with(code: &str) -> Vec<String> {
    rules::cycles(&graph(&[
        ("lib.rs", "mod a; mod b; pub use b::{B as Renamed, b};"),
        ("a.rs", &format!("pub struct A; {code}")),
        ("b.rs", "use crate::a::A; pub struct B; pub fn b() {}"),
    ]))
}

#[test]
fn every_way_to_name_an_item_is_an_import() {
    for code in [
        "use crate::b::B;",
        "use super::{b::{self as other}}; fn f(_: Vec<other::B>) {}",
        "use crate::Renamed;",
        "use crate::b::*; fn f(_: B) {}",
        "use crate::b::MadeByAMacro;",
        "pub use crate::b::B;",
        "fn f() { crate::b() }",
        "fn f() { use super::b::B; }",
        "fn f() { json!({\"key\": [self::super::b::B::new()]}) }",
        "#[arg(value_parser = crate::b::b)] struct Flag;",
        "mod inline { impl super::super::Renamed {} }",
    ] {
        assert_eq!(cycles_with(code), ["a.rs -> b.rs -> a.rs"], "{code}");
    }
}

#[test]
fn tests_comments_and_other_crates_are_not_imports() {
    for code in [
        "#[cfg(test)] mod tests;",
        "#[cfg(test)] use crate::b::B;",
        "impl A { #[cfg(test)] fn f(_: crate::b::B) {} }",
        "/// See [`crate::b::B`].\nconst TEXT: &str = \"crate::b::B\";",
        "use other::b::B; use log; use more::*; fn f(b: B) { log::info!(b) }",
    ] {
        assert_eq!(cycles_with(code), [""; 0], "{code}");
    }
}

#[test]
fn a_parent_is_in_a_cycle_only_if_it_uses_the_child_that_uses_it() {
    let cycles = |code: &str| {
        rules::cycles(&graph(&[
            ("lib.rs", "mod a;"),
            ("a/mod.rs", &format!("mod b; pub use self::b::B; struct Shared; {code}")),
            ("a/b.rs", "use super::Shared; pub struct B;"),
        ]))
    };
    assert_eq!(cycles(""), [""; 0]);
    assert_eq!(cycles("fn f(_: B) {}"), ["a/b.rs -> a/mod.rs -> a/b.rs"]);
}

#[test]
fn a_long_cycle_is_listed_once() {
    let graph = graph(&[
        ("lib.rs", "mod a; mod b; mod c; use a::A;"),
        ("a.rs", "pub struct A(crate::c::C);"),
        ("b.rs", "pub struct B(crate::a::A);"),
        ("c.rs", "pub struct C(crate::b::B);"),
    ]);
    assert_eq!(rules::cycles(&graph), ["a.rs -> c.rs -> b.rs -> a.rs"]);
}

fn layered() -> Graph {
    graph(&[
        ("lib.rs", "mod low; mod high; pub use low::Low;"),
        ("low.rs", "pub use http::Request; pub struct Low(crate::high::One);"),
        ("high/mod.rs", "mod one; mod two; pub use self::{one::One, two::Two};"),
        ("high/one.rs", "use crate::low::Request; pub struct One(crate::Low, http_body::Frame);"),
        ("high/two.rs", "pub struct Two(super::One); fn f(http: u8) { h2::f(http) }"),
    ])
}

#[test]
fn a_later_or_unlisted_module_is_against_the_order() {
    assert_eq!(rules::against_order(&layered(), &["low", "high"]), ["low.rs imports high/one.rs"]);
    assert_eq!(rules::against_order(&layered(), &["high"]), [r#"low.rs is in none of ["high"]"#]);
}

#[test]
fn an_import_within_a_folder_is_found_through_its_reexport() {
    assert_eq!(rules::imports_within(&layered(), "high/"), ["high/two.rs imports high/one.rs"]);
}

#[test]
fn a_banned_crate_is_found_through_a_reexport_and_not_by_a_similar_name() {
    assert_eq!(
        rules::banned_paths(&layered(), "high/", &["http", "h2"]),
        ["high/one.rs uses http::Request", "high/two.rs uses h2::f"]
    );
}

#[test]
fn a_banned_dependency_is_found_at_any_depth() {
    let lock = r#"
name = "ours"
dependencies = [
 "hyper",
 "middle",
]
name = "middle"
dependencies = [
 "tokio 1.0.0",
]"#;
    let found = rules::banned_dependencies("ours", &["middle"], lock, &["hyper", "tokio"]);
    assert_eq!(found, ["ours -> middle -> tokio"]);
}
