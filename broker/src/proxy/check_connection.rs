//! Refuses each request on a connection that is past the limit, or that lacks TLS where it is required.

use crate::net::{FnLayer, RequestExt, refuse_if};

pub(crate) fn layer() -> FnLayer {
    refuse_if(|request| request.client().refusal)
}
