//! A proxy as it is really run: a broker in a set, or another proxy alone.

use anyhow::Result;

use crate::{
    proxy::{Proxy, ProxyKind},
    replicas::Replicas,
    testbed::Testbed,
};

pub(crate) enum Subject {
    /// One broker with a daemon and two siblings, which take no work.
    InASet(Box<Replicas>),
    Alone(Proxy),
}

impl Subject {
    /// The brokers, and then HAProxy and bare hyper unless peers are left out.
    pub(crate) fn kinds(testbed: &Testbed) -> Vec<ProxyKind> {
        let kinds = testbed.proxies().into_iter();
        kinds.map(|it| if it == ProxyKind::Nginx { ProxyKind::BareHyper } else { it }).collect()
    }

    pub(crate) async fn start(testbed: &Testbed, kind: ProxyKind) -> Result<Self> {
        match kind.is_broker() {
            true => Replicas::start(testbed, kind, 1, 2).await.map(|it| Self::InASet(it.into())),
            false => Proxy::start(testbed, kind, &[]).await.map(Self::Alone),
        }
    }

    pub(crate) fn proxy(&self) -> &Proxy {
        match self {
            Self::InASet(replicas) => &replicas.serving[0],
            Self::Alone(proxy) => proxy,
        }
    }
}
