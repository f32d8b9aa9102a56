//! Follows a redirect as a browser does. reqwest's own way drops a token even for an origin that the
//! user trusts, and tells the next origin the last URL, whose query may hold a key.

use anyhow::{Context, Result};
use http::{Method, header};
use reqwest::{Request, Response};

/// The request that `reply` asks for in place of `request`, if it is a redirect.
pub(crate) fn redirected(mut request: Request, reply: &Response) -> Result<Option<Request>> {
    let (status, location) = (reply.status().as_u16(), reply.headers().get(header::LOCATION));
    let (301..=303 | 307 | 308, Some(location)) = (status, location) else { return Ok(None) };
    let url = request.url().join(&String::from_utf8_lossy(location.as_bytes()));
    *request.url_mut() = url.context("it redirects to a bad URL")?;
    if status <= 303 {
        *request.method_mut() = Method::GET;
        *request.body_mut() = None;
        request.headers_mut().remove(header::CONTENT_TYPE);
    }
    Ok(Some(request))
}
