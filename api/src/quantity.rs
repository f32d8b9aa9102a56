//! Amounts of CPU, memory and other resources.

#[rustfmt::skip]
const UNITS: [(&str, f64); 15] = [
    ("Ki", 1024.0), ("Mi", (1u64 << 20) as f64), ("Gi", (1u64 << 30) as f64),
    ("Ti", (1u64 << 40) as f64), ("Pi", (1u64 << 50) as f64), ("Ei", (1u64 << 60) as f64),
    ("n", 1e-9), ("u", 1e-6), ("m", 1e-3),
    ("k", 1e3), ("M", 1e6), ("G", 1e9), ("T", 1e12), ("P", 1e15), ("E", 1e18),
];

/// The number that a quantity such as `500m` or `128Mi` stands for.
pub fn parse_quantity(quantity: &str) -> Option<f64> {
    let split = |(unit, factor): &(&str, f64)| Some((quantity.strip_suffix(unit)?, *factor));
    let (number, factor) = UNITS.iter().find_map(split).unwrap_or((quantity, 1.0));
    Some(number.parse::<f64>().ok()? * factor).filter(|it| it.is_finite() && *it >= 0.0)
}
