//! What a request does to its task's push configurations.

use std::sync::LazyLock;

use http::Uri;
use memchr::memmem::Finder;
use percent_encoding::percent_decode_str;

use super::request::{read_params, send_configuration};
use crate::{
    call_info::CallInfo,
    operations::{Operation, Version},
    translate::{Dialect, shallow::Shallow},
};

/// It is in each spelling of each name that a send has for its push configuration.
static NOTIFICATION: LazyLock<Finder> = LazyLock::new(|| Finder::new("otification"));

/// A push configuration that is set, or removed. It holds secrets, so it has no `Debug`.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct Webhook {
    /// Stock agents give a configuration with no id that of its task, which a first send cannot
    /// know. So that one is always empty here, also when a request names it by the task's id.
    pub id: String,
    /// Empty if the configuration is removed.
    pub url: String,
    /// The value of `X-A2A-Notification-Token`, or empty.
    pub token: String,
    /// The value of `Authorization`, or empty.
    pub authorization: String,
}

/// The change that a send, or a call that creates or deletes a configuration, asks for. `body` is
/// uncompressed, and that of gRPC has its prefix.
pub fn webhook_change(call: &CallInfo, uri: &Uri, body: &[u8]) -> Option<Webhook> {
    let dialect = Dialect::of_call(call)?;
    let mut webhook = match call.operation() {
        Operation::DeletePushConfig => Webhook {
            id: deleted_id(dialect, uri, &read_params(call, uri, body)?)?,
            ..Webhook::default()
        },
        Operation::CreatePushConfig => read(&created(dialect, read_params(call, uri, body)?)?)?,
        _ => {
            let field = match dialect {
                Dialect::JsonRpc | Dialect::Rest | Dialect::Grpc => "taskPushNotificationConfig",
                Dialect::JsonRpc0_3 => "pushNotificationConfig",
                Dialect::Rest0_3 | Dialect::Grpc0_3 => "pushNotification",
            };

            read(&send_configuration(call, uri, body, &NOTIFICATION)?.child(field).ok()?)?
        }
    };
    if webhook.id.as_bytes() == call.ids.task {
        webhook.id.clear();
    }
    Some(webhook)
}

fn created(dialect: Dialect, params: Shallow) -> Option<Shallow> {
    if dialect.version() == Version::V1_0 {
        return Some(params);
    }
    // On REST the Python SDK takes the whole request of gRPC, and the specification its `config`.
    params.child("config").unwrap_or(params).child("pushNotificationConfig").ok()
}

fn deleted_id(dialect: Dialect, uri: &Uri, params: &Shallow) -> Option<String> {
    let last_segment = |path: &str| path.trim_end_matches('/').rsplit('/').next().map(String::from);
    Some(match dialect {
        Dialect::JsonRpc | Dialect::Grpc => params.fields.text("id").into(),
        Dialect::JsonRpc0_3 => params.fields.text("pushNotificationConfigId").into(),
        Dialect::Grpc0_3 => last_segment(&params.fields.text("name"))?,
        Dialect::Rest | Dialect::Rest0_3 => {
            percent_decode_str(&last_segment(uri.path())?).decode_utf8_lossy().into()
        }
    })
}

/// A configuration with no URL is none, so that it is not taken for a removal.
fn read(config: &Shallow) -> Option<Webhook> {
    let [id, url, token] = ["id", "url", "token"].map(|name| config.fields.text(name).into_owned());
    let authorization = config.child("authentication").ok().and_then(|it| authorization(&it));
    (!url.is_empty()).then(|| Webhook {
        id,
        url,
        token,
        authorization: authorization.unwrap_or_default(),
    })
}

/// 0.3 lists schemes, of which the first is used.
fn authorization(info: &Shallow) -> Option<String> {
    let scheme = info.first_text("schemes").unwrap_or_else(|| info.fields.text("scheme").into());
    let credentials = info.fields.text("credentials");
    (!scheme.is_empty() && !credentials.is_empty()).then(|| format!("{scheme} {credentials}"))
}
