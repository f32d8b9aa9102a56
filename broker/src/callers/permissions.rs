//! What the rules let one caller do.

use kynomesh_a2a::{CallInfo, Caller, Operation};
use kynomesh_proto::rules::{Rule, RuleOperation};
use serde_json::Value;

use super::claims::first_missing;

/// A bit for each [`RuleOperation`].
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Permissions(u8);

impl Permissions {
    pub(crate) const ALL: Self = Self(0b111);
    pub(super) const NONE: Self = Self(0);

    /// For a caller with no token, or with no name at all.
    pub(super) fn of_name(rules: &[Rule], caller: Option<&Caller>) -> Self {
        Self::given_by(rules, |rule| match caller.and_then(Caller::agent) {
            Some(agent) => rule.admits_agent(agent),
            None => rule.keys.iter().flatten().any(|key| caller.is_some_and(|it| it.has_key(key))),
        })
    }

    pub(super) fn of_claims(rules: &[Rule], claims: &Value) -> Self {
        let holds = |require| first_missing(claims, require).is_none();
        Self::given_by(rules, |rule| rule.require.as_ref().is_some_and(holds))
    }

    fn given_by<'a>(rules: &'a [Rule], names_caller: impl Fn(&'a Rule) -> bool) -> Self {
        if rules.is_empty() {
            return Self::ALL;
        }
        let own = rules.iter().filter(|rule| rule.is_for_every_caller() || names_caller(rule));
        let bits = own.map(|rule| match &rule.operations {
            Some(operations) => operations.iter().fold(0, |bits, it| bits | bit_of(*it)),
            None => Self::ALL.0,
        });
        Self(bits.fold(0, |all, bits| all | bits))
    }

    /// A request that an agent might take for another needs every permission.
    pub(super) fn cover(self, call: &CallInfo) -> bool {
        use Operation::*;
        let is_clear = call.has_certain_route && (call.is_unambiguous || !call.is_a2a());
        let any_of = match call.operation() {
            _ if self == Self::ALL => return true,
            _ if !is_clear => return false,
            SendMessage | SendStreamingMessage | CreatePushConfig | DeletePushConfig => {
                bit_of(RuleOperation::Send)
            }
            GetTask | ListTasks | SubscribeToTask | GetPushConfig | ListPushConfigs => {
                bit_of(RuleOperation::Read)
            }
            CancelTask => bit_of(RuleOperation::Cancel),
            GetExtendedCard | Reflection => Self::ALL.0,
            GetPublicCard | Preflight | Unknown => return false,
        };
        self.0 & any_of != 0
    }
}

fn bit_of(operation: RuleOperation) -> u8 {
    1 << operation as u8
}
