use proptest::{collection::vec, prelude::*, sample::select};

use super::{
    Binding::{Grpc, JsonRpc, Rest},
    Operation::*,
    *,
};

type Found = (Option<Binding>, Operation);

const PASSTHROUGH: Found = (None, Unknown);
const CASES: &[(&str, &str, Found)] = &[
    ("POST", "/rpc", (Some(JsonRpc), Unknown)),
    ("POST", "/a2a/rest/message:send", (Some(Rest), SendMessage)),
    ("POST", "/a2a/rest/v1/message:stream", (Some(Rest), SendStreamingMessage)),
    ("POST", "/a2a/rest/tenant/message:send", (Some(Rest), SendMessage)),
    ("GET", "/tenant/a2a/rest/tasks", (Some(Rest), ListTasks)),
    ("GET", "/a2a/rest/tasks/t1:subscribe", (Some(Rest), SubscribeToTask)),
    ("GET", "/a2a/rest/tasks/t1", (Some(Rest), GetTask)),
    ("GET", "/a2a/rest/tasks/t1/pushNotificationConfigs", (Some(Rest), ListPushConfigs)),
    ("PUT", "/a2a/rest/tasks/t1/anything", (Some(Rest), Unknown)),
    ("POST", "/a2a/rest/tasks/t1:cancel", (Some(Rest), CancelTask)),
    ("GET", "/a2a/rest/extendedAgentCard", (Some(Rest), GetExtendedCard)),
    ("GET", "/a2a/rest/v1/card", (Some(Rest), GetExtendedCard)),
    ("GET", "/agent/authenticatedExtendedCard", (Some(Rest), GetExtendedCard)),
    ("POST", "/lf.a2a.v1.A2AService/SendMessage", (Some(Grpc), SendMessage)),
    ("POST", "/lf.a2a.v1.A2AService/CancelTask", (Some(Grpc), CancelTask)),
    ("POST", "/a2a.v1.A2AService/TaskSubscription", (Some(Grpc), SubscribeToTask)),
    ("POST", "/a2a.v1.A2AService/GetAgentCard", (Some(Grpc), GetExtendedCard)),
    ("GET", "/.well-known/agent-card.json", (None, GetPublicCard)),
    ("HEAD", "/a2a/name/.well-known/agent.json", (None, GetPublicCard)),
    ("GET", "/my/card", (None, GetPublicCard)),
    ("GET", "/rpc", PASSTHROUGH),
    ("POST", "/rpcs", PASSTHROUGH),
    ("GET", "/a2a/rest/docs", PASSTHROUGH),
    ("GET", "/a2a/restful/tasks", PASSTHROUGH),
    ("OPTIONS", "/docs", PASSTHROUGH),
    ("POST", "/grpc.health.v1.Health/Check", PASSTHROUGH),
];

fn routes() -> Routes {
    let mut routes = Routes::default();
    routes.add_card("/my/card");
    routes.add(JsonRpc, "/rpc/?key=1");
    routes.add(Rest, "/a2a/rest");
    routes
}

fn found(routes: &Routes, method: &str, path: &str) -> Found {
    let Endpoint { binding, operation, .. } =
        routes.classify(&method.parse().unwrap(), path).endpoint;
    (binding, operation)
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
        assert_eq!(found(&routes(), method, path), *expected, "{method} {path}");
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
        prop_assert_eq!(found(&routes(), method, &path), expected, "{}", path);
    }

    #[test]
    fn any_path_has_a_normal_form(path in "([/.;\\\\ ]|%2[EeFf]|%FF|tasks|\\PC){0,24}") {
        let normal = PathReading::FULL.segments(&path);
        prop_assert!(normal.iter().all(|segment| !matches!(segment.name(), "" | "." | "..")));
    }
}

#[test]
fn each_rest_route_of_the_table_is_found_in_its_version() {
    for (row, version) in TABLE.iter().flat_map(|row| Version::ALL.map(|it| (row, it))) {
        let route = row.rest.1[version as usize].replace("{task}", "T").replace("{config}", "c");
        let path = format!("/a2a/rest/{}{route}", ["", "v1/"][version as usize]);
        let found = routes().classify(&row.rest.0.replace('*', "POST").parse().unwrap(), &path);
        assert_eq!(
            found.endpoint,
            Endpoint { binding: Some(Rest), version, operation: row.operation }
        );
        assert_eq!(found.task == "T", route.contains("/T"), "{path}");
    }
}

#[test]
fn a_tenant_or_an_id_may_hold_a_slash_or_dots() {
    for (path, tenant) in
        [("/a2a/rest/a%2Fb/message:send", "a/b"), ("/a2a/rest/../message:send", "..")]
    {
        let found = routes().classify(&Method::POST, path);
        assert_eq!((found.endpoint.operation, &*found.tenant), (SendMessage, tenant));
    }
    let found = routes().classify(&Method::GET, "/a2a/rest/tasks/a%2Fb");
    assert_eq!((found.endpoint.operation, &*found.task), (GetTask, "a/b"));
}

#[test]
fn a_path_that_could_lead_elsewhere_is_not_certain() {
    for (method, path, is_certain) in [
        ("POST", "/rpc", true),
        ("OPTIONS", "/rpc", true),
        ("OPTIONS", "/a2a/rest/tasks/t", true),
        ("GET", "/.well-known/agent.json", true),
        ("GET", "/a2a/.well-known/agent.json", true),
        ("POST", "/admin/x/../../rpc", false),
        ("POST", "/admin/%2e%2E;a/rpc", false),
        ("POST", "/admin%2F..%5Crpc", false),
        ("OPTIONS", "/admin/../rpc", false),
        ("GET", "/admin%2Fx/a2a/rest/tasks", false),
        ("GET", "/admin/x/.well-known/agent.json", false),
        ("GET", "/admin/agent/authenticatedExtendedCard", false),
    ] {
        assert_eq!(
            routes().classify(&method.parse().unwrap(), path).is_certain,
            is_certain,
            "{path}"
        );
    }
}

#[test]
fn until_the_agent_answers_whatever_looks_like_a2a_is() {
    let routes = Routes::guessing();
    assert_eq!(found(&routes, "POST", "/anywhere"), (Some(JsonRpc), Unknown));
    assert_eq!(found(&routes, "GET", "/x/y/tasks/1"), (Some(Rest), GetTask));
    assert_eq!(found(&routes, "GET", "/docs"), PASSTHROUGH);
}

#[test]
fn a_public_prefix_goes_unless_the_agent_has_it_too() {
    let stripped = |base: &str, path| routes().without_prefix(&base.parse().unwrap(), path);
    assert_eq!(stripped("http://x/team", "/team/rpc"), Some("/rpc"));
    assert_eq!(stripped("http://x/team", "/rpc"), None);
    assert_eq!(stripped("http://x/a2a", "/a2a/rest/tasks"), None);
    assert_eq!(stripped("http://x/a2a", "/a2a/a2a/rest/tasks"), Some("/a2a/rest/tasks"));
}
