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

/// A text that is no size.
#[derive(Debug, thiserror::Error)]
#[error("{0:?} is no size; write one such as 500Mi or 1Gi")]
pub struct InvalidSize(String);

/// The bytes that a size such as `1Gi`, `500M` or `4096` stands for.
pub fn parse_size(size: &str) -> Result<u64, InvalidSize> {
    // `500m` is half a byte, and always a slip for `500M`.
    let bytes = parse_quantity(size).filter(|_| !size.ends_with(['m', 'u', 'n']));
    let bytes = bytes.filter(|bytes| (1.0..i64::MAX as f64).contains(bytes));
    bytes.map(|bytes| bytes.ceil() as u64).ok_or_else(|| InvalidSize(size.to_owned()))
}
