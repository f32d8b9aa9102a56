//! Rules for `updateStrategy`.

use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;

use super::Findings;
use crate::{Canary, CanaryStep, Halt, RollingUpdate, UpdateStrategy};

/// The longest `canary.header`.
const MAX_HEADER_BYTES: usize = 128;

impl Findings {
    pub(super) fn check_update_strategy(&mut self, path: &str, strategy: &UpdateStrategy) {
        if let Some(limits) = &strategy.rolling_update {
            self.check_rolling_update(&format!("{path}.rollingUpdate"), limits);
        }
        self.check_halt(&format!("{path}.halt"), strategy.halt());
        if let Some(canary) = &strategy.canary {
            self.check_canary(&format!("{path}.canary"), canary);
        }
    }

    fn check_halt(&mut self, path: &str, halt: Halt) {
        self.check_range(path, "maxFailurePercentage", halt.max_failure_percentage, 0..=100);
        self.check_range(path, "minCalls", halt.min_calls, 1..=1_000_000);
        let most = Halt::MAX_OBSERVE_SECONDS;
        self.check_range(path, "observeSeconds", halt.observe_seconds, 0..=most);
        let slowdown = halt.max_slowdown();
        if !(1.0..=1e6).contains(&slowdown) {
            self.fault(
                &format!("{path}.maxSlowdown"),
                format!("is {slowdown}; write 1 to 1000000"),
            );
        }
    }

    fn check_canary(&mut self, path: &str, Canary { steps, header }: &Canary) {
        if steps.is_empty() {
            self.fault(&format!("{path}.steps"), "is empty; give a step such as {percent: 5}");
        }
        for (index, step) in steps.iter().enumerate() {
            let path = format!("{path}.steps[{index}]");
            self.check_range(&path, "percent", Some(step.percent), 0..=100);
            self.check_range(&path, "seconds", step.seconds, 0..=CanaryStep::MAX_SECONDS);
        }
        let is_name = |name: &String| {
            let is_allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"-_".contains(&byte);
            (1..=MAX_HEADER_BYTES).contains(&name.len()) && name.bytes().all(is_allowed)
        };
        if !header.iter().all(is_name) {
            self.fault(&format!("{path}.header"), "write a header's name alone, such as X-Canary");
        }
    }

    fn check_rolling_update(&mut self, path: &str, limits: &RollingUpdate) {
        let mut zeros = 0;
        for (field, value, max_percent) in [
            ("maxUnavailable", &limits.max_unavailable, 100),
            ("maxSurge", &limits.max_surge, i32::MAX),
        ] {
            let amount = match value {
                None => continue,
                Some(IntOrString::Int(count)) => Some(*count),
                Some(IntOrString::String(text)) => (text.strip_suffix('%'))
                    .filter(|digits| digits.bytes().all(|byte| byte.is_ascii_digit()))
                    .and_then(|digits| digits.parse().ok())
                    .filter(|percent| *percent <= max_percent),
            };
            match amount {
                Some(0) => zeros += 1,
                Some(1..) => {}
                _ => self.fault(
                    &format!("{path}.{field}"),
                    "write a count like 1, or a percentage like 25%",
                ),
            }
        }
        if zeros == 2 {
            self.fault(
                path,
                "with both at 0 no pod could be replaced; raise maxSurge or maxUnavailable",
            );
        }
    }
}
