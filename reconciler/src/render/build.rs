//! A short way to write Kubernetes' types, in which nearly every field is an `Option`.

use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;

/// A struct literal in which each value is converted to its field's type, and the fields that are
/// left out have their defaults: `build!(EnvVar { name: "A", value: "b" })`.
macro_rules! build {
    ($type:ident { $($field:ident $(: $value:expr)?),* $(,)? }) => {
        build!($type { $($field $(: $value)?,)* ..Default::default() })
    };
    ($type:ident { $($field:ident $(: $value:expr)?,)* ..$rest:expr }) => {{
        use $crate::render::build::IntoField;
        #[allow(clippy::needless_update, reason = "a caller may name every field")]
        let built = $type { $($field: build!(@ $field $($value)?).into_field(),)* ..$rest };
        built
    }};
    (@ $field:ident) => { $field };
    (@ $field:ident $value:expr) => { $value };
}
pub(super) use build;

/// A value that [`build!`] can put in a field of type `T`.
pub(super) trait IntoField<T> {
    fn into_field(self) -> T;
}

macro_rules! conversions {
    ($($(<$any:ident>)? for $from:ty => $to:ty: $convert:expr;)*) => {$(
        impl$(<$any>)? IntoField<$to> for $from {
            fn into_field(self) -> $to {
                $convert(self)
            }
        }
    )*};
}

conversions! {
    <T> for T => T: std::convert::identity;
    <T> for T => Option<T>: Some;
    for &str => String: String::from;
    for &str => Option<String>: |text| Some(String::from(text));
    for &str => Option<IntOrString>: |text| Some(IntOrString::String(String::from(text)));
    for u16 => i32: i32::from;
    for u16 => Option<i32>: |port| Some(i32::from(port));
    for u32 => Option<i32>: |count| Some(i32::try_from(count).unwrap_or(i32::MAX));
    for u32 => Option<i64>: |count| Some(i64::from(count));
}
