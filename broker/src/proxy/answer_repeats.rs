//! Answers a send that `reserve_keys.rs` has found to be a repeat. It is outside admission, so that a
//! repeat holds no slot while it waits, and waits no longer than its caller does.

use std::sync::Arc;

use crate::{
    journal::{Journal, Repeat},
    net::{FnLayer, RequestExt, from_fn},
};

pub(crate) fn layer(journal: Arc<Journal>) -> FnLayer {
    from_fn(move |request, inner| {
        if !request.info().is_send() {
            return inner.call(request);
        }
        let (journal, replying) = (journal.clone(), inner.call(request));
        Box::pin(async move {
            let mut reply = replying.await?;
            let Some(repeat) = reply.extensions_mut().remove::<Repeat>() else { return Ok(reply) };
            drop(reply);
            Ok(Box::pin(repeat.answer(&journal.link)).await?)
        })
    })
}
