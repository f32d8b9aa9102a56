use proptest::{collection::vec, prelude::*, sample::select};

use super::{
    Operation::*,
    Transport::{Grpc, JsonRpc, Passthrough, Rest},
    path::normalise,
    *,
};

type Found = Option<(Transport, Operation)>;

const CASES: &[(&str, &str, Found)] = &[
    ("POST", "/rpc", Some((JsonRpc, Other))),
    ("POST", "/a2a/rest/message:send", Some((Rest, Send))),
    ("POST", "/a2a/rest/v1/message:stream", Some((Rest, Send))),
    ("POST", "/a2a/rest/tenant/message:send", Some((Rest, Send))),
    ("GET", "/tenant/a2a/rest/tasks", Some((Rest, List))),
    ("GET", "/a2a/rest/tasks/t1:subscribe", Some((Rest, Subscribe))),
    ("GET", "/a2a/rest/tasks/t1", Some((Rest, Get))),
    ("GET", "/a2a/rest/tasks/t1/pushNotificationConfigs", Some((Rest, Other))),
    ("POST", "/a2a/rest/tasks/t1:cancel", Some((Rest, Cancel))),
    ("GET", "/a2a/rest/extendedAgentCard", Some((Rest, ExtendedCard))),
    ("GET", "/a2a/rest/v1/card", Some((Rest, ExtendedCard))),
    ("GET", "/agent/authenticatedExtendedCard", Some((Rest, ExtendedCard))),
    ("POST", "/lf.a2a.v1.A2AService/SendMessage", Some((Grpc, Send))),
    ("POST", "/lf.a2a.v1.A2AService/CancelTask", Some((Grpc, Cancel))),
    ("POST", "/a2a.v1.A2AService/TaskSubscription", Some((Grpc, Subscribe))),
    ("POST", "/a2a.v1.A2AService/GetAgentCard", Some((Grpc, LegacyGrpcCard))),
    ("GET", "/.well-known/agent-card.json", Some((Passthrough, PublicCard))),
    ("HEAD", "/a2a/name/.well-known/agent.json", Some((Passthrough, PublicCard))),
    ("GET", "/my/card", Some((Passthrough, PublicCard))),
    ("GET", "/rpc", None),
    ("POST", "/rpcs", None),
    ("GET", "/a2a/rest/docs", None),
    ("GET", "/a2a/restful/tasks", None),
    ("OPTIONS", "/a2a/rest/message:send", None),
    ("POST", "/grpc.health.v1.Health/Check", None),
];

fn routes() -> Routes {
    let mut routes = Routes::new("/my/card", false);
    routes.add(JsonRpc, "/rpc/?key=1");
    routes.add(Rest, "/a2a/rest");
    routes
}

/// Writes `path` in another way that some server reads alike.
fn respell(path: &str, choices: &[u8]) -> String {
    let respelled = path.bytes().zip(choices.iter().cycle()).map(|pair| match pair {
        (b'/', 0) => "//".to_owned(),
        (b'/', 1) => "/./".to_owned(),
        (b'/', 2) => "/other/../".to_owned(),
        (b'/', _) => "/".to_owned(),
        (byte, 0) => format!("%{byte:02X}"),
        (byte, 1) => char::from(byte).to_ascii_uppercase().into(),
        (byte, _) => char::from(byte).into(),
    });
    respelled.collect()
}

#[test]
fn each_route_has_its_binding_and_operation() {
    for (method, path, expected) in CASES {
        assert_eq!(routes().classify(&method.parse().unwrap(), path), *expected, "{method} {path}");
    }
}

proptest! {
    #[test]
    fn spelling_never_changes_the_class(
        (method, path, expected) in select(CASES),
        choices in vec(0..6u8, 1..40),
        ending in "|/|//|%0A|;v=1",
    ) {
        let path = respell(path, &choices) + &ending;
        prop_assert_eq!(routes().classify(&method.parse().unwrap(), &path), expected, "{}", path);
    }

    #[test]
    fn any_path_has_a_normal_form(path in "([/.;\\\\ ]|%2[EeFf]|%FF|tasks|\\PC){0,24}") {
        let normal = normalise(&path);
        prop_assert!(normal.is_empty() || normal.starts_with('/'));
        prop_assert!(normal.split('/').skip(1).all(|segment| !matches!(segment, "" | "." | "..")));
    }
}

#[test]
fn until_the_agent_answers_whatever_looks_like_a2a_is() {
    let routes = Routes::new("/card", true);
    assert_eq!(routes.classify(&Method::POST, "/anywhere"), Some((JsonRpc, Other)));
    assert_eq!(routes.classify(&Method::GET, "/x/y/tasks/1"), Some((Rest, Get)));
    assert_eq!(routes.classify(&Method::GET, "/docs"), None);
}

#[test]
fn a_public_prefix_goes_unless_the_agent_has_it_too() {
    let stripped = |base: &str, uri: &str| {
        let path = routes().without_prefix(&base.parse().unwrap(), &uri.parse().unwrap());
        path.map(|path| path.to_string())
    };
    assert_eq!(stripped("http://x/team", "/team/rpc?a=b").as_deref(), Some("/rpc?a=b"));
    assert_eq!(stripped("http://x/team", "/rpc"), None);
    assert_eq!(stripped("http://x/a2a", "/a2a/rest/tasks"), None);
    assert_eq!(stripped("http://x/a2a", "/a2a/a2a/rest/tasks").as_deref(), Some("/a2a/rest/tasks"));
}
