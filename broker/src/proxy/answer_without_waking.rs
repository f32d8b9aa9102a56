//! In the activator: answers from the journal the calls about a sleeping agent's tasks. What the
//! journal cannot answer wakes the agent.

use std::rc::Rc;

use http::header;
use kynomesh_a2a::Operation;

use crate::{
    activator::Sleeper,
    journal::{GoneListing, JournalLink, ListRead, TaskRead},
    net::{FnLayer, Request, RequestExt, Response, from_fn},
};

pub(crate) fn layer(sleeper: Rc<Sleeper>, link: JournalLink) -> FnLayer {
    let link = Rc::new(link);
    from_fn(move |request, inner| {
        // Only the agent can say whether a page may read the answer.
        if sleeper.is_awake() || request.headers().contains_key(header::ORIGIN) {
            return inner.call(request);
        }
        let (sleeper, link, inner) = (sleeper.clone(), link.clone(), inner.clone());
        Box::pin(async move {
            match answer(&request, &sleeper, &link).await {
                Some(reply) => Ok(reply),
                None => inner.call(request).await,
            }
        })
    })
}

async fn answer(request: &Request, sleeper: &Sleeper, link: &JournalLink) -> Option<Response> {
    let view = sleeper.view.borrow().clone();
    // While the routes are only guessed, the rules are left to the broker that the call wakes.
    if view.routes.is_guessing() && !sleeper.frontend.security.rules.is_empty() {
        return None;
    }
    if request.info().operation() == Operation::ListTasks {
        let read = ListRead::of(request, &view.credential_places).filter(|it| !it.needs_agent())?;
        let listing = GoneListing::begin(&read, link).await.ok()??;
        return read.answer(listing.merge(None, read.asked()?.size)).ok();
    }
    let read = TaskRead::of(request, &view.credential_places).filter(|it| !it.needs_agent())?;
    read.answer(&read.find(link).await.ok()??)
}
