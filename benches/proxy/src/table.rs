//! Prints a Markdown table: a column for each proxy, and then this build's ratio to each other one.

use crate::proxy::ProxyKind;

pub(crate) struct Table {
    columns: usize,
}

impl Table {
    /// Prints the title and the headings. The first of `kinds` is this build.
    pub(crate) fn begin(title: &str, rounds: u8, first_heading: &str, kinds: &[ProxyKind]) -> Self {
        let names = kinds.iter().map(|kind| kind.name().to_owned());
        let ratios = kinds.iter().skip(1).map(|kind| format!("Ratio to {}", kind.name()));
        let headings: Vec<_> = names.chain(ratios).collect();
        println!("\n{title}, as the median of {rounds} interleaved rounds\n");
        println!("| {first_heading} | {} |", headings.join(" | "));
        println!("|{}", "---|".repeat(headings.len() + 1));
        Self { columns: kinds.len() }
    }

    /// The figures are in the order of the columns. The last columns stay empty if there are fewer.
    pub(crate) fn row(&self, name: &str, figures: &[f64]) {
        let values = figures.iter().map(|it| format!("{it:.*}", usize::from(*it < 1000.0)));
        let ratios = figures.iter().skip(1).map(|other| format!("{:.2}", figures[0] / other));
        self.print(name, values.collect(), ratios.collect());
    }

    /// For differences that are near zero, whose ratios would mean nothing.
    pub(crate) fn row_without_ratios(&self, name: &str, figures: &[f64]) {
        self.print(name, figures.iter().map(|it| format!("{it:+.1}")).collect(), Vec::new());
    }

    fn print(&self, name: &str, mut values: Vec<String>, mut ratios: Vec<String>) {
        values.resize(self.columns, String::new());
        ratios.resize(self.columns - 1, String::new());
        println!("| {name} | {} |", [values, ratios].concat().join(" | "));
    }
}
