//! Load and replicas over time, as an SVG file.

use std::path::Path;

use anyhow::Result;
use plotters::prelude::*;

use crate::{Outcome, Sample};

const COLOURS: [RGBColor; 2] = [RGBColor(0, 114, 178), RGBColor(230, 159, 0)];

type Panel = (&'static str, fn(&Sample) -> Option<f64>);

const PANELS: [Panel; 3] = [
    ("calls in flight", |sample| Some(sample.inflight as f64)),
    ("replicas", |sample| Some(sample.replicas.into())),
    ("knee", |sample| sample.knee.map(|knee| knee.calls)),
];

/// Draws two policies' runs of one trace.
pub fn draw(path: &Path, title: &str, runs: [(&str, &Outcome); 2]) -> Result<()> {
    let page = SVGBackend::new(path, (1000, 640)).into_drawing_area();
    page.fill(&WHITE)?;
    let areas = page.titled(title, ("sans-serif", 20))?.split_evenly((PANELS.len(), 1));
    for (area, (label, value)) in areas.iter().zip(PANELS) {
        let lines = runs.map(|(_, run)| {
            let seconds = run.timeline.iter().zip(0..);
            let points = seconds.map(|(it, second)| (f64::from(second) / 60.0, value(it)));
            points.filter_map(|(minute, value)| Some((minute, value?))).collect::<Vec<_>>()
        });
        let (end, top) =
            lines.iter().flatten().fold((1.0, 1.0), |(x, y), it| (it.0.max(x), it.1.max(y)));
        let mut chart = ChartBuilder::on(area);
        chart.margin(8).x_label_area_size(32).y_label_area_size(56);
        let mut chart = chart.build_cartesian_2d(0.0..end, 0.0..top * 1.1)?;
        chart.configure_mesh().max_light_lines(0).x_desc("minutes").y_desc(label).draw()?;
        for (((name, _), line), colour) in runs.iter().zip(lines).zip(COLOURS) {
            let key = move |(x, y)| PathElement::new([(x, y), (x + 20, y)], colour);
            if !line.is_empty() {
                chart.draw_series(LineSeries::new(line, colour))?.label(*name).legend(key);
            }
        }
        let mut legend = chart.configure_series_labels();
        legend.position(SeriesLabelPosition::UpperRight).background_style(WHITE.mix(0.8)).draw()?;
    }
    Ok(page.present()?)
}
