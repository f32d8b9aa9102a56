//! The sample agent's cards.

use a2a::{
    AgentCapabilities, AgentCard, AgentInterface, AgentSkill, TRANSPORT_PROTOCOL_GRPC,
    TRANSPORT_PROTOCOL_HTTP_JSON, TRANSPORT_PROTOCOL_JSONRPC,
};
use kynomesh_proto::sdk;

/// The only media type that the agent takes and returns.
pub(crate) const MEDIA_TYPE: &str = "text/plain";

pub(crate) fn public(name: &str, http: &str, grpc: &str) -> AgentCard {
    AgentCard {
        name: name.to_owned(),
        description: "Works for a set time, echoes the message, and passes it to its peers."
            .to_owned(),
        version: env!("CARGO_PKG_VERSION").to_owned(),
        supported_interfaces: vec![
            AgentInterface::new(
                format!("http://{http}{}", sdk::JSONRPC_PATH),
                TRANSPORT_PROTOCOL_JSONRPC,
            ),
            AgentInterface::new(
                format!("http://{http}{}", sdk::REST_PATH),
                TRANSPORT_PROTOCOL_HTTP_JSON,
            ),
            AgentInterface::new(grpc, TRANSPORT_PROTOCOL_GRPC),
        ],
        capabilities: AgentCapabilities {
            streaming: Some(true),
            push_notifications: Some(false),
            extensions: None,
            extended_agent_card: Some(true),
        },
        default_input_modes: vec![MEDIA_TYPE.to_owned()],
        default_output_modes: vec![MEDIA_TYPE.to_owned()],
        skills: vec![skill("echo", "Returns the message's text as an artifact.")],
        provider: None,
        documentation_url: None,
        icon_url: None,
        security_schemes: None,
        security_requirements: None,
        signatures: None,
    }
}

pub(crate) fn extended(mut card: AgentCard) -> AgentCard {
    card.skills
        .push(skill("ask", "Answers the message \"ask\" with a question, and waits for input."));
    card
}

fn skill(id: &str, description: &str) -> AgentSkill {
    AgentSkill {
        id: id.to_owned(),
        name: id.to_owned(),
        description: description.to_owned(),
        tags: vec!["sample".to_owned()],
        examples: None,
        input_modes: None,
        output_modes: None,
        security_requirements: None,
    }
}
