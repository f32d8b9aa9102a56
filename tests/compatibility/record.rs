//! Reads the files in `records/` and `samples/`, and compares a record with what is offered now.

use std::{collections::BTreeSet, env, fs, path::PathBuf, sync::LazyLock};

fn path(folder: &str, name: &str) -> PathBuf {
    [env!("CARGO_MANIFEST_DIR"), "tests/compatibility", folder, name].iter().collect()
}

pub(super) fn sample_path(name: &str) -> String {
    path("samples", name).to_str().unwrap().to_owned()
}

pub(super) fn sample(name: &str) -> String {
    fs::read_to_string(sample_path(name)).unwrap()
}

pub(super) fn is_in_manual(word: &str) -> bool {
    static MANUAL: LazyLock<String> = LazyLock::new(|| {
        let pages = fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/docs")).unwrap();
        let pages = pages.map(|it| it.unwrap().path()).filter(|it| it.extension().unwrap() == "md");
        pages.map(|page| fs::read_to_string(page).unwrap()).collect()
    });
    MANUAL.contains(word)
}

/// The lines of a record, which has to be sorted and not empty.
pub(super) fn lines(name: &str) -> Vec<String> {
    let text = fs::read_to_string(path("records", name)).unwrap();
    let lines: Vec<_> = text.lines().map(str::to_owned).collect();
    assert!(!lines.is_empty(), "records/{name} is empty");
    assert!(lines.is_sorted(), "records/{name} is out of order; sort it with `LC_ALL=C sort`");
    lines
}

/// Fails if a line of the record is not among `offered`.
///
/// With `RECORD_ADDITIONS` set, it first adds the new lines to the record. It never removes one.
#[track_caller]
pub(super) fn assert_kept(name: &str, offered: impl IntoIterator<Item = String>) {
    let offered = BTreeSet::from_iter(offered);
    if env::var_os("RECORD_ADDITIONS").is_some() {
        let old = fs::read_to_string(path("records", name)).unwrap();
        let all: BTreeSet<_> = old.lines().chain(offered.iter().map(String::as_str)).collect();
        let text: String = all.into_iter().flat_map(|line| [line, "\n"]).collect();
        fs::write(path("records", name), text).unwrap();
    }
    let gone: Vec<_> = lines(name).into_iter().filter(|line| !offered.contains(line)).collect();
    assert!(gone.is_empty(), "records/{name} promises these, which are gone:\n{}", gone.join("\n"));
}
