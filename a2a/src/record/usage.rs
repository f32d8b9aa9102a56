//! The tokens that an agent says it has used. A2A has no field for them, so this reads the metadata
//! that ADK and kagent write.

use std::sync::LazyLock;

use memchr::memmem::Finder;
use serde_json::Value;

use super::piece::{Payload, Piece};
use crate::translate::{Dialect, codec};

const KEYS: [&str; 2] = ["adk_usage_metadata", "kagent_usage_metadata"];
static END_OF_KEYS: LazyLock<Finder> = LazyLock::new(|| Finder::new("_usage_metadata"));

/// The tokens of one call to a model.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct ModelCall {
    /// Those of its prompt.
    pub input: u64,
    /// All others, which includes the model's thoughts.
    pub output: u64,
}

/// Each call that a piece reports. One may be reported several times, here and in other pieces.
pub fn read_model_calls(piece: Piece) -> Vec<ModelCall> {
    let Some(json) = END_OF_KEYS.find(piece.message).and_then(|_| as_json(piece)) else {
        return Vec::new();
    };
    let items = |field: &str| json[field].as_array().into_iter().flatten();
    let holders = [&json, &json["status"]["message"], &json["artifact"]].into_iter();
    // A caller can write any metadata into its own messages.
    let holders = holders.chain(items("artifacts")).chain(items("history"));
    let holders = holders.filter(|it| it["role"] != "ROLE_USER");
    holders.filter_map(|it| KEYS.iter().find_map(|key| read_counts(&it["metadata"][key]))).collect()
}

fn as_json(piece: Piece) -> Option<Value> {
    let payload = Payload::of(piece).ok()?;
    let json = codec::write(payload.read().ok()?, payload.type_name(), Dialect::Rest).ok()?;
    serde_json::from_slice(&json).ok()
}

fn read_counts(usage: &Value) -> Option<ModelCall> {
    // Protobuf's metadata has only doubles.
    let count = |name: &str| usage[name].as_f64().map(|it| u64::from(it as u32));
    let (input, answer) = (count("promptTokenCount"), count("candidatesTokenCount"));
    let total = count("totalTokenCount");
    input.or(answer).or(total)?;
    let input = input.unwrap_or(0);
    Some(ModelCall {
        input,
        output: total.unwrap_or(0).saturating_sub(input).max(answer.unwrap_or(0)),
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::{super::PieceKind, *};

    fn calls(kind: PieceKind, message: &Value) -> Vec<(u64, u64)> {
        let message = message.to_string();
        let piece =
            Piece { dialect: Dialect::Rest, kind, is_whole: false, message: message.as_bytes() };
        read_model_calls(piece).iter().map(|it| (it.input, it.output)).collect()
    }

    #[test]
    fn only_what_the_agent_reports_counts() {
        let adk = json!({KEYS[0]: {"promptTokenCount": 10.0, "candidatesTokenCount": 2, "totalTokenCount": 15}});
        let kagent = json!({KEYS[1]: {"promptTokenCount": 20, "candidatesTokenCount": 4}});
        let update =
            json!({"statusUpdate": {"status": {"state": "TASK_STATE_WORKING"}, "metadata": adk}});
        assert_eq!(calls(PieceKind::Event, &update), [(10, 5)]);

        let history = json!([
            {"role": "ROLE_USER", "metadata": adk},
            {"role": "ROLE_AGENT", "metadata": kagent},
            {"role": "ROLE_AGENT", "metadata": {KEYS[0]: "not counts"}, "parts": [{"data": {"metadata": adk}}]},
        ]);
        assert_eq!(calls(PieceKind::Task, &json!({"id": "t", "history": history})), [(20, 4)]);
    }
}
