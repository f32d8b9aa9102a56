//! Makes a Tower layer of a function.

use tower::layer::{LayerFn, layer_fn};

use super::{
    fault::Fault,
    service::{Request, RequestExt, ResponseFuture, SharedService},
};

/// The box is used only while a stack is built. A call through the layer allocates nothing.
pub(crate) type FnLayer = LayerFn<Box<dyn Fn(SharedService) -> SharedService>>;

/// `handle` gets each request, and the service below.
pub(crate) fn from_fn(
    handle: impl Fn(Request, &SharedService) -> ResponseFuture + Clone + 'static,
) -> FnLayer {
    layer_fn(Box::new(move |inner| {
        let handle = handle.clone();
        SharedService::from_fn(move |request| handle(request, &inner))
    }))
}

/// A layer that refuses each request in which `check` finds a fault.
pub(crate) fn refuse_if(check: impl Fn(&Request) -> Option<Fault> + Clone + 'static) -> FnLayer {
    from_fn(move |request, inner| match check(&request) {
        Some(fault) => request.refuse(fault),
        None => inner.call(request),
    })
}

/// A layer that is absent costs a call nothing.
pub(crate) fn optional(layer: Option<FnLayer>) -> FnLayer {
    layer.unwrap_or_else(|| layer_fn(Box::new(|inner| inner)))
}
